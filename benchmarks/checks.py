"""Checks of a fit that is already made, on 32 rows, on a million, and with a wide factor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from statsmodels.stats import diagnostic, stattools

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer
from benchmarks.least_squares import simulate

DRAWS = 199

_latest: dict[str, object] = {}


@dataclass(frozen=True)
class Size:
    """A model of some numeric columns and one factor. `is_large` makes its peers run once."""

    name: str
    rows: int
    numeric: int
    levels: int
    is_large: bool = True

    @property
    def formula(self) -> str:
        """The model's formula."""
        return f"y ~ {' + '.join(f'x{j}' for j in range(self.numeric))} + g0"

    def data(self, rng: np.random.Generator, rows: int) -> pd.DataFrame:
        """The columns, and a count that depends on one of them."""
        frame = simulate(rng, rows, numeric=self.numeric, levels=[self.levels])
        return frame.assign(count=rng.poisson(np.exp(1 + frame["x0"] / 4)))

    def case(self, name: str, ours: Callable[..., Answer], peers: Sequence[Peer | RPeer]) -> Case:
        """A case whose fit, like the peers', is made before the clock starts."""

        def run(frame: pd.DataFrame) -> Answer:
            if _latest.get("frame") is not frame:  # in the warm-up
                _latest.update(frame=frame, fit=fm.ols(self.formula, frame).fit())
            return ours(_latest["fit"])

        peers = [replace(peer, slow=self.is_large) for peer in peers]
        return Case(f"{name}_{self.name}", self.data, self.rows, run, peers, target=2)

    def statsmodels(self, run: Callable[..., Answer], name: str = "statsmodels") -> Peer:
        """A call on statsmodels' fit."""
        return Peer(name, run, lambda frame: smf.ols(self.formula, frame).fit())

    def r(self, package: str, code: str, tolerance: float = 1e-6) -> RPeer:
        """A call on R's fit, with the package loaded."""
        setup = f"suppressMessages(library({package})); fit <- lm({self.formula}, data)"
        return RPeer(f"R {package}", code, setup, tolerance=tolerance)


def figures(test: object) -> Answer:
    """What one of our tests found."""
    return {"statistic": test.statistic, "p": test.p_value}


def r_test(call: str) -> str:
    """What one of R's tests found."""
    return f"with({call}, list(statistic = unname(statistic), p = unname(p.value)))"


def residual_cases(size: Size) -> list[Case]:
    """The tests of residuals."""

    def sm_breusch_pagan(fit: object) -> Answer:
        return {"statistic": diagnostic.het_breuschpagan(fit.resid, fit.model.exog)[0]}

    def sm_reset(fit: object) -> Answer:
        return {"statistic": diagnostic.linear_reset(fit, 3, use_f=True).fvalue}

    if size.is_large:
        normal = size.statsmodels(lambda fit: {"statistic": stattools.jarque_bera(fit.resid)[0]})
    else:
        normal = size.r("stats", r_test("shapiro.test(resid(fit))"), tolerance=1e-5)
    return [
        size.case(
            "breusch_pagan",
            lambda fit: figures(fm.breusch_pagan(fit)),
            [size.statsmodels(sm_breusch_pagan), size.r("lmtest", r_test("bptest(fit)"))],
        ),
        size.case(
            "reset",
            lambda fit: figures(fm.reset(fit)),
            [size.statsmodels(sm_reset), size.r("lmtest", r_test("resettest(fit)"))],
        ),
        # statsmodels has the statistic alone, with no p-value.
        size.case(
            "durbin_watson",
            lambda fit: figures(fm.durbin_watson(fit)),
            [size.r("lmtest", r_test("dwtest(fit)"), tolerance=1e-4)],
        ),
        size.case("normality", lambda fit: figures(fm.normality(fit)), [normal]),
        size.case(
            "outliers",
            lambda fit: {"worst": fm.outliers(fit).frame["student_resid"].iloc[0]},
            [size.r("car", "list(worst = outlierTest(fit)$rstudent[[1]])")],
        ),
        size.case(
            "diagnose",
            lambda fit: {"statistic": fm.diagnose(fit).frame.loc["linearity", "statistic"]},
            [size.r("car", ALL_CHECKS)],
        ),
    ]


ALL_CHECKS = """
    lmtest::bptest(fit); lmtest::dwtest(fit); outlierTest(fit); cooks.distance(fit); vif(fit)
    shapiro.test(head(resid(fit), 5000))
    list(statistic = unname(lmtest::resettest(fit)$statistic))
"""


def coefficient_cases(size: Size) -> list[Case]:
    """What follows from the coefficients and their covariance."""
    own_slopes = """list(own = unname(unlist(lapply(labels(terms(fit)), function(term)
        coef(lm(reformulate(term, "y"), data))[-1]))))"""
    tukey = """found <- summary(pairs(emmeans(fit, "g0")))
        list(estimate = found$estimate, p = pmax(found$p.value, 1e-3))"""

    def pairs(fit: object) -> Answer:
        found = fm.emmeans(fit, "g0").pairs().frame
        # R's ptukey has about eight decimals, so small p-values are not compared.
        return {"estimate": found["estimate"], "p": np.maximum(found["p_value"], 1e-3)}

    def car(hypotheses: str) -> RPeer:
        return size.r("car", f"list(p = linearHypothesis(fit, {hypotheses})$`Pr(>F)`[2])")

    return [
        size.case(
            "vif",
            lambda fit: {"vif": fm.vif(fit).frame["vif"]},
            [size.r("car", "list(vif = unname(vif(fit)[, 1]))")],
        ),
        size.case(
            "correlations",
            lambda fit: {"own": fm.correlations(fit).frame["own_slope"]},
            [size.r("stats", own_slopes)],
        ),
        size.case(
            "t_test",
            lambda fit: {"p": fit.t_test("x0 = x1").frame["p_value"].iloc[0]},
            [size.statsmodels(lambda fit: {"p": fit.t_test("x0 = x1").pvalue}), car('"x0 = x1"')],
        ),
        size.case(
            "f_test",
            lambda fit: {"p": fit.f_test("x0 = 0, x1 = 0").p_value},
            [
                size.statsmodels(lambda fit: {"p": fit.f_test("x0 = 0, x1 = 0").pvalue}),
                car('c("x0 = 0", "x1 = 0")'),
            ],
        ),
        size.case("emmeans", pairs, [size.r("emmeans", tukey, tolerance=1e-3)]),
    ]


def bootstrap_cases(size: Size) -> list[Case]:
    """Percentile intervals from boot's quickest fitters; ours also finds the BCa intervals."""

    def peer(fitter: str) -> RPeer:
        code = f"""x <- model.matrix(fit)
            found <- boot(data, function(d, i) {fitter}$coefficients, {DRAWS},
                          parallel = if (nrow(data) > 1000) "multicore" else "no", ncpus = cores)
            list(estimate = unname(found$t0))"""
        return size.r("boot", code)

    def linear(fit: object) -> Answer:
        return {"estimate": fm.bootstrap(fit, DRAWS, alpha=0.2).frame["estimate"]}

    def counts(frame: pd.DataFrame) -> Answer:
        return linear(fm.poisson(size.formula.replace("y ~", "count ~"), frame).fit())

    glm = replace(peer("glm.fit(x[i, ], d$count[i], family = poisson())"), slow=size.is_large)
    return [
        size.case("bootstrap", linear, [peer(".lm.fit(x[i, ], d$y[i])")]),
        Case(f"bootstrap_poisson_{size.name}", size.data, size.rows, counts, [glm], target=2),
    ]


SMALL = Size("small", 32, numeric=2, levels=3, is_large=False)
LARGE = Size("large", 1_000_000, numeric=10, levels=10)
WIDE = Size("wide", 20_000, numeric=3, levels=200)  # the peers' dense designs allow no more

CASES = [
    *(case for size in (SMALL, LARGE) for case in residual_cases(size) + coefficient_cases(size)),
    residual_cases(WIDE)[-1],  # diagnose, which runs all the others
    coefficient_cases(WIDE)[-1],  # all pairs of 200 means
    *(case for size in (SMALL, replace(LARGE, rows=100_000)) for case in bootstrap_cases(size)),
]
