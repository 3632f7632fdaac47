"""`diagnose`: every check that applies to a fit, in plain words."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from formulae.analysis.checks import residuals
from formulae.analysis.checks.censored import censored_checks
from formulae.analysis.checks.collinearity import inflation
from formulae.analysis.checks.correlated import correlated_findings
from formulae.analysis.checks.findings import Finding, some_rows
from formulae.analysis.checks.levels import level_findings
from formulae.analysis.checks.outliers import most_extreme
from formulae.analysis.checks.responses import likelihood_checks
from formulae.analysis.checks.sorting import beyond_sorting
from formulae.analysis.working import WorkingRegression, WorkingResiduals, is_partly_separated
from formulae.arguments import check_share
from formulae.core.estimates import Inference
from formulae.core.folds import has_independent_trials
from formulae.core.protocols import (
    Additive,
    CensoredRegression,
    Correlated,
    Differentiable,
    Multilevel,
    ProportionalHazardsFit,
    Regression,
    require_convergence,
    supplies,
)
from formulae.design.expressions.program import columns_read
from formulae.design.subjects import as_frequencies
from formulae.errors import DataError, muted
from formulae.messages import listing
from formulae.numerics.inference.distributions import chi2_p_value
from formulae.numerics.threads import FILTERS_RESTORED
from formulae.report import Block, Column, Notes, Report, Table, format_number, format_p_value

_MAX_SE_FACTOR = math.sqrt(5)  # a VIF of 5
_MAX_REFITTED_TRIALS = 200_000  # by a back end that needs a row for each
_MAX_COOKS_D = 0.5
_SLIGHT = 0.005  # a pattern that explains less than this share of what it is sought in


@FILTERS_RESTORED
def diagnose(fit: Differentiable, alpha: float = 0.05) -> Report:
    """Run the checks that apply to a fit, and say what to try.

    With many rows a test notices departures too small to matter. These are called "slight", and
    those that the fit's robust covariance allows for are called "handled". Binomial counts are
    checked as single trials, but for their dispersion and their order.

    Parameters
    ----------
    fit : Fit
        By least squares, a GLM, a GAM, a mixed model, or another model with a likelihood.
    alpha : float
        The level of each test.

    Returns
    -------
    Report
        Its `frame` has a row a check: `status`, `statistic`, `p_value`, `finding` and `advice`.

    Examples
    --------
    >>> import formulae as fm
    >>> checks = fm.diagnose(fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()).frame
    >>> checks.loc["linearity", "finding"]
    'The residuals curve with the fitted values (RESET).'
    """
    check_share("alpha", alpha)
    if supplies(fit, Multilevel):
        require_convergence("diagnose", fit)
        return _report(fit, level_findings(fit, alpha), fit.caveats)
    if supplies(fit, Correlated):
        require_convergence("diagnose", fit)
        return _report(fit, correlated_findings(fit, alpha), fit.caveats)
    own = _response_checks(fit, alpha)
    if own and not (supplies(fit, Regression) or supplies(fit, Additive)):
        if fit.converged:
            return _report(fit, {name: _attempt(check) for name, check in own.items()}, fit.caveats)
        return _report(fit, {"convergence": Finding("problem", finding=fit.remarks[-1])}, [])
    working = WorkingResiduals.of(fit, "diagnose")
    findings = {}
    if not fit.converged:
        advice = "" if is_partly_separated(fit) else "The other checks need a fit that converged."
        findings["convergence"] = Finding("problem", finding=fit.remarks[-1], advice=advice)
    if fit.converged or is_partly_separated(fit):
        grouped = working.unseparated()
        working = _on_trials(grouped).noisy()
        checks = _Checks(grouped, working, alpha).applicable() | own
        findings |= {name: _attempt(check) for name, check in checks.items()}
    return _report(fit, findings, working.notes)


def _response_checks(fit: object, alpha: float) -> dict[str, Callable[[], Finding]]:
    """The checks that go with a kind of response."""
    if supplies(fit, ProportionalHazardsFit):
        return {"proportional hazards": partial(_drift, fit, alpha)}
    if supplies(fit, CensoredRegression):
        return censored_checks(fit, alpha)
    return likelihood_checks(fit, alpha)


def _drift(fit: ProportionalHazardsFit, alpha: float) -> Finding:
    tests = fit.proportional_hazards().frame
    statistic, _, p_value = tests.iloc[-1]
    found = Finding("skipped" if math.isnan(p_value) else "ok", statistic, p_value)
    if p_value < alpha:
        by_term = tests["p_value"].iloc[:-1]
        drifting = by_term.index[by_term <= max(alpha, by_term.min())]
        found = found._replace(
            status="slight" if statistic < _SLIGHT * fit.figures()["n_events"] else "problem",
            finding=f"The hazard ratio drifts in time for {listing(f'`{x}`' for x in drifting)}.",
            advice="See proportional_hazards().plot(). Put such a factor in strata(), or split the "
            "follow-up with Surv(start, stop, event) and give each period its own coefficient.",
        )
    return found


def _report(fit: Differentiable, findings: dict[str, Finding], notes: Sequence[str]) -> Report:
    columns = [
        Column("Result", [x.status for x in findings.values()], "left"),
        Column("Statistic", [_cell(x.statistic, format_number) for x in findings.values()]),
        Column("p-value", [_cell(x.p_value, format_p_value) for x in findings.values()]),
    ]
    said = [f"{x.finding} {x.advice}".strip() for x in findings.values() if x.finding]
    said = said or ["These checks found nothing amiss. fit.plot() may show what they miss."]
    said += [note for note in notes if not any(note in each for each in said)]
    blocks: list[Block] = [
        Table(list(findings), columns, f"Checks of {fit.model}"),
        Notes(said),
    ]
    return Report(blocks, lambda: pd.DataFrame(list(findings.values()), index=list(findings)))


def _on_trials(working: WorkingResiduals) -> WorkingResiduals:
    """The same fit of single trials, if its rows count them."""
    fit = working.fit
    sample = as_frequencies(fit.sample, is_binomial=has_independent_trials(fit.family))
    if sample is fit.sample:
        return working
    if not supplies(fit, Regression) and sample.nobs > _MAX_REFITTED_TRIALS:
        note = "The trials are too many to fit one by one, so each row is checked as a whole."
        return replace(working, notes=(note, *working.notes))
    with muted():
        return replace(working, fit=fit.refitted(sample))


def _attempt(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except DataError as error:
        return Finding("skipped", finding=str(error))


def _cell(value: float, write: Callable[[float], str]) -> str:
    return "" if math.isnan(value) else write(float(f"{value:.4g}"))


@dataclass(frozen=True, eq=False)
class _Checks:
    """The checks of a fit: `grouped` has its own rows, and `working` any trials one by one."""

    grouped: WorkingResiduals
    working: WorkingResiduals
    alpha: float

    def applicable(self) -> dict[str, Callable[[], Finding]]:
        working = self.working
        fit = self.working.fit
        is_gaussian = working.family.name == "gaussian"
        checks = {
            "linearity": (self.linearity, fit.df_model > 0),
            "constant variance": (self.variance, is_gaussian and fit.df_model > 0),
            "dispersion": (self.dispersion, self.may_be_overdispersed),
            "independence": (self.independence, True),
            "normality": (self.normality, is_gaussian),
            "outliers": (self.outliers, True),
            "influence": (self.influence, True),
            "collinearity": (self.collinearity, supplies(fit, Regression) and len(fit.terms) > 1),
        }
        return {name: check for name, (check, applies) in checks.items() if applies}

    @property
    def may_be_overdispersed(self) -> bool:
        # A response of only zeros and ones has the binomial variance, whatever the model.
        working = self.grouped
        y = working.observed.response
        is_binary = working.family.distribution == "binomial" and not y @ (1 - y)
        return working.is_dispersion_known and not is_binary

    @cached_property
    def excess(self) -> float:
        """How much overdispersion inflates every residual, which is then no one row's fault."""
        if self.working.fit is not self.grouped.fit or not self.may_be_overdispersed:
            return 1.0
        found = self.dispersion()
        return 1.0 if found.status == "ok" else math.sqrt(found.statistic)

    def judge(
        self, found: Finding, *, is_slight: bool, handled_by: tuple[str, ...] = ()
    ) -> Finding:
        """A possible problem, once its p-value, its size and the covariance are weighed."""
        if not found.p_value < self.alpha:
            return Finding("ok", found.statistic, found.p_value)
        if self.working.fit.covariance.cov_type.startswith(handled_by):
            return found._replace(status="handled", advice="The robust errors allow for this.")
        if is_slight:
            return found._replace(status="slight", advice="The departure is small.")
        return found

    def linearity(self) -> Finding:
        # A robust covariance takes each row of counts for one cluster.
        is_robust = self.working.fit.covariance.is_robust
        test = residuals.reset_of(self.grouped if is_robust else self.working, (2, 3))
        advice = "Try ns(x, df=4) for a predictor, an interaction, or "
        advice += "log() of the response." if self.working.is_linear else "another link."
        text = "The residuals curve with the fitted values (RESET)."
        is_slight = test.statistic * test.df < _SLIGHT * self.working.fit.df_resid
        found = Finding("problem", test.statistic, test.p_value, text, advice)
        return self.judge(found, is_slight=is_slight)

    def variance(self) -> Finding:
        """Two tests at half the level each, since many terms dilute a trend in the fitted value."""
        on_terms = residuals.breusch_pagan_of(self.working, None, studentize=True)
        tests = {"the predictors (Breusch-Pagan)": on_terms}
        with suppress(DataError):  # the fitted values may all be the same
            tests["the fitted values (Glejser)"] = residuals.glejser_of(self.working)
        subject, test = min(tests.items(), key=lambda pair: pair[1].p_value)
        p_value = min(len(tests) * test.p_value, 1)
        advice = 'Use .fit(cov_type="HC3"), weights=, or log() of the response.'
        text = f"The noise varies with {subject}."
        found = Finding("problem", test.statistic, p_value, text, advice)
        is_slight = all(
            x.statistic - x.df < _SLIGHT * self.working.fit.nobs for x in tests.values()
        )
        return self.judge(found, is_slight=is_slight, handled_by=("H", "cluster", "CR2", "DK"))

    def dispersion(self) -> Finding:
        if (df := self.grouped.fit.df_resid) < 1:
            raise DataError("There are as many coefficients as rows, so the dispersion is unknown.")
        ratio = self.grouped.pearson_chi2 / df
        text = f"The response varies {ratio:.3g} times as much as the model allows (Pearson)."
        advice = {
            "poisson": 'Use fm.negativebinomial, or family="quasipoisson".',
            "binomial": 'Use family="quasibinomial".',
            "gaussian": "Check sd=, or give weights= so that the scale is estimated.",
        }.get(self.working.family.name, 'Look for a missing predictor, or use cov_type="HC1".')
        found = Finding("problem", ratio, float(chi2_p_value(ratio * df, df)), text, advice)
        return self.judge(found, is_slight=ratio < 1.1, handled_by=("H", "cluster", "CR2", "DK"))

    def independence(self) -> Finding:
        """Durbin and Watson's test, whose rejection must outlast an allowance for sorting."""
        working = self.grouped.noisy()
        test = residuals.durbin_watson_of(working, "two-sided", None)
        correlation = 1 - test.statistic / 2
        p_value = test.p_value
        if p_value < self.alpha and (rest := beyond_sorting(working)):
            agreeing = np.array([max(rest.correlation * np.sign(correlation), 0)])
            remaining = Inference(agreeing, np.array([rest.se]), math.inf).p_value[0]
            p_value = max(p_value, float(remaining))
            if p_value >= self.alpha:
                cause = f"sorting by {listing(rest.keys)}" if rest.keys else "repetition of rows"
                text = f"Successive residuals are alike, but the {cause} accounts for that."
                advice = (
                    'If these are groups that the model lacks, add them or use cov_type="cluster".'
                )
                return Finding("ok", test.statistic, p_value, text, advice * rest.has_groups)
            correlation = rest.correlation if abs(rest.correlation) < 0.05 else correlation
        text = f"Successive residuals have a correlation near {correlation:.2f} (Durbin-Watson)."
        advice = (
            'If the rows are in time order, use .fit(cov_type="HAC", maxlags=); if they come in '
            'groups, cov_type="cluster". If their order means nothing, ignore this.'
        )
        found = Finding("problem", test.statistic, p_value, text, advice)
        return self.judge(
            found, is_slight=abs(correlation) < 0.05, handled_by=("HAC", "cluster", "CR2", "DK")
        )

    def normality(self) -> Finding:
        test = residuals.normality_of(self.working, None)
        skewness, kurtosis = residuals.shape(self.working)
        if abs(skewness) > abs(kurtosis) / 4:
            form = f"are skewed to the {'right' if skewness > 0 else 'left'}"
        else:
            form = f"have {'heavy' if kurtosis > 0 else 'light'} tails"
        text = f"The residuals {form}, which harms prediction intervals most."
        advice = "Try a transform of the response, or fm.bootstrap for the coefficients."
        found = Finding("problem", test.statistic, test.p_value, text, advice)
        return self.judge(found, is_slight=abs(skewness) < 0.25 and abs(kurtosis) < 0.5)

    def outliers(self) -> Finding:
        student = self.working.by_row["student_resid"] / self.excess
        table = most_extreme(self.working, student, self.alpha)
        text = (
            f"The model misses {some_rows(table.index)} by more than chance explains (Bonferroni)."
        )
        advice = "Look for errors in the data there; fm.outliers has the figures."
        worst = table["student_resid"].iloc[0]
        p_value = table["p_value"].iloc[0]
        return self.judge(Finding("problem", worst, p_value, text, advice), is_slight=False)

    def influence(self) -> Finding:
        by_row = self.working.by_row
        index = self.working.fit.sample.observations.index
        cooks = by_row["cooks_d"] / self.excess**2
        said = []
        worst = float(np.fmax.reduce(cooks))
        if len(strong := np.flatnonzero(cooks > _MAX_COOKS_D)):
            rows = some_rows(index[strong[np.argsort(-cooks[strong])]])
            said.append(f"The estimates lean on {rows} (Cook's distance).")
        if (alone := by_row["leverage"] == 1).any():
            said.append(f"The model has a coefficient just for {some_rows(index[alone])}.")
        if not said:
            return Finding("ok", worst)
        advice = "Fit again without such rows, and see whether the conclusions hold."
        return Finding("problem", worst, math.nan, " ".join(said), advice)

    def collinearity(self) -> Finding:
        fit = self.working.fit
        advice = "Drop or combine predictors, or use fm.ridge to predict."
        if aliased := fit.estimates.aliased:
            text = f"Some columns repeat others exactly: {listing(aliased)}."
            return Finding("problem", math.inf, math.nan, text, advice)
        # Powers and interactions overlap with their parts by construction, and harmlessly.
        variables = fit.blueprint.program.variables
        terms = fit.blueprint.formula.terms
        reads = {term.label: columns_read(variables[x] for x in term.key) for term in terms}
        uses = Counter(name for names in reads.values() for name in names)
        labels, columns = inflation(WorkingRegression.of(fit, "diagnose"))
        pairs = zip(labels, columns["se_factor"].tolist(), strict=True)
        factors = {x: value for x, value in pairs if all(uses[name] == 1 for name in reads[x])}
        if not factors:
            raise DataError("Every term shares a column with another, so VIFs would say little.")
        worst = max(factors.values()) ** 2
        if not (wide := [label for label, factor in factors.items() if factor > _MAX_SE_FACTOR]):
            return Finding("ok", worst)
        text = (
            f"Overlap with other predictors makes the intervals of {listing(wide)} up to "
            f"{math.sqrt(worst):.1f} times wider (VIF)."
        )
        return Finding("problem", worst, math.nan, text, advice)
