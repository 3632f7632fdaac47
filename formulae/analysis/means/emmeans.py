"""`emmeans`: a model's predictions averaged over a reference grid, and their differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd

from formulae.analysis.means.axes import GridAxis, axes_of, resolve
from formulae.analysis.means.grid import Grid, linear_margins, prediction_margins, with_outer
from formulae.analysis.means.scales import MeanScale, scale_of
from formulae.arguments import check_choice, check_share
from formulae.core.estimates import Estimates, Inference
from formulae.core.protocols import (
    Differentiable,
    HasEstimates,
    HasLinearPredictor,
    require,
    supplies,
)
from formulae.design.blueprint import Blueprint
from formulae.design.expressions.program import columns_read
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.inference.multiplicity import Adjustment, adjusted
from formulae.report import Report
from formulae.report.estimates import EstimateTable

MAX_PAIRS = 5_000_000

_ADJUSTED = {
    "tukey": "P-values and intervals are adjusted by Tukey's method",
    "holm": "P-values are adjusted by Holm's method, and intervals by Bonferroni's,",
    "bonferroni": "P-values and intervals are adjusted by Bonferroni's method",
    "none": "P-values and intervals are not adjusted",
}


def emmeans(
    fit: HasEstimates,
    factors: str | Sequence[str],
    *,
    by: str | Sequence[str] = (),
    at: Mapping[str, Any] | None = None,
    scale: Literal["link", "response"] = "link",
    alpha: float = 0.05,
) -> "MarginalMeans":
    """Estimated marginal means: what each level would average in a balanced design.

    Other factors are averaged over with equal weights, and numbers are held at their means.

    Parameters
    ----------
    fit
        Any that predicts from coefficients with a covariance. Without a single linear predictor,
        the predictions themselves are averaged, over a grid of at most 50 million points divided by
        the numbers of coefficients and classes. A multinomial logit gives the probability of each
        class, on either `scale`; to compare the classes, name the response among the `factors`.
    factors : str or list of str
        Columns of the data: ``"cyl"`` for ``C(cyl)``. The first varies fastest.
    by : str or list of str
        Columns within each of whose levels the means are given and compared.
    at : dict, optional
        Values at which to hold numbers, or the levels of factors to keep.
    scale : {"link", "response"}
        Whether to undo a link, or a transform of the response such as ``log(y)``, after averaging.
    alpha : float
        The significance level.

    Returns
    -------
    MarginalMeans
        Its `frame` has `estimate`, `se`, `lower` and `upper`, with NaN where the data cannot
        estimate a mean. Its `pairs()` compares the means.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt + C(cyl)", fm.datasets.load("mtcars")).fit()
    >>> means = fm.emmeans(fit, "cyl")
    >>> means.frame["estimate"].round(2).to_dict()
    {4: 23.68, 6: 19.42, 8: 17.61}
    >>> means.pairs().frame["p_value"].round(4).tolist()
    [0.0127, 0.0028, 0.3871]
    """
    fit = require("emmeans", fit, Differentiable, "a fit whose predictions have a covariance")
    check_choice("scale", scale, ("link", "response"))
    check_share("alpha", alpha)
    blueprint = fit.blueprint
    is_linear = supplies(fit, HasLinearPredictor)
    classes = None if is_linear else fit.classes
    outcome = _outcome(blueprint) if classes else None
    compared = _names(blueprint, factors, outcome)
    within = _names(blueprint, by, outcome)
    if not (compared := [name for name in compared if name not in within]):
        raise ValueError("Name at least one predictor that is not also in by=.")
    compares_classes = outcome in compared
    compared = [name for name in compared if name != outcome]
    within = [name for name in within if name != outcome]
    chosen = {resolve(blueprint, name): values for name, values in (at or {}).items()}
    axes = axes_of(fit.sample, [*compared, *within], chosen)
    within = with_outer(within, axes)
    apart = with_outer([*reversed(within), *reversed(compared)], axes)

    found = (linear_margins if is_linear else prediction_margins)(fit, axes, apart)
    index = _index(axes, found.cells, apart, {outcome: classes} if outcome and classes else {})
    cells = _Cells(index, len(within), found.estimate, found.jacobian, fit.conditioned)
    notes = _grid_notes(blueprint, axes, apart)
    if classes:
        cells = cells.classes_last() if compares_classes else replace(cells, n_by=cells.n_by + 1)
        notes.append("The means are probabilities.")
    return MarginalMeans(cells, alpha, scale_of(fit, scale), [*notes, *fit.caveats])


@dataclass(frozen=True, eq=False)
class _Cells:
    """Means, with their derivatives in the coefficients of some `estimates`.

    The first `n_by` levels of the `index` name the families within which they are compared.
    """

    index: pd.MultiIndex
    n_by: int
    values: Array
    jacobian: Array
    estimates: Estimates

    @cached_property
    def _undetermined(self) -> Array:
        """A combination of the means is estimable if that of these is at most 1 in size."""
        direction = self.estimates.null_direction
        return np.zeros(len(self.values)) if direction is None else self.jacobian @ direction

    @cached_property
    def means(self) -> Inference:
        """The inference on each mean."""
        values = np.where(np.abs(self._undetermined) > 1, np.nan, self.values)
        return self.estimates.delta(values, self.jacobian)

    def classes_last(self) -> Self:
        """These cells with the first level of the index, the class, varying fastest."""
        order = np.arange(len(self.index)).reshape(len(self.index.levels[0]), -1).T.ravel()
        index = self.index.reorder_levels([*range(1, self.index.nlevels), 0])[order]
        return replace(self, index=index, values=self.values[order], jacobian=self.jacobian[order])

    def families(self) -> list[IntArray]:
        """The cells of each combination of the `by` levels, which stand together."""
        changes = np.diff(np.array(self.index.codes[: self.n_by], ndmin=2)).any(axis=0)
        return np.split(np.arange(len(self.index)), np.flatnonzero(changes) + 1)

    def differences(self, family: IntArray) -> tuple[IntArray, IntArray, Array, Array]:
        """The earlier and later cell of each pair, their difference and its standard error."""
        i, j = np.triu_indices(len(family), 1)
        earlier = family[i]
        later = family[j]
        difference = self.values[earlier] - self.values[later]
        difference[np.abs(self._undetermined[earlier] - self._undetermined[later]) > 1] = np.nan
        # What the cells share is taken out first: it may have no error, or would cancel digits.
        jacobian = self.jacobian[family]
        shared = jacobian[np.argsort(self.means.se[family])[len(family) // 4]]
        root = self.estimates.root_of(jacobian - shared)
        products = root @ root.T
        own = products.diagonal()
        se = np.sqrt(np.maximum(own[i] + own[j] - 2 * products[i, j], 0))
        se[np.isnan(difference)] = np.nan
        # Two cells may lack an error for the same reason, which their difference is free of.
        lacking = np.isnan(own)
        unknown = np.flatnonzero(lacking[i] & lacking[j] & ~np.isnan(difference))
        for some in np.array_split(unknown, len(family)) if len(unknown) else ():
            contrasts = jacobian[i[some]] - jacobian[j[some]]
            se[some] = self.estimates.delta(difference[some], contrasts).se
        return earlier, later, difference, se

    def pair_index(self, earlier: IntArray, later: IntArray, sign: str) -> "pd.Index[Any]":
        """Labels such as `cyl4 - cyl6`, after the `by` levels. As in R, a number has its name."""
        index = self.index
        n_by = self.n_by
        words = [
            [x if isinstance(x, str) else f"{name}{x}" for x in index.get_level_values(name)]
            for name in map(str, reversed(index.names[n_by:]))
        ]
        cells = (" ".join(parts) for parts in zip(*words, strict=True))
        labels = np.array([f"({x})" if sign in x else x for x in cells], object)
        pairs = pd.Index((labels + f" {sign} ")[earlier] + labels[later], name="contrast")
        groups = [index.get_level_values(j)[earlier] for j in range(n_by)]
        return pd.MultiIndex.from_arrays([*groups, pairs]) if n_by else pairs


class MarginalMeans(EstimateTable):
    """The table of marginal means, which can also compare them."""

    def __init__(self, cells: _Cells, alpha: float, scale: MeanScale, notes: list[str]) -> None:
        means = cells.means
        self._cells = cells
        self._df = means.df
        self._alpha = alpha
        self._scale = scale
        self._notes = notes
        columns = scale.columns(means, means.margin(alpha))
        index = cells.index if cells.index.nlevels > 1 else cells.index.get_level_values(0)
        frame = pd.DataFrame(columns, index)
        notes = [*notes, *scale.mean_notes, _confidence(alpha, means.df)]
        super().__init__(frame, "Estimated marginal means:", notes)

    def pairs(self, adjust: Adjustment = "tukey") -> Report:
        """Compare each mean with each later one, within each level of `by`.

        On the response scale, a log gives ratios and a logit odds ratios.

        Parameters
        ----------
        adjust : {"tukey", "holm", "bonferroni", "none"}
            How the p-values and intervals allow for the number of pairs in each level of `by`.

        Returns
        -------
        Report
            Its `frame` has `estimate`, `se`, `lower`, `upper`, `statistic` and `p_value`.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.ols("breaks ~ wool * tension", fm.datasets.load("warpbreaks")).fit()
        >>> fm.emmeans(fit, "wool", by="tension").pairs("holm").frame["estimate"].round(2).tolist()
        [16.33, -4.78, 5.78]
        """
        check_choice("adjust", adjust, get_args(Adjustment))
        cells = self._cells
        families = self._cells.families()
        sizes = np.array([len(family) * (len(family) - 1) // 2 for family in families])
        if not 0 < sizes.sum() <= MAX_PAIRS:
            raise DataError(
                f"These means make {sizes.sum():,} pairs; it must be between 1 and "
                f"{MAX_PAIRS:,}. Choose the values to compare with at=, or group them with by=."
            )
        parts = zip(*map(cells.differences, families), strict=True)
        earlier, later, estimate, se = map(np.concatenate, parts)
        found = Inference(estimate, se, self._df)
        filled = np.arange(sizes.max()) < sizes[:, None]
        by_family = np.full(filled.shape, np.nan)
        by_family[filled] = found.statistic
        p_value, critical = adjusted(by_family, self._df, adjust, self._alpha)
        ratios = self._scale.ratios
        columns = (ratios or MeanScale()).columns(found, critical.repeat(sizes) * se)
        columns |= {"statistic": found.statistic, "p_value": p_value[filled]}
        frame = pd.DataFrame(columns, cells.pair_index(earlier, later, "/" if ratios else "-"))

        groups = f" in each level of {listing(cells.index.names[: cells.n_by])}" * bool(cells.n_by)
        adjustment = f"{_ADJUSTED[adjust]} for the number of pairs{groups}."
        notes = [*self._notes, *self._scale.pair_notes, _confidence(self._alpha, self._df)]
        notes += [adjustment] if sizes.max() > 1 else []
        return EstimateTable(frame, "Pairwise comparisons:", notes)


def _outcome(blueprint: Blueprint) -> str:
    """The name by which a user calls the response: its column, if it has only one."""
    response = blueprint.program.response
    assert response is not None
    columns = columns_read([response])
    return columns[0] if len(columns) == 1 else response.node.text


def _names(blueprint: Blueprint, given: str | Sequence[str], outcome: str | None) -> list[str]:
    names = [given] if isinstance(given, str) else given or []
    return list(dict.fromkeys(x if x == outcome else resolve(blueprint, x) for x in names))


def _index(
    axes: dict[str, GridAxis], cells: Grid, names: list[str], outer: Mapping[str, Sequence[Any]]
) -> pd.MultiIndex:
    """The cells' levels on some axes, repeated for each level of any `outer` factor."""
    levels = {**outer, **{name: axes[name].levels for name in names}}
    shape = [*map(len, outer.values()), len(cells.weights)]
    *repeats, points = np.indices(shape).reshape(len(shape), -1)
    codes: Any = [*repeats, *(cells.codes[name][points] for name in names)]
    values: Any = [pd.Index(list(own), tupleize_cols=False) for own in levels.values()]
    return pd.MultiIndex(values, codes, names=list(levels), verify_integrity=False)


def _confidence(alpha: float, df: float) -> str:
    basis = "the normal distribution" if np.isinf(df) else f"{df:.10g} degrees of freedom"
    return f"Intervals have {100 * (1 - alpha):.6g}% confidence, on {basis}."


def _grid_notes(blueprint: Blueprint, axes: dict[str, GridAxis], apart: list[str]) -> list[str]:
    """What was averaged over, held fixed and found nested."""
    others = {x: axis for x, axis in axes.items() if x not in apart and axis.levels != [None]}
    averaged = [x for x, axis in others.items() if len(axis.points) > 1]
    fixed = {x: axis.levels[axis.points[0]] for x, axis in others.items() if x not in averaged}
    held = {x: f"{x} = {v:.6g}" if isinstance(v, float) else f"{x} = {v}" for x, v in fixed.items()}
    notes = [f"Averaged with equal weights over {listing(averaged)}."] if averaged else []
    notes += [f"Held at {listing(held.values())}."] if held else []
    notes += [f"{x} is nested in {listing(axis.outer)}." for x, axis in axes.items() if axis.outer]
    crossed = []
    for label, read in _interactions(blueprint).items():
        if not (judged := [x for x in apart if x in read]):
            continue
        if values := [held[x] for x in held if x in read]:
            notes.append(
                f"The model has {label}, so these judge {listing(judged)} at {listing(values)} "
                "alone. Choose other values with at=."
            )
        crossed += [(label, x) for x in averaged if x in read and not axes[x].outer]
    return notes + [f'The model has {label}, so also look at by="{x}".' for label, x in crossed[:1]]


def _interactions(blueprint: Blueprint) -> dict[str, set[str]]:
    """The terms that cross several variables or columns, each with the names of those."""
    found = {}
    for term in blueprint.formula.terms:
        columns = columns_read(blueprint.program.variables[label] for label in term.key)
        if max(len(term.key), len(columns)) > 1:
            found[term.label] = {*term.key, *columns}
    return found
