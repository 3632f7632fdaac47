"""What all fits with random effects share: predictions, tables of the effects, and the summary."""

import math
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, update_wrapper
from types import MethodType
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from formulae.analysis import coefficients
from formulae.analysis.prediction import Interval
from formulae.arguments import check_choice, check_share
from formulae.backends.mixed import tables
from formulae.backends.mixed.terms import RandomEffects, RandomTerm
from formulae.core.covariance import Covariance
from formulae.core.estimates import Inference
from formulae.core.protocols import Linearisation, require_convergence
from formulae.design.observations import Observations
from formulae.design.options import Unseen
from formulae.design.terms.variables import UNSEEN
from formulae.fits.compat.calls import taking_offsets
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.saving.schema import Each, Record
from formulae.keywords import advising
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.mixed.factorisation import Factorisation, root_of
from formulae.numerics.mixed.structure import Grouped, Structure, with_new_rows
from formulae.report import Block, Notes, Report, Text, format_number

MAX_GATHERED = 5_000_000  # rows, above which evenly spaced ones stand for all
_ROUNDING = 1e-8
_TERM = Record(RandomTerm, "label", "n_levels", "names", "blocks", "basis")
_EFFECTS = Record(
    RandomEffects, "covariance", "modes", "conditional", "shifts", term=("term", _TERM)
)


class _NotAMapping:
    """The method `random_effects`, with advice for those who take it for statsmodels' dict."""

    def __init__(self, function: Callable[..., tables.EffectsTable]) -> None:
        self._function = function
        update_wrapper(self, function)

    def __get__(self, fit: Any, owner: type) -> Callable[..., tables.EffectsTable]:
        method = advising(self._function)
        return method if fit is None else _NotAMapping(MethodType(method, fit))

    def __call__(self, *given: Any, **options: Any) -> tables.EffectsTable:
        return self._function(*given, **options)

    def __getitem__(self, *_: Any) -> Any:
        raise TypeError(
            "random_effects is a method. For a row for each level of a factor g, write "
            'fit.random_effects().frame.loc["g", "estimate"].unstack("term").'
        )

    __iter__ = keys = values = items = __getitem__


@dataclass(frozen=True, eq=False, repr=False)
class MixedFit(LinearPredictorFit):
    """A fit with `random` effects. Unless it `knows_groups`, it takes every group for a new one.

    Predictions are conditional on the groups. Marginal means and effects, which rest on
    `linearised`, are those of the fixed part.
    """

    random: tuple[RandomEffects, ...]
    llf: float
    converged: bool = field()
    iterations: int
    _: KW_ONLY
    knows_groups: bool = True

    public: ClassVar[tuple[str, ...]] = (
        *("variance_components", "random_effects", "fe_params", "llf", "converged", "iterations"),
        *("icc", "rsquared_marginal", "rsquared_conditional"),
    )
    lacks = dict.fromkeys(
        ("rsquared", "rsquared_adj"), "See rsquared_marginal and rsquared_conditional."
    ) | {"cov_re": "See variance_components().", "bse_fe": "See bse."}
    lacks |= {"random_effects_cov": "See the `se` of random_effects()."}
    saved = Record(
        None, "llf", "converged", "iterations", "variances", random=("random", Each(_EFFECTS))
    )

    # What a back end supplies

    @property
    def method(self) -> str:
        """The summary's line on how the model was fitted."""
        raise NotImplementedError

    @property
    def residual_variance(self) -> float:
        """The variance of a typical row about its conditional mean, on the scale of the link."""
        raise NotImplementedError

    def working_weights(self) -> Array:
        """The precision of each fitted row about its conditional mean, on that scale."""
        raise NotImplementedError

    def variance_intervals(self, alpha: float) -> list[dict[str, float]]:
        """The profile intervals for each row of `variance_components`."""
        raise NotImplementedError

    # Predictions

    @taking_offsets
    def predict(
        self,
        new: Any = None,
        interval: Interval = None,
        alpha: float = 0.05,
        *,
        random: bool = True,
        kind: Literal["response", "link", "class"] = "response",
        threshold: float | None = None,
        weights: Any = None,
        unseen: Unseen = "raise",
    ) -> Any:
        """Predict the response, given each row's groups.

        Parameters
        ----------
        new, interval, alpha, kind, threshold, weights, unseen
            As for any fit. A group that was not fitted has effects of zero, and its intervals
            allow for the variation between groups.
        random : bool
            False sets every random effect to zero, and needs no column of groups. A prediction
            interval is then for an observation in a new group.

        Returns
        -------
        Series or DataFrame

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.mixedlm("mpg ~ wt + (1 | cyl)", fm.datasets.load("mtcars")).fit()
        >>> fit.predict({"wt": [3, 3], "cyl": [4, 5]}).round(1).tolist()
        [23.9, 21.0]
        """
        check_choice("random", random, (True, False))
        if random and new is not None and "(groups)" in self.blueprint.columns:
            raise ValueError(
                "groups= was given as values, so new rows have no groups. Pass random=False, or "
                "fit with the name of a column."
            )
        fit = self if random else self.without_groups(varying=interval == "prediction")
        options = {"kind": kind, "threshold": threshold, "weights": weights, "unseen": unseen}
        return super(MixedFit, fit).predict(new, interval, alpha, **options)

    def without_groups(self, *, varying: bool) -> Self:
        """The fit that reads no groups; nor, unless they are still `varying`, their slopes."""
        blueprint = self.blueprint
        unused = blueprint.formula.random_groups
        if not varying:
            unused = tuple(blueprint.program.parts.keys() - blueprint.variables.keys())
        sample = self.sample.changed(blueprint=replace(blueprint, unused=frozenset(unused)))
        random = self.random if varying else ()
        fit = replace(self, model=self.model.on(sample), random=random, knows_groups=False)
        vars(fit)["max_leverage"] = self.max_leverage
        return fit

    def _parts(self, observations: Observations) -> Iterator[tuple[RandomEffects, Grouped]]:
        for effects in self.random:
            part = effects.term.grouped(self.blueprint, observations)
            unknown = np.broadcast_to(UNSEEN, part.codes.shape)
            yield effects, part if self.knows_groups else part._replace(codes=unknown)

    def linear_predictor(self, observations: Observations) -> Array:
        """Each row's prediction on the scale of the link, with the effects of its groups."""
        values = super().linear_predictor(observations)
        for effects, part in self._parts(observations):
            values += part.times(effects.modes)
        return values

    def linearised(self, observations: Observations) -> list[Linearisation]:
        """The fixed part of the linear predictor, whose Jacobian is the design."""
        rows = self.centre(observations.rows)
        return [Linearisation(self.centred_estimates.linear_predictor(rows), rows.design)]

    def mean_with_errors(self, observations: Observations) -> Inference:
        """The linear predictor, with the error of both the coefficients and the effects."""
        estimates = self.centred_estimates
        ((values, design),) = self.linearised(observations)
        fixed = estimates.delta(values, design)
        parts = list(self._parts(observations))
        errors = design @ (estimates.scale * estimates.root[: design.n_columns])
        for effects, part in parts:
            errors -= part.times(effects.shifts).T
        variance = np.einsum("ij,ij->i", errors, errors) + self._effect_variances(parts)
        se = np.where(np.isnan(fixed.se), np.nan, np.sqrt(variance))
        return replace(fixed, estimate=self.linear_predictor(observations), se=se)

    def _effect_variances(self, parts: list[tuple[RandomEffects, Grouped]]) -> Array | float:
        """The conditional variance of the sum of each row's effects."""
        if (np.sum([part.codes != UNSEEN for _, part in parts], axis=0) < 2).all():
            return sum(x.variances(part) for x, part in parts)
        # The errors of different factors' effects are correlated, by way of all the fitted rows.
        weights = self.working_weights()
        fitted = (part for _, part in self._parts(self.sample.observations))
        structure = Structure(with_new_rows(list(fitted), [part for _, part in parts]))
        padded = np.pad(weights, (0, len(parts[0][1].codes)))
        covariances = [effects.covariance for effects in self.random]
        found = Factorisation(structure, structure.crossproducts(padded), covariances)
        return found.row_variances()[len(weights) :]

    # The random part

    def variance_components(self, *, intervals: bool = False, alpha: float = 0.05) -> Report:
        """The variances of the random effects, and their correlations.

        Parameters
        ----------
        intervals : bool
            Whether to add a profile-likelihood interval for each standard deviation and
            correlation.
        alpha : float
            The significance level: the intervals have a confidence of `1 - alpha`.

        Returns
        -------
        Report
            Its `frame` has a row for each variance, any `Residual` last: `group`, `term`,
            `variance`, `sd`, and in `corr_x` the correlation with an earlier effect `x`.
            The intervals are in `lower` and `upper` for `sd`, and `lower_corr_x` and
            `upper_corr_x`.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.mixedlm("mpg ~ wt + (1 | cyl)", fm.datasets.load("mtcars")).fit()
        >>> fit.variance_components().frame["sd"].round(1).tolist()
        [2.8, 2.6]
        """
        check_share("alpha", alpha)
        rows = tables.component_rows(self.random, self.noise_variance)
        notes = self.caveats
        if intervals:
            require_convergence("A profile", self)
            rows = [x | ends for x, ends in zip(rows, self.variance_intervals(alpha), strict=True)]
            notes.insert(0, f"{100 * (1 - alpha):g}% profile intervals, for Std.Dev. and any Corr.")
        return Report([tables.components_table(rows), Notes(notes)], pd.DataFrame(rows).copy)

    @_NotAMapping
    def random_effects(self, alpha: float = 0.05) -> tables.EffectsTable:
        """Each group's effects, as conditional modes with their conditional standard deviations.

        Parameters
        ----------
        alpha : float
            The significance level: the intervals have a confidence of `1 - alpha`.

        Returns
        -------
        Report
            Its `frame` has `estimate`, `se`, `lower` and `upper` for each `group`, `term` and
            `level`. Its `plot()` is a caterpillar plot.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.mixedlm("mpg ~ wt + (1 | cyl)", fm.datasets.load("mtcars")).fit()
        >>> fit.random_effects().frame["estimate"].round(1).tolist()
        [3.0, -0.7, -2.2]
        """
        check_share("alpha", alpha)
        return tables.effects_table(self.random, self.blueprint, alpha, self.caveats)

    def standardised_effects(self) -> "dict[str, pd.Series[float]]":
        """For each random effect, its groups' modes over their standard deviations.

        A mode's variance is the effect's, less that of its error: small groups shrink more.
        """
        found = {}
        for effects in self.random:
            term = effects.term
            levels = pd.Index(self.blueprint.part_variables[term.label].levels or ())
            for name, row in zip(term.names, term.basis, strict=True):
                whole = row @ effects.covariance @ row
                errors = row @ (row @ effects.conditional) + ((row @ effects.shifts) ** 2).sum(0)
                known = whole - errors > _ROUNDING * whole if whole else np.zeros(len(levels), bool)
                values = (row @ effects.modes)[known] / np.sqrt((whole - errors)[known])
                found[f"{name} effects of {term.group}"] = pd.Series(values, levels[known])
        return found

    @property
    def fe_params(self) -> "pd.Series[float]":
        """Statsmodels' name for `params`."""
        return self.params

    @cached_property
    def variances(self) -> Array:
        """The variance over the rows of the fixed part, and the mean one of the random part."""

        def sums(observations: Observations) -> Array:
            design = self.centre(observations.rows).design
            fixed = design @ coef - centre
            random = sum(
                np.vdot(effects.covariance, part.columns @ part.columns.T)
                for effects, part in self._parts(observations)
            )
            return np.array([fixed.sum(), fixed @ fixed, random])

        some = self.centre(self.sample.rows.preview(1)).design
        coef = self.centred_estimates.coef[: some.n_columns]
        centre = (some @ coef)[0]
        total, squares, random = self.sample.total(sums)
        return np.array([(squares - total**2 / self.nobs) / (self.nobs - 1), random / self.nobs])

    @property
    def icc(self) -> float:
        """The intraclass correlation: the groups' share of what the fixed terms leave."""
        return float(self.variances[1] / (self.variances[1] + self.residual_variance))

    @property
    def rsquared_marginal(self) -> float:
        """The share of the variance that the fixed terms explain (Nakagawa and Schielzeth)."""
        return float(self.variances[0] / (self.variances.sum() + self.residual_variance))

    @property
    def rsquared_conditional(self) -> float:
        """The share of the variance that the fixed and random terms explain together."""
        return float(self.variances.sum() / (self.variances.sum() + self.residual_variance))

    @property
    def dependence(self) -> Covariance:
        """Rows depend on each other within groups, which resamples and folds so keep whole."""
        return Covariance("cluster", [effects.term.group for effects in self.random])

    def simulated_predictor(self, rng: np.random.Generator) -> Array:
        """The linear predictor of the fitted rows, with effects drawn afresh for every group."""
        observations = self.sample.observations
        values = super().linear_predictor(observations)
        for effects, part in self._parts(observations):
            root = root_of(effects.covariance)
            values += part.times(root @ rng.standard_normal(effects.modes.shape))
        return values

    def random_blocks(self) -> list[tuple[IntArray, Array]]:
        """Each block of correlated effects, as the rows' levels and an array for each effect."""
        step = 1 + self.nobs // MAX_GATHERED

        def thinned(observations: Observations) -> list[list[tuple[IntArray, Array]]]:
            parts = self._parts(observations.take(np.arange(0, observations.rows.n_rows, step)))
            return [[(z.codes, z.columns[own]) for x, z in parts for own in x.term.members]]

        blocks = (zip(*own, strict=True) for own in zip(*self.sample.total(thinned), strict=True))
        return [(np.hstack(codes), np.hstack(columns)) for codes, columns in blocks]

    @property
    def n_parameters(self) -> float:
        """What AIC and BIC charge for: the coefficients, variances and covariances."""
        noise = self.noise_variance is not None
        return self.rank + sum(effects.term.n_parameters for effects in self.random) + noise

    @property
    def df_resid(self) -> float:
        """The number of observations less that of the parameters. No test uses it."""
        return self.nobs - self.n_parameters

    def figures(self) -> dict[str, Any]:
        names = ("icc", "rsquared_marginal", "rsquared_conditional", "converged")
        return super().figures() | {name: getattr(self, name) for name in names}

    def summary_blocks(self) -> list[Block]:
        llf, aic, bic = (format_number(x, 6) for x in (self.llf, self.aic, self.bic))
        counts = "; ".join(f"{x.term.group}, {x.term.n_levels}" for x in self.random)
        rows = tables.component_rows(self.random, self.noise_variance)
        shares = (
            f"Intraclass correlation: {self.icc:.4g},  marginal R-squared: "
            f"{self.rsquared_marginal:.4g},  conditional R-squared: {self.rsquared_conditional:.4g}"
        )
        return [
            Text([self.method, f"Log-likelihood: {llf},  AIC: {aic},  BIC: {bic}"]),
            tables.components_table(rows),
            Text([f"Number of obs: {self.nobs}, groups: {counts}"]),
            coefficients.table(self.estimates, "Fixed effects:"),
            Text([shares] if math.isfinite(self.icc) else []),
        ]
