"""Average predictions and marginal effects: how the mean prediction changes when a column does.

The column is changed in every row, so each transform and interaction that reads it changes with
it. Standard errors are by the delta method.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from formulae.analysis.averages import Quantity
from formulae.analysis.population import Population
from formulae.analysis.settings import Effect, Settings, effect_columns, effects_of
from formulae.arguments import check_choice, check_share
from formulae.core.protocols import Differentiable, Mixed, Predictive, supplies
from formulae.design.expressions.program import columns_read
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.report.plots.coefficients import PlottedEstimates

Names: TypeAlias = str | Sequence[str] | None
At: TypeAlias = Mapping[str, Any] | Literal["mean"] | None

_CONTRASTS = {"difference": "{} - {}", "ratio": "{} / {}", "log_ratio": "log({} / {})"}
_TITLES = {
    "difference": ("Average marginal effects:", "Average effect on {}"),
    "ratio": ("Ratios of average predictions:", "Ratio of {}"),
    "log_ratio": ("Log ratios of average predictions:", "Log ratio of {}"),
}


class MarginalEffects(PlottedEstimates):
    """A table of averages over the predictions of a `fit`."""

    def __init__(self, fit: Predictive, *table: Any, n_leading: int, **look: Any) -> None:
        super().__init__(*table, **look)
        self.fit = fit
        self._n_leading = n_leading

    @property
    def labels(self) -> list[str]:
        """A text for each row: the variable with any contrast, and then the rest of the index."""
        index = self.frame.index
        start = self._n_leading
        labels = []
        for row in index.tolist() if index.nlevels > 1 else zip(index):
            leading = ": ".join(row[: start - (row[1:start] == ("slope",))])
            rest = map("{} = {}".format, index.names[start:], row[start:])
            labels.append(", ".join(filter(None, (leading, *rest))))
        return labels


def marginal_effects(
    fit: Predictive,
    variables: Names = None,
    alpha: float = 0.05,
    *,
    change: Mapping[str, Any] | None = None,
    compare: Literal["difference", "ratio", "log_ratio"] = "difference",
    by: Names = None,
    at: At = None,
    data: Any = None,
) -> MarginalEffects:
    """The average effect of each column of the data on the predicted mean or probability.

    A number gets its `slope`, a factor the change from its baseline to each other level, and a
    column of 0 and 1 the change between them. Every transform and interaction moves with the
    column, while offsets stay as they are. The average is over the rows, by their weights.

    Parameters
    ----------
    variables : str or sequence of str, optional
        The names of some columns; by default those of `change`, or else all that the terms read.
    alpha : float
        The significance level: the intervals have a confidence of `1 - alpha`.
    change : dict, optional
        For some columns, two values to go from and to, one amount to add to each row's own value,
        or "slope".
    compare : {"difference", "ratio", "log_ratio"}
        How the two average predictions of a change are compared.
    by, at, data
        As for `average_predictions`.

    Returns
    -------
    Report
        Its `frame` has `estimate`, and for a fit with a covariance `se`, `statistic`, `p_value`,
        `lower` and `upper`. The index is `variable`, `contrast`, the columns of `by` and `at`,
        and for three or more classes `class`. `plot()` draws it.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.logit("am ~ log(wt)", fm.datasets.load("mtcars")).fit()
    >>> fit.marginal_effects().frame["estimate"].round(3).to_dict()
    {('wt', 'slope'): -0.356}
    >>> fit.marginal_effects(change={"wt": [2, 3]}).frame["estimate"].round(2).to_dict()
    {('wt', '3 - 2'): -0.53}
    """
    check_share("alpha", alpha)
    check_choice("compare", compare, _CONTRASTS)
    if not isinstance(change := {} if change is None else change, Mapping):
        raise TypeError('change= takes a dict of columns, such as {"age": [30, 60]}.')
    names = effect_columns(fit.blueprint, _listed("variables", variables), change)
    population = Population(fit.sample, data, _listed("by", by))
    settings = Settings.of(fit, population, at, names)
    effects = effects_of(fit.blueprint, [settings.columns[x] for x in names], change)
    slopes = [each.variable for each in effects if each.start is None]
    if slopes and compare != "difference":
        raise ValueError(
            f"compare={compare!r} needs two predictions, and `{slopes[0]}` has a slope. Give two "
            f"values, change={{{slopes[0]!r}: [low, high]}}, or name only factors."
        )
    sides = (side for each in effects for side in (each.end, each.start) if side is not None)
    found, rows, notes = settings.averages(list(dict.fromkeys(sides)))
    values = np.vstack([_compared(found, each, compare) for each in effects])
    columns = _columns(fit, values, alpha)
    if compare == "ratio":
        columns = _ratios(columns, found, effects)
        if "se" in columns:
            notes.append("Ratios are tested against 1, with intervals made on the log scale.")
    contrasts = [(x.variable, x.contrast(_CONTRASTS[compare])) for x in effects]
    index = pd.MultiIndex.from_tuples(
        [(*contrast, *row) for contrast in contrasts for row in rows.labels],
        names=["variable", "contrast", *rows.names],
    )
    frame = pd.DataFrame(columns, index)
    notes += _effect_notes(fit, names, slopes, frame)
    title, x_label = _TITLES[compare]
    table = (frame, title, [*notes, *_caveats(fit)], x_label.format(_predicted(fit)))
    return MarginalEffects(fit, *table, n_leading=2, alpha=alpha, log=compare == "ratio")


def average_predictions(
    fit: Predictive, at: At = None, by: Names = None, data: Any = None, *, alpha: float = 0.05
) -> MarginalEffects:
    """The mean prediction over the rows, by their weights, with some columns set.

    Parameters
    ----------
    at : dict or "mean", optional
        For some columns, a value or a list of values to give every row; each combination has its
        own average. A number's value may be "mean", and `at="mean"` says so of all of them.
    by : str or sequence of str, optional
        Columns whose observed values split the rows. They need not be in the formula.
    data : frame or dict of columns, optional
        The rows to average over, in place of the fitted ones.
    alpha : float
        The significance level: the intervals have a confidence of `1 - alpha`.

    Returns
    -------
    Report
        Its `frame` has `estimate`, and for a fit with a covariance `se`, `statistic`, `p_value`,
        `lower` and `upper`. The index is the columns of `by` and `at`, and for three or more
        classes `class`. `plot()` draws it.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.logit("vs ~ mpg + am", fm.datasets.load("mtcars")).fit()
    >>> fit.average_predictions(at={"am": [0, 1]}).frame["estimate"].round(2).to_dict()
    {0: 0.54, 1: 0.28}
    """
    check_share("alpha", alpha)
    quantity = Quantity()
    population = Population(fit.sample, data, _listed("by", by))
    found, rows, notes = Settings.of(fit, population, at).averages([quantity])
    index: pd.Index[Any] = pd.Index([_predicted(fit)])
    if rows.names:
        index = pd.MultiIndex.from_tuples(rows.labels, names=rows.names)
        index = index if index.nlevels > 1 else index.get_level_values(0)
    frame = pd.DataFrame(_columns(fit, found[quantity], alpha), index)
    table = (frame, "Average predictions:", [*notes, *_caveats(fit)], f"Mean of {_predicted(fit)}")
    return MarginalEffects(fit, *table, n_leading=int(not rows.names), alpha=alpha, reference=False)


def _listed(option: str, names: Names) -> list[str]:
    if isinstance(names, pd.Series) or not isinstance(names, Iterable | None):
        raise TypeError(f"{option}= takes the name of a column of the data, or a list of names.")
    return (
        [names] if isinstance(names, str) else list(dict.fromkeys(() if names is None else names))
    )


def _compared(found: Mapping[Quantity, Array], effect: Effect, compare: str) -> Array:
    """An effect and its gradient; of either kind of ratio, the logarithm."""
    end = found[effect.end]
    if effect.start is None:
        return end
    start = found[effect.start]
    if compare == "difference":
        return end - start
    with np.errstate(all="ignore"):
        compared = end / end[:, :1] - start / start[:, :1]
        compared[:, 0] = np.log(end[:, 0] / start[:, 0])
    return compared


def _columns(fit: Predictive, values: Array, alpha: float) -> dict[str, Array]:
    if not supplies(fit, Differentiable):
        return {"estimate": values[:, 0]}
    return fit.centred_estimates.delta(values[:, 0], values[:, 1:]).table(alpha)


def _ratios(
    logs: dict[str, Array], found: Mapping[Quantity, Array], effects: list[Effect]
) -> dict[str, Array]:
    """The columns of ratios from those of their logarithms, which a negative ratio lacks."""
    with np.errstate(all="ignore"):
        ratios = np.concatenate(
            [found[x.end][:, 0] / found[x.start or x.end][:, 0] for x in effects]
        )
        if "se" not in logs:
            return {"estimate": ratios}
        limits = {name: np.exp(logs[name]) for name in ("lower", "upper")}
        return logs | limits | {"estimate": ratios, "se": ratios * logs["se"]}


def _predicted(fit: Predictive) -> str:
    """What the fit predicts, in words."""
    label = fit.model.response.label
    return label if fit.classes is None else f"the probability of {label}"


def _effect_notes(
    fit: Predictive, names: list[str], slopes: list[str], frame: pd.DataFrame
) -> list[str]:
    notes = []
    if slopes and not fit.is_smooth:
        notes.append(
            "A slope is a secant, between values of the data at least a quarter of a standard "
            "deviation either side of each row's own."
        )
    if held := [x for x in columns_read(fit.blueprint.program.offsets) if x in names]:
        notes.append(f"The offset is held as it is, though it reads {listing(held)}.")
    formula = fit.blueprint.formula
    implied = {term.label for term in formula.implied if formula.absorbed_parts}
    if partial := [x for x in names if x in implied]:
        notes.append(f"Any main effect of {listing(partial)} that is absorbed is left out.")
    if "se" in frame:
        is_zero = (frame[["estimate", "se"]] == 0).all(axis=1).groupby(level=0).all()
        if flat := [name for name in slopes if is_zero[name]]:
            notes.append(f"Predictions are flat in {listing(flat)}. For any steps, see change=.")
    return notes


def _caveats(fit: Predictive) -> list[str]:
    fixed = "Every random effect is set to zero. For the groups' own predictions, see predict()."
    relative = f"Predictions are {fit.ratio_name.lower()}s against a row at the columns' means."
    return [fixed] * supplies(fit, Mixed) + [relative] * bool(fit.conditioning) + fit.caveats
