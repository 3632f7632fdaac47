"""A fit by two-stage least squares, with or without absorbed factors."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from formulae.analysis import coefficients
from formulae.analysis.goodness_of_fit import noise_line
from formulae.arguments import check_choice, check_share
from formulae.backends.absorbed.fit import ABSORBED_KEYS, AbsorbedFit
from formulae.backends.absorbed.joint import Partialled
from formulae.backends.instruments.anderson_rubin import AndersonRubin
from formulae.backends.instruments.stages import Stages, endogenous_columns, instruments_of
from formulae.backends.linear import ols
from formulae.core.estimates import WaldTest
from formulae.design.sample import Sample
from formulae.errors import warn
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.saving.schema import Record
from formulae.formula.syntax import quote
from formulae.formula.terms import sum_text
from formulae.messages import listing
from formulae.report import Block, Notes, Report, Table, Text, anova_table

_SHARES = {"rsquared": "R-squared", "rsquared_adj": "adjusted", "rsquared_within": "within"}


@dataclass(frozen=True, eq=False, repr=False)
class IVFit(LinearPredictorFit):
    """A fit by two-stage least squares.

    Its predictions and residuals are those of the structural equation, which has the instrumented
    columns themselves. `tests` hold the fields of a `WaldTest` for each of `instrument_tests`.
    """

    rss: float
    tests: tuple[tuple[Any, ...], ...]

    public: ClassVar[tuple[str, ...]] = ("rss", "sigma", "first_stages", "instrument_tests")
    lacks = dict.fromkeys(("fvalue", "f_pvalue"), "For a joint test, use f_test() or fm.anova.")
    saved_settings = Record(None)
    saved = Record(None, "rss", "tss", "tests")

    @property
    def sigma(self) -> float:
        """The standard error of the structural residuals."""
        return math.sqrt(self.rss / self.df_resid)

    @property
    def _instrumented(self) -> list[str]:
        return [self.blueprint.layout.names[j] for j in endogenous_columns(self.blueprint)]

    @cached_property
    def first_stages(self) -> dict[str, Any]:
        """The `ols` fit of each instrumented column on the instruments, under its name.

        They have this fit's rows, weights, absorbed factors and covariance.
        """
        seen = self.sample.observations
        formula = self.blueprint.formula
        terms = (*instruments_of(self.blueprint).formula.terms, *formula.exogenous)
        sections = sum_text(terms, intercept=formula.has_constant), *formula.written("absorbed")
        columns = seen.rows.design.select(endogenous_columns(self.blueprint)).dense().T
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
        frame = pd.DataFrame(*self._test_columns())
        return Report([self._test_table(), Notes(self.caveats)], frame.copy)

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

    def conf_int(  # type: ignore[override]
        self, alpha: float = 0.05, method: Literal["wald", "anderson-rubin"] = "wald"
    ) -> pd.DataFrame:
        """Confidence intervals for the coefficients.

        Parameters
        ----------
        alpha : float
            The significance level: the intervals have a confidence of `1 - alpha`.
        method : {"wald", "anderson-rubin"}
            Wald's intervals agree with the summary. Anderson and Rubin's stays valid under weak
            instruments, and may be infinite. Those of several instrumented columns hold
            jointly, and the other coefficients get NaN.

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
        sets = AndersonRubin(Stages.of(self.sample, self.covariance), alpha).by_column()
        limits[:] = np.nan
        if not sets[0]:
            warn(
                "The Anderson-Rubin test rejects every value for "
                f"{listing(f'`{x}`' for x in self._instrumented)}: the instruments contradict each "
                "other. See instrument_tests()."
            )
            return limits
        for name, found in zip(self._instrumented, sets, strict=True):
            limits.loc[name] = found[0][0], found[-1][1]
            if len(found) > 1:
                runs = listing(f"from {low:.4g} to {high:.4g}" for low, high in found)
                warn(f"The Anderson-Rubin set for `{name}` runs {runs}. The interval spans it.")
        return limits

    def figures(self) -> dict[str, Any]:
        names = ("rsquared", "rsquared_adj", "sigma", "rmse", "rss")
        return {name: getattr(self, name) for name in names} | super().figures()

    def summary_blocks(self) -> list[Block]:
        shares = (
            f"{_SHARES[x]}:  {value:.4g}" for x, value in self.figures().items() if x in _SHARES
        )
        lines = [noise_line(self.sigma, self.df_resid), ",\t".join(shares)]
        return [coefficients.table(self.estimates), self._test_table(), Text(lines)]


@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedIVFit(IVFit, AbsorbedFit):
    """The same with absorbed factors, which alone leave a sum of squares of `tss_within`."""

    tss_within: float

    public = ("rsquared_within",)
    lacks = IVFit.lacks | AbsorbedFit.lacks
    saved = Record(None, "rss", "tss", "tests", "tss_within", **ABSORBED_KEYS)

    @property
    def dispersion(self) -> float:
        """The variance of the noise, which the effects' errors need."""
        return self.sigma**2

    @property
    def rsquared_within(self) -> float:
        """The share that the terms explain of the variation that the absorbed factors leave."""
        return 1 - self.rss / (self.tss_within or math.nan)

    def partialled(self) -> Partialled:
        """The second stage, with the factors partialled out."""
        stages = Stages.of(self.sample, self.covariance)
        solution, working = stages.second
        scores = stages.scores(working, self.rank)
        return Partialled(super().partialled().within, scores, solution.root.inverse)

    def figures(self) -> dict[str, Any]:
        return super().figures() | {"rsquared_within": self.rsquared_within}

    def summary_blocks(self) -> list[Block]:
        return [self.absorbed_text(), *super().summary_blocks()]
