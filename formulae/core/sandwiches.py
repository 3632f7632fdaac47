"""The sandwich covariances of a fit, from the scores that its back end supplies."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from formulae.core.estimates import Estimates, along
from formulae.core.folds import frequencies_of
from formulae.design.groups import Grouping
from formulae.design.sample import Sample
from formulae.errors import DataError
from formulae.messages import counted, listing
from formulae.numerics.absorbed import leave_out
from formulae.numerics.absorbed.basis import MAX_NARROW, Basis, has_basis
from formulae.numerics.arrays import Array
from formulae.numerics.data.absorbed import is_constant, level_values
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.inference import leverage, sandwich
from formulae.numerics.inference.bias_reduced import Satterthwaite, bias_reduced
from formulae.numerics.linear.centring import UNCENTRED, Centring

_MAX_WAYS = 6
_MAX_CR2_VALUES = 30_000_000
_LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


@dataclass(frozen=True, eq=False)
class Scores:
    """What a back end supplies for robust errors. The bread is the root of its own `Estimates`.

    Attributes
    ----------
    working
        Turns the sample's rows into rows whose score is `weight * response * design`. As a rule
        these are the working residuals and weights of the last least-squares step.
    is_linear
        Whether the fit is by least squares. As in R's `vcovCL`, only then are clustered errors
        charged for the number of coefficients; and as in fixest, beside absorbed factors.
    is_penalised
        Whether a penalty keeps the scores from summing to zero.
    nobs
        The number of observations, where some of the sample's rows are none.
    df_resid
        The residual degrees of freedom, where a penalty makes them more than `nobs` less the rank.
    design_inverse, n_equations
        Given where the working rows' cross-products are not the information: a root of the inverse
        of the sample's own `X'WX`, and how many sets of coefficients that design has.
    centring
        How the solver centred the columns. The estimates and all of the above are for those.
    nested_rank
        Given the rows in each of their clusterings, the degrees of freedom of the absorbed factors
        that are nested in any. Clustered errors are not charged for those.
    regressors
        Turns the sample's rows into those of `design_inverse`, which may end in a constant.
    corrects_clusters
        Whether a covariance from G clusters is multiplied by G / (G - 1).
    """

    working: Callable[[Rows], Rows]
    is_linear: bool = False
    is_penalised: bool = False
    nobs: int | None = None
    design_inverse: Array | None = None
    n_equations: int = 1
    df_resid: float | None = None
    centring: Centring = UNCENTRED
    nested_rank: Callable[[list[RowSource]], int] = lambda _: 0
    regressors: Callable[[Rows], Rows] = lambda rows: rows
    corrects_clusters: bool = True

    def of(self, rows: Rows) -> Rows:
        """The working rows, which occur as often as the rows that they are made from."""
        found = self.working(self.centring.columns(rows))
        is_kept = found.frequencies is rows.frequencies
        return found if is_kept else replace(found, frequencies=rows.frequencies)


class Sandwich(NamedTuple):
    """A root of a covariance, its small-sample factor, and what rests on one row or cluster."""

    root: Array
    factor: float
    df: float
    unsupported: Array
    note: str
    clusters: tuple[tuple[str, int], ...] = ()
    satterthwaite: Satterthwaite | None = None


@dataclass(frozen=True, eq=False)
class Sandwiches:
    """The sandwiches of one fit."""

    classical: Estimates
    sample: Sample
    scores: Scores

    @property
    def bread(self) -> Array:
        return self.classical.root

    @property
    def nobs(self) -> int:
        return self.scores.nobs or self.sample.nobs

    @property
    def df_resid(self) -> float:
        return self.scores.df_resid or self.nobs - self.bread.shape[1]

    def heteroskedastic(self, cov_type: str) -> Sandwich:
        power = _LEVERAGE_POWERS[cov_type]
        if power and self.scores.design_inverse is not None:
            raise ValueError(
                f"{cov_type} needs the leverages of a weighted regression, which this model is "
                'not. Use cov_type="HC1".'
            )
        source = self.sample.rows.map(self.scores.of)
        absorbed: Array | float = 0.0
        if power and self.sample.blueprint.formula.absorbed_parts:
            rows = self.scores.of(self.sample.observations.rows)
            absorbed = rows.unrepeated.weigh(_basis(rows, cov_type, "HC1").squared_norms())
        root = sandwich.heteroskedastic(source, self.bread, power, absorbed)
        factor = self.nobs / self.df_resid if cov_type == "HC1" else 1
        note = f"Standard errors are robust to heteroskedasticity ({cov_type})."
        return Sandwich(root, factor, self.classical.df, self._on_one_row(), note)

    def newey_west(self, lags: int) -> Sandwich:
        rows = self.scores.of(self.sample.observations.rows)
        root = sandwich.newey_west(rows, self.bread, lags)
        note = f"Standard errors are Newey-West (HAC) with {counted(lags, 'lag')}, in row order."
        return Sandwich(root, 1, self.classical.df, self._on_one_row(), note)

    def clustered(self, ways: list[Grouping], lags: int | None = None) -> Sandwich:
        """With `lags`, the one grouping is by period, and the sandwich Driscoll and Kraay's."""
        if len(ways) > _MAX_WAYS:
            raise ValueError(
                f"groups= lists {len(ways)} ways of clustering, and the limit is {_MAX_WAYS}: "
                "each doubles the work. For the combination of some factors, write a:b."
            )
        counts = [self._count(way) for way in ways]
        count = min(counts)
        if count < 2:
            raise DataError("Clustered standard errors need at least two groups.")
        meats = [self._meat(way) for way in ways]
        bases = [self._on_one_cluster(way, meat) for way, meat in zip(ways, meats, strict=True)]
        basis = np.hstack(bases)
        unsupported = self._in_coefficients(leverage.generic_sum(basis))
        repair = ""
        if lags and self.bread.size:
            rows = ways[0].rows.map(self.scores.of)
            meats = [sandwich.serial_meat(rows, self.bread, ways[0].count, lags)]
        if len(ways) == 1:
            root = sandwich.clustered(self.bread, meats[0])
        else:
            meat = self._multiway_meat(ways, meats, basis)
            root, is_repaired = sandwich.multiway(self.bread, meat)
            if is_repaired:
                unsupported += along(np.vecdot(self.bread @ meat, self.bread) < 0)
                repair = " Negative eigenvalues of the covariance were set to zero."
        factor = count / (count - 1) if self.scores.corrects_clusters else 1.0
        df_resid = self.df_resid
        if lags is None:  # as in fixest, effects that are nested in the periods still count
            df_resid += self.scores.nested_rank([way.rows for way in ways])
        if self.scores.is_linear or self.sample.blueprint.formula.absorbed_parts:
            factor *= (self.nobs - 1) / df_resid
        df = self.classical.df if math.isinf(self.classical.df) else count - 1
        clusters = tuple((way.name, own) for way, own in zip(ways, counts, strict=True))
        tests = "" if math.isinf(df) else f"; tests have {df} degrees of freedom"
        note = f"Standard errors are clustered {_described(clusters)}{tests}.{repair}"
        if lags is not None:
            span = f"{counted(lags, 'lag')} over {count} periods"
            note = f"Standard errors are Driscoll-Kraay with {span}{tests}."
            clusters = ()
        return Sandwich(root, factor, df, unsupported, note, clusters)

    def bias_reduced(self, ways: list[Grouping]) -> Sandwich:
        if len(ways) > 1 or not self.scores.is_linear:
            raise ValueError(
                'CR2 is for least squares with one way of clustering. Use cov_type="cluster".'
            )
        rows = self.scores.of(self.sample.observations.rows)
        plain = self.clustered(ways)
        basis = _basis(rows, "CR2", "cluster") if rows.absorbed else None
        width = self.bread.shape[1]
        is_nested = False
        if basis is not None:
            # Under equal weights, effects that are nested in the clusters change nothing.
            is_nested = np.ptp(rows.unrepeated.weigh(np.ones(1))) == 0
            is_nested &= is_constant(level_values(basis.factor, ways[0].codes))
            width += basis.others.shape[1] + basis.widest.shape[1] * (not is_nested)
        if max(self.nobs, 3 * ways[0].count * self.bread.shape[1]) * width > _MAX_CR2_VALUES:
            raise DataError(
                f"CR2 holds the design in memory, and {width:,} columns in {ways[0].count:,} "
                'clusters are too many. Use cov_type="cluster".'
            )
        each = np.arange(rows.n_rows).repeat(frequencies_of(rows))
        columns = [(rows.design @ self.bread)[each]]
        if basis is not None:
            columns += [basis.rest(each), *([] if is_nested else [basis.widest[each].toarray()])]
        z = np.hstack(columns)
        rows = replace(rows.unrepeated, groups=ways[0].codes).take(each)
        meat, satterthwaite = bias_reduced(z, rows, self.bread)
        is_tested = self.classical.kept & (plain.unsupported == 0)
        df = round(
            float(np.nanmin(satterthwaite.df(None)[is_tested], initial=ways[0].count - 1)), 2
        )
        note = (
            f"Standard errors are clustered {_described(plain.clusters)}, with the CR2 correction. "
            f"Each coefficient has its own degrees of freedom; anova uses the least, {df:g}."
        )
        root = sandwich.clustered(self.bread, meat)
        return Sandwich(root, 1, df, plain.unsupported, note, plain.clusters, satterthwaite)

    def _count(self, way: Grouping) -> int:
        """The number of clusters, less those that have only binomial rows without trials."""
        if self.nobs == self.sample.nobs:
            return way.count
        weights = way.rows.total(
            lambda rows: np.bincount(np.asarray(rows.groups), rows.weights, way.count)
        )
        return int(np.count_nonzero(weights))

    def _meat(self, way: Grouping) -> Array:
        return sandwich.cluster_meat(way.rows.map(self.scores.of), self.bread, way.count)

    def _multiway_meat(self, ways: list[Grouping], meats: list[Array], lost: Array) -> Array:
        """By inclusion and exclusion, and without the `lost` directions, where it means nothing."""
        meat: Array = np.sum(meats, axis=0)
        for size in range(2, len(ways) + 1):
            for some in combinations(ways, size):
                meat -= (-1) ** size * self._meat(reduce(Grouping.cross, some))
        if lost.size and self.scores.design_inverse is None:
            others = leverage.null_space(lost @ lost.T, 1.0)
            meat = others @ (others.T @ meat @ others) @ others.T
        return meat

    def regression(self, source: RowSource) -> tuple[RowSource, Array]:
        """Rows and a root of the inverse of their cross-products, which tell what rests on what."""
        if self.scores.design_inverse is None:
            return source.map(self.scores.of), self.bread
        source = source.map(lambda rows: replace(rows, response=np.ones(rows.n_rows)))
        centred = self.scores.centring.source(source)
        return centred.map(self.scores.regressors), self.scores.design_inverse

    @property
    def _is_exact(self) -> bool:
        return self.scores.design_inverse is None and not self.scores.is_penalised

    def _absorbs(self, source: RowSource) -> bool:
        has_parts = bool(self.sample.blueprint.formula.absorbed_parts and self.bread.size)
        return has_parts and bool(source.preview(1).absorbed)

    def _on_one_row(self) -> Array:
        source, inverse = self.regression(self.sample.rows)
        if self._absorbs(source):
            remainders = leave_out.without_exact_rows(source, inverse, of_levels=False)
            basis = self._beside([leave_out.lost_directions(x, inverse) for x in remainders])
            return self._in_coefficients(leverage.generic_sum(basis))
        return self._in_coefficients(
            leverage.single_row_direction(source, inverse, is_exact=self._is_exact)
        )

    def _beside(self, bases: list[Array]) -> Array:
        return np.hstack([np.zeros((self.bread.shape[1], 0)), *bases])

    def _on_one_cluster(self, way: Grouping, meat: Array) -> Array:
        source, inverse = self.regression(way.rows)
        if self._absorbs(source):
            found = leave_out.without_lone_clusters(source, inverse, way.count)
            return self._beside([lost for _, lost in found])
        if not self._is_exact:
            every = np.eye(inverse.shape[1])
            return leverage.single_cluster_basis(source, inverse, every, way.count, trials=2)
        # Where the scores sum to zero, no cluster has one in such a direction.
        scale = self.classical.scale
        candidates = leverage.null_space(meat, scale**2 if scale > 0 else 1.0)
        return leverage.single_cluster_basis(source, inverse, candidates, way.count)

    def _in_coefficients(self, direction: Array) -> Array:
        coef = np.zeros(len(self.bread))
        if direction.any():
            source, inverse = self.regression(self.sample.rows)
            weight = source.total(lambda rows: rows.total_weight)
            own = leverage.in_coefficients(direction, inverse, weight)
            generic = np.random.default_rng(0).uniform(1, 2, self.scores.n_equations)
            coef[: generic.size * own.size] = np.kron(generic, own)[: len(coef)]
        return coef


def _basis(rows: Rows, cov_type: str, instead: str) -> Basis:
    if not has_basis(rows):
        raise DataError(
            f"{cov_type} needs leverages, for which the absorbed factors besides the widest may "
            f'have at most {MAX_NARROW:,} effects. Use cov_type="{instead}".'
        )
    return Basis.of(rows)


def _described(clusters: tuple[tuple[str, int], ...]) -> str:
    return listing(f"{f'by {name} ' if name else ''}({count} groups)" for name, count in clusters)
