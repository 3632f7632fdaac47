"""`emmeans`: a model's predictions averaged over a reference grid, and their differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from formulae.analysis.means.axes import GridAxis, axes_of, resolve
from formulae.analysis.means.grid import Grid, margins, with_outer
from formulae.analysis.means.scales import MeanScale, scale_of
from formulae.arguments import check_choice, check_share
from formulae.core.protocols import HasEstimates, HasLinearEstimates, require
from formulae.design.blueprint import Blueprint
from formulae.design.expressions.program import columns_read
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.inference.distributions import t_critical
from formulae.numerics.inference.multiplicity import Adjustment, adjusted
from formulae.numerics.linear.triangular import norms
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
        A fit with a linear predictor. Its covariance and degrees of freedom are used.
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
    fit = require(
        "emmeans", fit, HasLinearEstimates, "a fit with a linear predictor and its errors"
    )
    check_choice("scale", scale, ("link", "response"))
    check_share("alpha", alpha)
    blueprint = fit.blueprint
    estimates = fit.conditioned
    compared = _names(blueprint, factors)
    within = _names(blueprint, by)
    if not (compared := [name for name in compared if name not in within]):
        raise ValueError("Name at least one predictor that is not also in by=.")
    chosen = {resolve(blueprint, name): values for name, values in (at or {}).items()}
    axes = axes_of(fit.sample, [*compared, *within], chosen)
    within = with_outer(within, axes)
    apart = with_outer([*reversed(within), *reversed(compared)], axes)

    found = margins(blueprint, axes, apart, fit.centred)
    matrix = np.pad(found.matrix, ((0, 0), (0, len(estimates.coef) - found.matrix.shape[1])))
    estimate = matrix @ estimates.coef
    root = estimates.root_of(matrix)
    estimate = np.where(found.whole, estimate + found.offset, np.nan)
    direction = estimates.null_direction
    strays = np.zeros(len(estimate)) if direction is None else matrix @ direction
    cells = _Cells(_index(axes, found.cells, apart), len(within), estimate, root, strays)
    notes = [*_grid_notes(blueprint, axes, apart), *fit.caveats]
    return MarginalMeans(cells, estimates.df, alpha, scale_of(fit, scale), notes)


@dataclass(frozen=True, eq=False)
class _Cells:
    """Means on the scale of the linear predictor, with a root of their covariance.

    The first `n_by` levels of the `index` name their families. A combination of the means can be
    estimated if the same combination of `strays` is at most 1 in size.
    """

    index: pd.MultiIndex
    n_by: int
    estimate: Array
    root: Array
    strays: Array

    def families(self) -> list[IntArray]:
        """The cells of each combination of the `by` levels, which stand together."""
        changes = np.diff(np.array(self.index.codes[: self.n_by], ndmin=2)).any(axis=0)
        return np.split(np.arange(len(self.index)), np.flatnonzero(changes) + 1)

    def differences(self, family: IntArray) -> tuple[IntArray, IntArray, Array, Array]:
        """The earlier and later cell of each pair, their difference and its standard error."""
        i, j = np.triu_indices(len(family), 1)
        root = self.root[family]
        # What the cells share is taken out before squaring, or it would cancel their digits.
        root -= root[np.argsort(norms(root.T))[len(family) // 4]]
        products = root @ root.T
        own = products.diagonal()
        se = np.sqrt(np.maximum(own[i] + own[j] - 2 * products[i, j], 0))
        earlier = family[i]
        later = family[j]
        difference = self.estimate[earlier] - self.estimate[later]
        difference[np.abs(self.strays[earlier] - self.strays[later]) > 1] = np.nan
        return earlier, later, difference, np.where(np.isnan(difference), np.nan, se)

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

    def __init__(
        self, cells: _Cells, df: float, alpha: float, scale: MeanScale, notes: list[str]
    ) -> None:
        self._cells = cells
        self._df = df
        self._alpha = alpha
        self._scale = scale
        self._notes = notes
        estimate = np.where(np.abs(cells.strays) > 1, np.nan, cells.estimate)
        se = np.where(np.isnan(estimate), np.nan, norms(cells.root.T))
        columns = scale.columns(estimate, se, t_critical(alpha, df) * se)
        index = cells.index if cells.index.nlevels > 1 else cells.index.get_level_values(0)
        frame = pd.DataFrame(columns, index)
        notes = [*notes, *scale.mean_notes, _confidence(alpha, df)]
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
        statistic = estimate / np.where(se > 0, se, np.nan)
        filled = np.arange(sizes.max()) < sizes[:, None]
        by_family = np.full(filled.shape, np.nan)
        by_family[filled] = statistic
        p_value, critical = adjusted(by_family, self._df, adjust, self._alpha)
        ratios = self._scale.ratios
        columns = (ratios or MeanScale()).columns(estimate, se, critical.repeat(sizes) * se)
        columns |= {"statistic": statistic, "p_value": p_value[filled]}
        frame = pd.DataFrame(columns, cells.pair_index(earlier, later, "/" if ratios else "-"))

        groups = f" in each level of {listing(cells.index.names[: cells.n_by])}" * bool(cells.n_by)
        adjustment = f"{_ADJUSTED[adjust]} for the number of pairs{groups}."
        notes = [*self._notes, *self._scale.pair_notes, _confidence(self._alpha, self._df)]
        notes += [adjustment] if sizes.max() > 1 else []
        return EstimateTable(frame, "Pairwise comparisons:", notes)


def _names(blueprint: Blueprint, given: str | Sequence[str] | None) -> list[str]:
    names = [given] if isinstance(given, str) else given or []
    return list(dict.fromkeys(resolve(blueprint, name) for name in names))


def _index(axes: dict[str, GridAxis], cells: Grid, names: list[str]) -> pd.MultiIndex:
    levels: Any = [pd.Index(axes[name].levels, tupleize_cols=False) for name in names]
    codes: Any = [cells.codes[name] for name in names]
    return pd.MultiIndex(levels, codes, names=names, verify_integrity=False)


def _confidence(alpha: float, df: float) -> str:
    basis = "the normal distribution" if np.isinf(df) else f"{df:.10g} degrees of freedom"
    return f"Intervals have {100 * (1 - alpha):.6g}% confidence, on {basis}."


def _grid_notes(blueprint: Blueprint, axes: dict[str, GridAxis], apart: list[str]) -> list[str]:
    """What was averaged over, held fixed and found nested."""
    others = {x: axis for x, axis in axes.items() if x not in apart and axis.levels != [None]}
    averaged = [x for x, axis in others.items() if len(axis.points) > 1]
    fixed = {x: axis.levels[axis.points[0]] for x, axis in others.items() if x not in averaged}
    held = [f"{x} = {v:.6g}" if isinstance(v, float) else f"{x} = {v}" for x, v in fixed.items()]
    notes = [f"Averaged with equal weights over {listing(averaged)}."] if averaged else []
    notes += [f"Held at {listing(held)}."] if held else []
    notes += [f"{x} is nested in {listing(axis.outer)}." for x, axis in axes.items() if axis.outer]
    variables = blueprint.program.variables
    for term in (term for term in blueprint.formula.terms if len(term.key) > 1):
        read = {*term.key, *columns_read(variables[label] for label in term.key)}
        crossed = [x for x in averaged if x in read and not axes[x].outer]
        if crossed and read.intersection(apart):
            notes.append(f'The model has {term.label}, so also look at by="{crossed[0]}".')
            break
    return notes
