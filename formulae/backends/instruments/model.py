"""The model of `iv`, and its fit."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from formulae.analysis import coefficients
from formulae.analysis.goodness_of_fit import noise_line
from formulae.arguments import check_choice, check_share
from formulae.backends.instruments import diagnostics
from formulae.backends.instruments.stages import Stages
from formulae.backends.linear import ols
from formulae.core.centring import choose_centring, uncentred
from formulae.core.covariance import Covariance, CovType
from formulae.core.estimates import WaldTest
from formulae.design.inputs import in_memory
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.design.sample import Sample
from formulae.errors import FormulaError, warn
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.model import Model
from formulae.fits.saving.schema import Record
from formulae.formula.syntax import quote
from formulae.formula.terms import Part, sum_text
from formulae.messages import listing
from formulae.numerics.arrays import IntArray
from formulae.numerics.linear.centring import Centring
from formulae.report import Block, Notes, Report, Table, Text, anova_table

WEAK = 10  # the usual rule of thumb for a first-stage F


def iv(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "IVModel":
    """A linear model with instrumental variables, to be fitted by two-stage least squares.

    Parameters
    ----------
    formula : str
        ``"y ~ x | d ~ z"`` instruments d by z, and ``"y ~ x | firm + year | d ~ z"`` also absorbs
        two factors. The terms before the bar are their own instruments.
    data : pandas, polars or pyarrow frame, or dict of columns
    weights, freq_weights, missing, hierarchy, functions
        As for `ols`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.iv("mpg ~ qsec | wt ~ disp + drat", fm.datasets.load("mtcars")).fit()
    >>> fit.params.round(2).to_dict()
    {'Intercept': 19.92, 'wt': -5.08, 'qsec': 0.93}
    """
    sample = prepare(
        formula,
        in_memory(data),
        weights,
        missing,
        hierarchy,
        functions,
        freq_weights=freq_weights,
        takes_parts=IVModel.takes_parts,
    )
    return IVModel("iv", sample)


@dataclass(frozen=True, eq=False, repr=False)
class IVModel(Model):
    """A model with instruments, not fitted yet."""

    takes_frequencies = True
    takes_parts = ("instruments",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_numeric_response("two values coded as 0 and 1")
        formula = self.sample.blueprint.formula
        if not formula.instrumented:
            raise FormulaError(
                "`iv` needs instruments: write y ~ x | d ~ z to instrument d by z. Without any, "
                "use fm.ols."
            )
        pieces = self.sample.blueprint.layout.pieces
        for piece in (x for x in pieces if x.full and not x.numbers and not formula.intercept):
            if piece.term in formula.instrumented:
                problem = "Without an intercept, an instrumented factor would hold the constant."
                raise formula.error(piece.term.variables[0], problem, "Keep the intercept.")

    @property
    def instruments(self) -> Part:
        """The part of the formula that lists the excluded instruments."""
        return next(x for x in self.sample.blueprint.formula.parts if x.kind == "instruments")

    @property
    def endogenous(self) -> IntArray:
        """The instrumented columns of the design."""
        blueprint = self.sample.blueprint
        columns = blueprint.layout.columns
        return np.concatenate([columns[term.label] for term in blueprint.formula.instrumented])

    def stages(self, covariance: Covariance) -> tuple[Stages, Centring]:
        """The regressions, on columns with some centring."""
        seen = self.sample.observations
        layout = self.sample.blueprint.part_layout(self.instruments)
        own = np.concatenate(list(layout.columns.values()))
        excluded = layout.design(seen.values, seen.rows.n_rows).select(own)
        centring = choose_centring(seen.rows)
        rows = centring.columns(seen.rows)
        return Stages(self.sample, covariance, rows, self.endogenous, excluded), centring

    def fit(
        self, cov_type: CovType = "nonrobust", *, groups: Any = None, maxlags: int | None = None
    ) -> "IVFit":
        """Fit by two-stage least squares.

        Parameters
        ----------
        cov_type, groups, maxlags
            As for `ols`. The tests of the instruments use the same covariance.
        """
        covariance = Covariance(cov_type, groups, maxlags)
        sample = self.sample
        layout = sample.blueprint.layout
        stages, centring = self.stages(covariance)
        solution, working = stages.second
        classical = replace(
            stages.classical(solution, stages.rss),
            names=layout.names,
            terms=layout.columns,
            null_direction=solution.null_direction(working.total_weight, centring.coarseness),
        )
        scores = stages.scores(working, solution.root.rank)
        robust, remarks = covariance.robust(classical, sample, scores)
        estimates, cautions = covariance.supported(uncentred(robust, centring, sample.rows), sample)
        first = diagnostics.first_stage(stages)
        names = [layout.names[j] for j in self.endogenous]
        strength = diagnostics.conditional_f(stages) if first[1:] else [first[0].statistic]
        warnings = _weakness(dict(zip(names, strength, strict=True)))
        if not stages.rss:
            warnings.append("The fit is perfect, which leaves no noise to test against.")
        for warning in warnings:
            warn(warning)
        tests = *first, diagnostics.wu_hausman(stages), diagnostics.overidentification(stages)
        return IVFit(
            self,
            estimates,
            stages.rss,
            stages.df_resid(solution.root.rank),
            tuple(map(tuple, tests)),
            options=covariance.options,
            remarks=(*remarks, *cautions, *warnings),
        )


def _weakness(strength: dict[str, float]) -> list[str]:
    """The warning, if any, that the first-stage F of each instrumented column calls for."""
    weak = {name: f for name, f in strength.items() if not f >= WEAK}
    if not weak:
        return []
    if any(map(math.isnan, weak.values())):
        return [
            "The instruments may be weak: this covariance cannot test them all at once, as when "
            "they outnumber the clusters. Use fewer instruments."
        ]
    which = listing(f"{f:.3g} for `{name}`" for name, f in weak.items())
    is_single = len(strength) == 1
    advice = 'Use conf_int(method="anderson-rubin").' if is_single else "Instrument fewer columns."
    return [
        f"The instruments are weak: the {'' if is_single else 'conditional '}first-stage F is "
        f"{which}, below {WEAK}. The estimates may be biased, and their tests mislead. {advice}"
    ]


@dataclass(frozen=True, eq=False, repr=False)
class IVFit(LinearPredictorFit):
    """A fit by two-stage least squares.

    Its predictions and residuals are those of the structural equation, which has the instrumented
    columns themselves. `tests` hold the fields of a `WaldTest` for each of `instrument_tests`.
    """

    model: IVModel
    rss: float
    df_resid: int = field()
    tests: tuple[tuple[Any, ...], ...]

    public = ("rss", "sigma", "first_stages", "instrument_tests")
    lacks = dict.fromkeys(("fvalue", "f_pvalue"), "For a joint test, use f_test() or fm.anova.")
    saved_settings = Record(None)
    saved = Record(None, "rss", "tss", "df_resid", "tests")

    @property
    def sigma(self) -> float:
        """The standard error of the structural residuals."""
        return math.sqrt(self.rss / self.df_resid)

    @property
    def _instrumented(self) -> list[str]:
        return [self.blueprint.layout.names[j] for j in self.model.endogenous]

    @cached_property
    def first_stages(self) -> dict[str, Any]:
        """The `ols` fit of each instrumented column on the instruments, under its name.

        They have this fit's rows, weights, absorbed factors and covariance.
        """
        seen = self.sample.observations
        formula = self.blueprint.formula
        terms = (*self.model.instruments.formula.terms, *formula.exogenous)
        sections = sum_text(terms, intercept=formula.intercept), *formula.written("absorbed")
        columns = seen.rows.design.select(self.model.endogenous).dense().T
        fits = {}
        for name, column in zip(self._instrumented, columns, strict=True):
            frame = seen.frame
            response = name
            if name not in self.blueprint.variables:  # a dummy or a product is no expression
                values = np.full(len(frame), np.nan)
                values[seen.positions] = column
                frame = frame.with_vector(name, values, name)
                response = quote(name)
            text = f"{response} ~ {' | '.join(sections)}"
            recipe = replace(self.sample.recipe, formula=text, hierarchy="off")
            fits[name] = ols(text, Sample.learn(recipe, frame, seen.kept)).fit(**self.options)
        return fits

    def instrument_tests(self) -> Report:
        """Tests of the instruments, which are robust if the fit's covariance is.

        Returns
        -------
        Report
            Its `frame` has `statistic`, `df`, `df_resid` and `p_value`. The rows are the F of the
            excluded instruments in each first stage; Wu and Hausman's F, which tests that least
            squares is consistent too; and Sargan's chi-squared, or if robust Hansen's J, which
            tests that the instruments agree, and is NaN if none is spare.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.iv("mpg ~ qsec | wt ~ disp + drat", fm.datasets.load("mtcars")).fit()
        >>> fit.instrument_tests().frame["statistic"].round(2).to_dict()
        {'First stage (wt)': 73.3, 'Wu-Hausman': 0.03, 'Sargan': 2.17}
        """
        return Report([self._test_table(), Notes(self.caveats)], self._test_frame)

    def _test_frame(self) -> pd.DataFrame:
        return pd.DataFrame(*self._test_columns())

    def _test_columns(self) -> tuple[dict[str, Any], list[str]]:
        labels = [f"First stage ({name})" for name in self._instrumented]
        labels += ["Wu-Hausman", "Hansen J" if self.covariance.is_robust else "Sargan"]
        statistic, df, df_resid = np.array(self.tests, float).T
        statistic[-1] *= df[-1]
        df_resid[-1] = np.nan
        p_value = [WaldTest(*test).p_value for test in self.tests]
        return {"statistic": statistic, "df": df, "df_resid": df_resid, "p_value": p_value}, labels

    def _test_table(self) -> Table:
        columns, labels = self._test_columns()
        headings = {"df": "Df", "df_resid": "Res.Df", "statistic": "Statistic"}
        headings["p_value"] = "Pr(>Stat)"
        shown = {heading: columns[name] for name, heading in headings.items()}
        return anova_table(labels, shown, title="Tests of the instruments:")

    def conf_int(
        self, alpha: float = 0.05, method: Literal["wald", "anderson-rubin"] = "wald"
    ) -> pd.DataFrame:
        """Confidence intervals for the coefficients.

        Parameters
        ----------
        alpha : float
            The significance level: the intervals have a confidence of `1 - alpha`.
        method : {"wald", "anderson-rubin"}
            Wald's intervals agree with the summary. Anderson and Rubin's stays valid under weak
            instruments, and may be infinite. It is for a single instrumented column, and the other
            coefficients get NaN.

        Returns
        -------
        DataFrame
            The `lower` and `upper` limits.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.iv("mpg ~ qsec | wt ~ disp + drat", fm.datasets.load("mtcars")).fit()
        >>> fit.conf_int(method="anderson-rubin").loc["wt"].round(2).tolist()
        [-6.24, -3.95]
        """
        check_choice("method", method, ("wald", "anderson-rubin"))
        check_share("alpha", alpha)
        limits = coefficients.conf_int(self, alpha)
        if method == "wald":
            return limits
        name, *others = self._instrumented
        if others:
            raise ValueError(
                'An Anderson-Rubin interval is for one instrumented column. Use method="wald".'
            )
        found = diagnostics.anderson_rubin(self.model.stages(self.covariance)[0], alpha)
        limits[:] = np.nan
        if found:
            limits.iloc[self.model.endogenous[0]] = found[0][0], found[-1][1]
        else:
            warn(
                f"The Anderson-Rubin test rejects every value for `{name}`: the instruments "
                "contradict each other. See instrument_tests()."
            )
        if len(found) > 1:
            stretches = listing(f"from {low:.4g} to {high:.4g}" for low, high in found)
            warn(f"The Anderson-Rubin set for `{name}` runs {stretches}. The interval spans it.")
        return limits

    def figures(self) -> dict[str, Any]:
        names = ("rsquared", "rsquared_adj", "sigma", "rmse", "rss")
        return {name: getattr(self, name) for name in names} | super().figures()

    def summary_blocks(self) -> list[Block]:
        lines = [
            noise_line(self.sigma, self.df_resid),
            f"R-squared:  {self.rsquared:.4g},\tAdjusted R-squared:  {self.rsquared_adj:.4g}",
        ]
        return [coefficients.table(self.estimates), self._test_table(), Text(lines)]
