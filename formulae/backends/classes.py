"""What every classifier shares: labels, the confusion matrix, the ROC curve and its area."""

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from formulae.backends.base import Interval, ResponseFit
from formulae.design.blueprint import Blueprint
from formulae.design.frame import Frame
from formulae.design.observations import Observations
from formulae.design.options import Unseen
from formulae.design.sample import over_new_rows
from formulae.design.variables import Variable
from formulae.errors import DataError, check_choice, check_share, listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.roc import area_under, class_curves, mean_auc, roc_curve
from formulae.numerics.rows import Rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Kind: TypeAlias = Literal["response", "class"]


def two_classes(response: Variable) -> tuple[Any, Any]:
    """The labels of a binomial response, the event last. Refuses any other number of levels."""
    levels = response.levels
    if levels is None:
        return (0, 1)
    if len(levels) == 1:
        raise DataError(f"The response `{response.label}` has only one value, {levels[0]!r}.")
    if len(levels) > 2:
        raise DataError(
            f"The response `{response.label}` has {len(levels)} classes, "
            f"{listing(map(repr, levels))}, and a binomial model takes two. Use fm.mnlogit, or "
            f"name the event: I({response.label} == {levels[-1]!r})."
        )
    return levels[0], levels[1]


def event_notes(response: Variable) -> list[str]:
    """The sentence that says which of two levels is the event."""
    if response.levels is None or len(response.levels) != 2:
        return []
    other, event = response.levels
    return [f"The event is {response.label} = {event}, against {other}."]


class Classifier(ResponseFit):
    """A fit that may predict classes. List it first among a fit's bases.

    A subclass gives `classes`. With two, its `_mean` is the probability of the second. With more,
    it also gives `_probabilities`, and its `_mean` is `_by_class` of those.
    """

    @property
    @abstractmethod
    def classes(self) -> tuple[Any, ...] | None:
        """The labels of the response's classes; None if this fit is a regression."""

    def predict(
        self,
        new: Any = None,
        interval: Interval = None,
        alpha: float = 0.05,
        *,
        kind: Kind = "response",
        threshold: float | None = None,
        weights: Any = None,
        unseen: Unseen = "raise",
    ) -> Any:
        """Predict the response, which for classes is their probability.

        Parameters
        ----------
        new, interval, alpha, weights, unseen
            As for a linear fit.
        kind : {"response", "class"}
            "class" gives the label of the likeliest class.
        threshold : float, optional
            With two classes, the probability above which the event is predicted; by default 0.5.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.logit("am ~ wt", fm.datasets.load("mtcars")).fit()
        >>> fit.predict({"wt": [2, 4]}, kind="class").tolist()
        [1, 0]
        """
        check_choice("kind", kind, ("response", "class"))
        if kind == "response":
            if threshold is not None:
                raise ValueError('threshold= goes with kind="class".')
            return super().predict(new, interval, alpha, weights=weights, unseen=unseen)
        if interval is not None or weights is not None:
            raise ValueError('kind="class" has no intervals. Ask for those of the probabilities.')
        classes = self._require_classes('kind="class"')

        def labels(observations: Observations) -> Any:
            return pd.Categorical.from_codes(
                self._chosen(observations, threshold), pd.Index(classes)
            )

        if new is None:
            return self.sample.per_row(labels)
        return over_new_rows(self.blueprint, new, labels, unseen)

    def confusion_matrix(self, data: Any = None, *, threshold: float | None = None) -> pd.DataFrame:
        """Count the observed classes, down the rows, against the predicted ones.

        Parameters
        ----------
        data : frame, optional
            Other rows to judge the fit on, with their response. By default, the fitted rows.
        threshold : float, optional
            With two classes, the probability above which the event is predicted; by default 0.5.

        Rows count by their weights, and grouped responses by their trials.

        Examples
        --------
        >>> import formulae as fm
        >>> fm.logit("am ~ wt", fm.datasets.load("mtcars")).fit().confusion_matrix()
        predicted   0   1
        observed
        0          18   1
        1           2  11
        """
        classes = self._require_classes("A confusion matrix")
        if isinstance(data, float):
            raise TypeError(f"The first argument is the data. Write threshold={data}.")
        observations = self._judged(data)
        chosen = self._chosen(observations, threshold) + 1  # zero for rows without a prediction
        by_class = class_weights(observations.rows, len(classes))
        counts = np.array([np.bincount(chosen, own, len(classes) + 1)[1:] for own in by_class])
        if np.allclose(counts, counts.round(), rtol=1e-12, atol=0):
            counts = counts.round().astype(int)
        observed, predicted = (pd.Index(classes, name=name) for name in ("observed", "predicted"))
        return pd.DataFrame(counts, observed, predicted)

    def roc(self, data: Any = None) -> pd.DataFrame:
        """The ROC curve of two classes, on the fitted rows or on other `data`.

        Returns
        -------
        DataFrame
            `fpr` and `tpr` are the false and true positive rates when the event is predicted at
            a probability of `threshold` or more.

        Examples
        --------
        >>> import formulae as fm
        >>> fm.logit("am ~ vs", fm.datasets.load("mtcars")).fit().roc().round(2)
           threshold   fpr   tpr
        0        inf  0.00  0.00
        1       0.50  0.37  0.54
        2       0.33  1.00  1.00
        """
        if len(self._require_classes("An ROC curve")) != 2:
            raise ValueError("An ROC curve needs two classes. For more, use auc().")
        probabilities, (others, events) = self._scored(data)
        curve = roc_curve(probabilities[:, 1], events, others)
        return pd.DataFrame(dict(zip(("threshold", "fpr", "tpr"), curve, strict=True)))

    def auc(self, data: Any = None) -> float:
        """The area under the ROC curve, on the fitted rows or on other `data`.

        It is the chance that an event gets a higher probability than a non-event. With more than
        two classes it is the mean area of each class against the rest.

        Examples
        --------
        >>> import formulae as fm
        >>> round(fm.logit("am ~ wt", fm.datasets.load("mtcars")).fit().auc(), 3)
        0.933
        """
        self._require_classes("The AUC")
        return mean_auc(*self._scored(data))

    def plot_roc(self, data: Any = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the ROC curve, or with more than two classes that of each against the rest.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.logit("am ~ wt", fm.datasets.load("mtcars")).fit()
        >>> fit.plot_roc().get_xlabel()
        'False positive rate'
        """
        from formulae.report.plots.roc import draw_roc

        classes, label = self._require_classes("An ROC curve"), self.model.response.label
        curves = {
            f"{label} = {classes[k]} (AUC {area_under(fpr, tpr):.3f})": (fpr, tpr)
            for k, (_, fpr, tpr) in class_curves(*self._scored(data)).items()
        }
        return draw_roc(curves, ax)

    def _probabilities(self, observations: Observations) -> Array:
        """A column of probabilities for each class."""
        event = self._mean(observations)
        return np.column_stack((1 - event, event))

    def _by_class(self, values: Array) -> Any:
        """Columns under their classes' labels, as `per_row` takes them."""
        return dict(zip(self.classes or (), values.T, strict=True))

    def _require_classes(self, what: str) -> tuple[Any, ...]:
        if (classes := self.classes) is None:
            raise ValueError(f"{what} needs a model of classes, and this one is a regression.")
        return classes

    def _chosen(self, observations: Observations, threshold: float | None) -> IntArray:
        """The code of each row's predicted class; -1 where there is no prediction."""
        probabilities = self._probabilities(observations)
        chosen = probabilities.argmax(axis=1)
        if threshold is not None:
            check_share("threshold", threshold)
            if probabilities.shape[1] != 2:
                raise ValueError("threshold= needs two classes. With more, the likeliest is taken.")
            chosen = (probabilities[:, 1] > threshold).astype(int)
        return np.where(np.isnan(probabilities[:, 0]), -1, chosen)

    def _scored(self, data: Any) -> tuple[Array, Array]:
        """Of the rows that have a prediction: the probabilities, and each class's weights."""
        observations = self._judged(data)
        probabilities = self._probabilities(observations)
        known = ~np.isnan(probabilities[:, 0])
        weights = np.array(class_weights(observations.rows, probabilities.shape[1]))[:, known]
        if np.count_nonzero(weights.any(axis=1)) < 2:
            raise DataError("An ROC curve needs rows of at least two classes.")
        return probabilities[known], weights

    def _judged(self, data: Any) -> Observations:
        """The fitted rows, or the rows of other data that have a response and every predictor."""
        if data is None:
            return self.sample.observations
        return with_response(self.blueprint, Frame.of(data, hold=False))


def class_weights(rows: Rows, n_classes: int) -> list[Array]:
    """For each class, how much of each row belongs to it."""
    y = rows.response
    if y.ndim == 2:
        return [rows.weigh(y[:, 1]), rows.weigh(y[:, 0])]
    shares = [1 - y, y] if n_classes == 2 else [(y == k) * 1.0 for k in range(n_classes)]
    return [rows.weigh(share) for share in shares]


def with_response(blueprint: Blueprint, frame: Frame) -> Observations:
    """New rows that have every predictor and a response, each with a weight of one."""
    response, expression = blueprint.response, blueprint.program.response
    assert response is not None
    assert expression is not None
    found, run = blueprint.replay(frame), blueprint.run(frame)
    missing = expression.missing(run)
    if missing is not None:
        present = np.flatnonzero(~missing[found.positions])
        values = {label: value[present] for label, value in found.values.items()}
        found = Observations(frame, found.positions[present], values, found.rows.take(present))
    y = response.encode(expression.value(run, found.kept)).astype(float)
    is_share = response.levels is None and y.ndim == 1
    if (strange := (y < 0) | (is_share & (y > 1))).any():
        row = frame.label(found.positions[strange.nonzero()[0][0]])
        raise DataError(f"In row {row}, `{response.label}` is not one of the fit's classes.")
    return replace(found, rows=replace(found.rows, response=y))
