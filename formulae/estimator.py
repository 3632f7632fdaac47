"""A formula and a back end as a scikit-learn estimator. Importing this imports scikit-learn."""

from inspect import signature
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from formulae import registry
from formulae.analysis.judged import probabilities
from formulae.analysis.naming import plain_column
from formulae.arguments import check_choice
from formulae.core.protocols import Predictive, require
from formulae.core.response_scale import ResponseScale
from formulae.design.frames.frame import Frame
from formulae.design.frames.matching import places_among
from formulae.design.frames.storage import library_of
from formulae.design.frames.values import as_series
from formulae.design.options import Unseen
from formulae.errors import DataError, warn
from formulae.formula.parser import parse_formula
from formulae.formula.syntax import Dot, Name, Node, called_name, quote
from formulae.messages import counted
from formulae.numerics.threads import FILTERS_RESTORED

_CLASS_GLMS = ("logit", "probit", "mnlogit")
_CLASSIFIERS = (*_CLASS_GLMS, "ordinal", "lda", "qda", "naive_bayes")
_CLASS_FAMILIES = ("binomial", "multinomial")
# Their estimates are those of repeated rows already, and their errors are left as `weights` gives.
_WEIGHTS_REPEAT_ROWS = (*_CLASS_GLMS, "ols", "wls", "glm", "poisson", "negativebinomial", "nls")
_MAX_MEAN_COUNT = 10  # larger whole numbers, such as populations, are too costly to repeat
_OWN_PARAMETERS = ("formula", "backend", "task", "unseen")


class Estimator(BaseEstimator):  # type: ignore[misc]
    """A model for scikit-learn's `Pipeline`, `cross_val_score` and `GridSearchCV`.

    Parameters
    ----------
    formula : str
        The columns of an array, such as an earlier step gives, are called x0, x1 and so on, and
        `.` is all of them. When `y` is given it is the response's column, and the formula may
        start with `~`.
    backend : str, optional
        As for `fit`.
    task : {None, "regression", "classification"}
        By default, the back end, its family or `C()` around the response tells. Failing those,
        the response's type does, but too late for scikit-learn to stratify its folds.
    unseen : {"raise", "nan", "average"}
        What a level that the fit has not seen gives in a prediction.
    **options
        Those of the back end and its `fit` method. All can be tuned, given here or not.

    Attributes
    ----------
    fit_
        The fit, with its summary and plots.
    classes_ : array
        A classifier's labels, sorted, as the columns of `predict_proba` are.

    Examples
    --------
    >>> import formulae as fm
    >>> from sklearn.model_selection import GridSearchCV
    >>> cars = fm.datasets.load("mtcars")
    >>> grid = {"formula": ["mpg ~ am", "mpg ~ disp"]}
    >>> GridSearchCV(fm.Estimator("mpg ~ 1"), grid).fit(cars, cars.mpg).best_params_
    {'formula': 'mpg ~ disp'}
    """

    def __init__(
        self,
        formula: str = "~ .",
        backend: str | None = None,
        *,
        task: Literal["regression", "classification"] | None = None,
        unseen: Unseen = "raise",
        **options: Any,
    ) -> None:
        self.formula = formula
        self.backend = backend
        self.task = task
        self.unseen = unseen
        self._options = options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The formula, the back end, `task`, `unseen` and each option that has been set."""
        return {name: getattr(self, name) for name in _OWN_PARAMETERS} | self._options

    def set_params(self, **params: Any) -> Self:
        """Change parameters. The back end refuses an unknown option when it is fitted."""
        for name in params.keys() & _OWN_PARAMETERS:
            setattr(self, name, params.pop(name))
        self._options = self._options | params
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the rows of `X`. Without `y`, the response is read from `X`.

        `sample_weight` is the back end's `weights`. Where those would not act as repeated rows,
        whole numbers with a mean of up to 10 are its `freq_weights` instead.
        """
        check_choice("task", self.task, (None, "regression", "classification"))
        check_choice("unseen", self.unseen, get_args(Unseen))
        for learned in ("fit_", "classes_", "feature_names_in_"):
            self.__dict__.pop(learned, None)
        data = _as_frame(X)
        options = dict(self._options)
        if len(data) == 1:
            raise DataError("X has 1 sample, and a model needs more.")
        self.n_features_in_ = data.shape[1]
        self._columns = data.columns
        if _has_names(X):
            self.feature_names_in_ = data.columns.to_numpy(object)
        if sample_weight is not None:
            if options.get("weights") is not None:
                raise ValueError("Give either weights= or sample_weight=, not both.")
            weights = np.asarray(sample_weight)
            if not weights.any():
                raise DataError("Every sample weight is zero, so there are no rows to fit.")
            options["freq_weights" if self._takes_as_counts(weights) else "weights"] = weights
        formula, data = self._with_response(data, y, sample_weight)
        fit = registry.fit(formula, data, self.backend, **options)
        require("Estimator", fit, Predictive, "a model with one prediction for each row")
        classes = fit.classes or ()
        response = fit.model.response
        if self.task == "regression" and len(classes) > 2:
            raise DataError('task="regression" needs a numeric response, but this has classes.')
        # A binomial response of counts or of shares has no class to get right.
        if classes and response.levels is not None and self.task != "regression":
            self.classes_ = np.sort(_spelt_as_in(data, fit.blueprint.formula.response, classes))
        elif self.task == "classification":
            raise DataError(f"`{fit.model.backend}` does not classify. Use logit or mnlogit.")
        self.fit_ = fit
        return self

    def _takes_as_counts(self, weights: Any) -> bool:
        """Whether weights have to be frequencies, to stand for repeated rows as in scikit-learn."""
        constructor = registry.BACKENDS.get(self.backend or "")
        if constructor is None or self.backend in _WEIGHTS_REPEAT_ROWS:
            return False
        if "freq_weights" not in signature(constructor).parameters.keys() - self._options:
            return False
        is_whole = weights.dtype.kind in "biuf" and np.array_equal(weights, np.floor(weights))
        return bool(is_whole and weights.mean() <= _MAX_MEAN_COUNT)

    def _with_response(self, data: pd.DataFrame, y: Any, weights: Any) -> tuple[str, pd.DataFrame]:
        """The formula with a response, and the data with `y` in that response's column."""
        response, right = parse_formula(self.formula)
        formula = self.formula
        if response is None:
            if y is None:
                raise DataError("There is no response. Pass y, or name one before the `~`.")
            name = _response_name(y, data, right)
            formula = f"{quote(name)} {formula.strip()}"
            response, right = parse_formula(formula)
            assert response is not None
        scale = ResponseScale.of(response)
        column = plain_column(response, _names_in(response))
        if y is not None:
            values = _as_vector(y, data.index)
            if scale is not None:
                _check_untransformed(values, data, scale.column)
            if (target := scale.column if scale else column) is None:
                raise DataError(
                    f"y cannot stand in for `{response.text}`. Compute that as y, and write the "
                    f'formula as "~ {right.text}".'
                )
            _check_not_a_predictor(values, data, target, right)
            data = _with_column(data, target, values)
        # An ordinal model takes the order of its classes from their numbers.
        as_classes = self._declared_classifier() and self.backend != "ordinal"
        if column in data and as_classes and not _is_shares(data[column]):
            data = _with_column(data, str(column), _as_classes(data[column], weights))
            if self._is_binary() and data[column].nunique() > 2 and isinstance(response, Name):
                raise DataError(
                    f"Only binary classification is supported. `{column}` has "
                    f'{data[column].nunique()} classes: use backend="mnlogit", with no family=.'
                )
        return formula, data

    def _declared_classifier(self) -> bool:
        if self.task is not None:
            return self.task == "classification"
        response = parse_formula(self.formula)[0]
        called = None if response is None else called_name(response)
        by_backend = self.backend in _CLASSIFIERS or self._options.get("family") in _CLASS_FAMILIES
        return called in ("C", "factor") or (by_backend and called != "cbind")

    def _classifies(self) -> bool:
        return hasattr(self, "classes_") if hasattr(self, "fit_") else self._declared_classifier()

    def _is_binary(self) -> bool:
        return self.backend in ("logit", "probit") or self._options.get("family") == "binomial"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self._classifies():
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=not self._is_binary())
        else:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        return tags

    def predict(self, X: Any) -> Any:
        """A class or a number for each row; for a response such as `log(y)`, on the scale of y."""
        check_is_fitted(self, "fit_")
        if not self._classifies():
            return self._unscaled(self._predicted(X).to_numpy())
        labels = self._predicted(X, kind="class")
        if unknown := int(labels.isna().sum()):
            warn(
                f"The class is NaN in {counted(unknown, 'row')} of X, where a predictor is missing "
                "or the fit cannot estimate it. Impute missing values in an earlier step."
            )
        classes = self.classes_[np.argsort(self._level_codes())]
        return pd.api.extensions.take(classes, labels.cat.codes.to_numpy(np.intp), allow_fill=True)

    def _level_codes(self) -> Any:
        """The place of each of `classes_` among the levels of the fit's response."""
        return places_among(self.classes_.tolist(), self.fit_.model.response.levels)

    def _predicted(self, X: Any, **options: Any) -> Any:
        return self.fit_.predict(self._new_rows(X), unseen=self.unseen, **options)

    @available_if(_classifies)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """The probability of each of `classes_`, for each row."""
        check_is_fitted(self, "fit_")
        return probabilities(self._predicted(X).to_numpy(float))[:, self._level_codes()]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, and otherwise R². Without `y`, the response is in `X`.

        Censored times are scored by their concordance. Rows that have no prediction are left out,
        with a warning.
        """
        predicted = self.predict(X)
        if self.fit_.blueprint.response_kind == "survival":
            if sample_weight is not None:
                raise ValueError("To weight the concordance, give the model a column as weights=.")
            return float(self.fit_.score(self._new_rows(X), unseen=self.unseen).frame.iloc[0, 0])
        observed = np.asarray(self._observed(X) if y is None else y)
        known = pd.notna(predicted)
        if not known.all():
            warn(f"The score leaves out {counted(int((~known).sum()), 'row')} with no prediction.")
        if not known.any():
            return np.nan
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        measure = accuracy_score if self._classifies() else r2_score
        predicted = predicted[known].astype(self.classes_.dtype if self._classifies() else float)
        with FILTERS_RESTORED:
            return float(measure(observed[known], predicted, sample_weight=weights))

    def _observed(self, X: Any) -> Any:
        blueprint = self.fit_.blueprint
        response = blueprint.program.response
        run = blueprint.run(Frame.of(self._new_rows(X)))
        if response.missing(run) is not None:
            raise DataError(f"`{response.node.text}` is missing in some rows. Drop them first.")
        values = as_series(response.value(run, None)).to_numpy()
        if blueprint.response_kind == "counts":
            return values[:, 0] / values.sum(axis=1)
        return values.astype(self.classes_.dtype) if self._classifies() else self._unscaled(values)

    def _unscaled(self, values: Any) -> Any:
        scale = ResponseScale.of(self.fit_.blueprint.formula.response)
        return values if scale is None else scale.undo(values)

    def _new_rows(self, X: Any) -> pd.DataFrame:
        data = _as_frame(X)
        if _has_names(X) and hasattr(self, "feature_names_in_"):
            return data
        if data.shape[1] != self.n_features_in_:
            raise DataError(
                f"X has {data.shape[1]} features, but Estimator is expecting "
                f"{self.n_features_in_} features as input."
            )
        return data.set_axis(self._columns, axis=1)


def _has_names(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):
        return any(isinstance(name, str) for name in X.columns)
    is_columns = isinstance(X, dict) and library_of(X) != "scipy"  # a sparse array may be a dict
    return is_columns or library_of(X) in ("polars", "pyarrow")


def _as_frame(X: Any) -> pd.DataFrame:
    if library_of(X) == "dask":
        raise DataError("Estimator needs its rows in memory. On Dask, call the back end itself.")
    if library_of(X) in ("polars", "pyarrow"):
        X = X.to_pandas()
    if _has_names(X):
        return pd.DataFrame(X)
    if library_of(X) == "scipy":
        X = X.toarray()
    elif not isinstance(X, pd.DataFrame):
        # Rows that mix text and numbers keep their numbers.
        dtype = object if isinstance(X, list) else None
        with FILTERS_RESTORED:
            X = check_array(X, dtype=dtype, ensure_all_finite=False)
    data = pd.DataFrame(X).infer_objects()
    return data.set_axis([f"x{j}" for j in range(data.shape[1])], axis=1)


def _as_vector(y: Any, index: "pd.Index[Any]") -> "pd.Series[Any]":
    """`y` matched to the rows by position, as scikit-learn matches it."""
    values: Any = y.array if isinstance(y, pd.Series) else np.asarray(y)
    if values.shape not in ((len(index),), (len(index), 1)):
        raise DataError(f"y must have one value for each of {len(index)} rows, not {values.shape}.")
    return pd.Series(values if values.ndim == 1 else column_or_1d(values, warn=True), index)


def _response_name(y: Any, data: pd.DataFrame, right: Node) -> str:
    """The name of `y`, lengthened if that is a predictor's. A column that equals `y` is not one."""
    name = getattr(y, "name", None)
    taken = _names_in(right) | set(data.columns)
    if not isinstance(name, str) or not name:
        name = "y"
    elif name in data and name not in _names_in(right) and _same(y, data[name]):
        return name
    while name in taken:
        name += "_"
    return name


def _spelt_as_in(data: pd.DataFrame, response: Any, classes: tuple[Any, ...]) -> Any:
    """Classes as the response's column most often spells them: levels lose their outer spaces."""
    column = plain_column(response, _names_in(response))
    if column in data and isinstance(classes[0], str):
        spellings = data[column].value_counts().index.tolist()
        places = places_among(spellings, classes).tolist()
        commonest = dict(zip(places[::-1], spellings[::-1], strict=True))
        classes = tuple(commonest.get(place, label) for place, label in enumerate(classes))
    return pd.Index(classes).to_numpy()


def _same(y: "pd.Series[Any]", column: "pd.Series[Any]") -> bool:
    left, right = (pd.Series(np.asarray(values, object)) for values in (y, column))
    return left.dropna().equals(right.dropna())


def _with_column(data: pd.DataFrame, name: str, values: "pd.Series[Any]") -> pd.DataFrame:
    data = data.copy(deep=False)
    data[name] = values
    return data


def _names_in(response: Node) -> set[str]:
    return {node.name for node in response.walk() if isinstance(node, Name)}


def _check_untransformed(y: "pd.Series[Any]", data: pd.DataFrame, column: str) -> None:
    if column in data and not np.allclose(y.astype(float), data[column], equal_nan=True):
        raise DataError(
            f"y differs from the column `{column}` of X. Pass y untransformed: the formula "
            "transforms it, and predictions come back on its own scale."
        )


def _check_not_a_predictor(y: "pd.Series[Any]", data: pd.DataFrame, name: str, right: Node) -> None:
    is_read = name in _names_in(right) or any(isinstance(node, Dot) for node in right.walk())
    if is_read and name in data and not _same(y, data[name]):
        raise DataError(
            f"The formula calls the response `{name}`, but X has a column of that name which "
            f'differs from y. To keep it as a predictor, write "~ {right.text}"; or drop it from X.'
        )


def _is_shares(values: "pd.Series[Any]") -> bool:
    is_share = values.dtype.kind == "f" and values.dropna().between(0, 1).all()
    return bool(is_share and (values % 1 > 0).any())


def _as_classes(values: "pd.Series[Any]", weights: Any) -> "pd.Series[Any]":
    if values.dtype.kind == "f":
        with FILTERS_RESTORED:
            check_classification_targets(values[np.isfinite(values)].to_numpy(float))
    weights = np.asarray(weights)
    if (values[weights != 0] if weights.shape == values.shape else values).nunique() == 1:
        raise DataError(f"A classifier needs two classes, and `{values.name}` has one class.")
    return values.astype("category")
