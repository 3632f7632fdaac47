"""Linear mixed models, before they are fitted."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, cast, get_args

import numpy as np
import pandas as pd

from formulae.arguments import check_choice
from formulae.backends.mixed.linear_fit import LinearMixedFit
from formulae.backends.mixed.terms import (
    RandomTerm,
    boundary_remarks,
    check_identified,
    fitted_effects,
    random_terms,
    structure_of,
)
from formulae.core.centring import uncentred
from formulae.core.convergence import failure_remark, iteration_limit, settled
from formulae.core.small_sample import SatterthwaiteEstimates
from formulae.design.blueprint import with_option
from formulae.design.frames.frame import Frame
from formulae.design.frames.storage import library_of
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError, warn
from formulae.fits.model import Model
from formulae.formula.parser import parse_expression
from formulae.formula.syntax import quote
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, weight_totals
from formulae.numerics.likelihood.newton import MAX_ITERATIONS
from formulae.numerics.linear.least_squares import Solution, centred_least_squares
from formulae.numerics.mixed import search
from formulae.numerics.mixed.linear import ProfiledLikelihood, Sums, VarianceParameters
from formulae.numerics.mixed.structure import Grouped, Structure
from formulae.numerics.threads import blas_threads_for
from formulae.report import progress_bar

Ddf: TypeAlias = Literal["satterthwaite", "kenward-roger"]
_NO_NOISE = (
    "The terms fit the response to four digits or more, which leaves no noise to measure the "
    "variances against. If it is constant within groups, fit one row for each with fm.ols."
)


def mixedlm(
    formula: str,
    data: Any,
    *,
    reml: bool = True,
    groups: Any = None,
    re_formula: str | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "LinearMixedModel":
    """A linear mixed model, with random effects. R's `lmer`, with the tests of lmerTest.

    Parameters
    ----------
    formula : str
        With random terms such as ``(1 | g)``, ``(x | g)``, ``(x || g)`` or ``(1 | a / b)``.
    data, weights, freq_weights, missing, hierarchy, functions
        As for `ols`.
    reml : bool
        Whether to maximise the restricted likelihood, whose variances are less biased.
    progress : bool
        Whether a long fit shows a progress bar.
    groups : str, array or Series, optional
    re_formula : str, optional
        statsmodels' way to add the term ``(re_formula | groups)``, by default an intercept.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.mixedlm("mpg ~ wt + (1 | cyl)", fm.datasets.load("mtcars")).fit()
    >>> fit.tidy().loc["wt", ["estimate", "df"]].round(1).tolist()
    [-3.5, 29.6]
    """
    check_choice("reml", reml, (True, False))
    if groups is not None:
        if isinstance(groups, pd.Series) and isinstance(data, pd.DataFrame):
            is_column = isinstance(groups.name, str) and groups.name in data
            is_column = is_column and groups.equals(data[str(groups.name)])
            groups = quote(str(groups.name)) if is_column else groups
        if not (isinstance(groups, str) and library_of(data) == "dask"):
            data, groups = with_option(Frame.of(data), groups, "groups")
        effects = parse_expression((re_formula or "1").strip().removeprefix("~")).text
        formula = f"{formula} + ({effects} | {parse_expression(groups).text})"
    elif re_formula is not None:
        raise TypeError("re_formula= goes with groups=. Or write (x | g) in the formula.")
    parts = LinearMixedModel.takes_parts
    sample = prepare(
        formula, data, weights, missing, hierarchy, functions, freq_weights, takes_parts=parts
    )
    return LinearMixedModel("mixedlm", sample, bool(reml), progress)


@dataclass(frozen=True, eq=False, repr=False)
class LinearMixedModel(Model):
    """A linear mixed model not fitted yet."""

    reml: bool = True
    progress: bool = True

    takes_parts = ("random",)
    why_not_robust = "Its random effects model the dependence. See also fm.gee and fm.bootstrap."

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_numeric_response("fm.mixedglm")
        self.require_columns()

    @property
    def settings(self) -> dict[str, str]:
        return ({} if self.reml else {"reml": "False"}) | super().settings

    @cached_property
    def least_squares(self) -> Solution:
        """The fit without the random effects, whose orthonormal columns the solver works in."""
        return centred_least_squares(self.sample.rows)

    def sums(self, terms: tuple[RandomTerm, ...]) -> tuple[Sums, float]:
        """One pass of sums by group; and the mean weight, which their weights are relative to."""
        sample = self.sample
        blueprint = sample.blueprint
        solution = self.least_squares
        total, logs = sample.rows.total(weight_totals)
        weight = total / sample.nobs
        if len(terms) == 1:
            count = terms[0].n_levels
            structure = Structure([Grouped(np.arange(count), count, terms[0].basis[:, :0])])
            crossproducts, against = sample.total(
                lambda part: _sums(structure_of(terms, blueprint, part), solution, part)
            )
        else:
            if not isinstance(sample.rows, Rows):
                raise DataError(
                    f"On Dask, mixedlm takes one grouping factor, and this model has "
                    f"{listing(f'`{term.group}`' for term in terms)}. Make all but one of them "
                    "fixed terms, with C(), or fit to data.compute()."
                )
            structure = structure_of(terms, blueprint, sample.observations)
            crossproducts, against = _sums(structure, solution, sample.observations)
        root = solution.centred.root
        gram = np.diag(np.append(np.ones(root.rank), solution.rss)) / weight
        constant = sample.nobs * math.log(weight) - logs
        if self.reml:
            constant += 2 * np.linalg.slogdet(root.matrix[:, root.kept])[1]
        parameters = VarianceParameters([term.blocks for term in terms])
        found = crossproducts / weight, against / weight, gram
        return Sums(structure, parameters, *found, sample.nobs, self.reml, constant), weight

    def fit(
        self, ddf: Ddf = "satterthwaite", *, reml: bool | None = None, maxiter: int = MAX_ITERATIONS
    ) -> LinearMixedFit:
        """Fit the model.

        Parameters
        ----------
        ddf : {"satterthwaite", "kenward-roger"}
            The method for the degrees of freedom of every test and interval. Kenward and Roger's
            also widens the standard errors, and needs REML.
        reml : bool, optional
            Overrides the model's own, as in statsmodels.
        maxiter : int
            The most Newton steps.

        Returns
        -------
        Fit
        """
        check_choice("ddf", ddf, get_args(Ddf))
        check_choice("reml", reml, (None, True, False))
        most, options = iteration_limit(maxiter)
        if reml not in (None, self.reml):
            return replace(self, reml=bool(reml)).fit(ddf, maxiter=most)
        if ddf == "kenward-roger" and not self.reml:
            raise ValueError("Kenward and Roger's method needs REML. Leave out reml=False.")
        terms = random_terms(self.sample)
        self._check_replication(terms)
        sums, weight = self.sums(terms)
        threads = blas_threads_for(sums.structure.n_crossed)
        with threads, progress_bar("Fitting", enabled=self.progress) as tick:
            start = search.starting_point(sums)
            check_identified(terms, sums.parameters, search.unidentified(start))
            start = search.moment_step(start)
            tick()
            at, converged, iterations = search.best_minimum(start, most, tick)
            if at.is_perfect:
                raise DataError(_NO_NOISE)
            estimates, root = self._estimates(at, ddf)

        variance = at.rss / sums.df
        centred = settled(estimates, converged, None)[0]
        against = math.sqrt(variance) * root.T @ sums.against[:-1]
        random = fitted_effects(terms, at.factorisation, at.modes, against, variance)
        centring = self.least_squares.centring
        remarks = boundary_remarks(random)
        if not converged:
            remarks = (failure_remark(iterations, "Raise maxiter=, or simplify the random terms."),)
            warn(remarks[0])
        return LinearMixedFit(
            self,
            cast(SatterthwaiteEstimates, uncentred(centred, centring, self.sample.rows)),
            random,
            -at.deviance / 2,
            converged,
            iterations,
            math.sqrt(variance * weight),
            weight,
            options=({} if ddf == "satterthwaite" else {"ddf": ddf}) | options,
            remarks=remarks,
        )

    def _check_replication(self, terms: tuple[RandomTerm, ...]) -> None:
        for term in terms:
            width = int(np.bincount(term.blocks).max())
            if term.n_levels * width >= self.sample.nobs:
                fix = "Drop some of its slopes." if width > 1 else "Leave that term out."
                raise DataError(
                    f"`{term.group}` has {term.n_levels * width:,} random effects for "
                    f"{self.sample.nobs:,} rows, so they cannot be told from the noise. {fix}"
                )
        if not self.least_squares.rss:
            raise DataError(_NO_NOISE)

    def _estimates(self, at: ProfiledLikelihood, ddf: Ddf) -> tuple[SatterthwaiteEstimates, Array]:
        """The estimates for the centred columns, and their root for the orthonormal ones."""
        root = at.root
        deflation = None
        if ddf == "kenward-roger":
            spread = search.spread_of(at.expected_information)
            variations = at.variations(spread, at.traces / at.sums.df)
            inflation = np.linalg.cholesky(at.inflation(spread))
            root = root @ inflation
            deflation = np.linalg.inv(inflation)
        else:
            variations = at.variations(search.observed_spread(at), at.falls)
        centring = self.least_squares.centring
        solution = self.least_squares.centred
        layout = self.sample.blueprint.layout
        weight = self.sample.rows.total(lambda rows: rows.total_weight)
        estimates = SatterthwaiteEstimates(
            layout.names,
            solution.coef + solution.root.inverse @ at.coef + centring.level(len(layout.names)),
            solution.root.inverse @ root,
            math.sqrt(at.rss / at.sums.df) if solution.converged else math.nan,
            at.sums.df,
            solution.root.kept,
            solution.null_direction(weight, centring.coarseness),
            terms=layout.columns,
            variations=variations,
            deflation=deflation,
        )
        return estimates, root


def _sums(structure: Structure, solution: Solution, part: Observations) -> tuple[Array, Array]:
    """`Z'WZ`, and the products of Z with the orthonormal columns and with their residual."""
    rows = solution.centring.apply(part.rows)
    fixed = solution.centred
    against = fixed.root.inverse.T @ structure.against(rows.design, rows.weights)
    response = structure.transpose_times(rows.weigh(rows.response - rows.design @ fixed.coef))
    return structure.crossproducts(rows.weights), np.vstack((against, response))
