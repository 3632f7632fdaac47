"""The table of what is simulated: a model, a response, the measures, and the sizes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from numpy.random import Generator

from benchmarks.calibration import measures as m
from benchmarks.calibration import responses as r
from benchmarks.calibration.designs import Data, Design, groups, panel, rows, series, shocks


class Case(NamedTuple):
    """The arguments of `fm.fit`, and what to simulate. Slow fits get a `share` of replicates."""

    name: str
    formula: str
    options: dict[str, Any]
    response: Callable[[Generator, Data], Data]
    measures: Sequence[m.Measure]
    designs: Sequence[Design]
    share: float = 1

    @property
    def backend(self) -> str:
        """The first word of the name."""
        return self.name.split()[0]


Y = "y ~ x + z + f"
TIMES = "Surv(y, event) ~ x + z + f"
IV = "y ~ z + f | x ~ u + v"
MIXED = "y ~ x + z + f + (1 | g)"
TWO_WAY = "y ~ x + z | g + t"

TERMS = (m.COEFFICIENT, m.ANOVA, m.WALD)
MEANS = (*TERMS, m.MEAN)
ALL = (*MEANS, m.PREDICTION)
CURVE = (m.MEAN, m.PREDICTION)

SMALL = [rows(30)]
ROWS = [rows(30), rows(300)]
CLASSES = [rows(50), rows(300)]
FEW = [groups(10)]
GROUPS = [groups(10), groups(60)]
PANEL = [panel(10, 6)]
FEW_TREATED = [groups(40, treated=3)]

BINOMIAL = {"family": "binomial"}
POISSON = {"family": "poisson"}
CLUSTER = {"cov_type": "cluster", "groups": "g"}
CR2 = {"cov_type": "CR2", "groups": "g"}
GEE = {"groups": "g", "corr": "exchangeable"}
REDUCED = {"cov_type": "bias_reduced"}

WEAK = partial(r.instrumented, strength=0.08)
EXOGENOUS = partial(r.instrumented, bias=0)
RARE = partial(r.ordered, thresholds=r.RARE_THRESHOLDS)

# fmt: off
SECTIONS = {
    "Numeric responses": [
        Case("ols", Y, {}, r.normal, ALL, ROWS),
        Case("wls", Y, {"weights": "1 / v"}, r.unequal, ALL, SMALL),
        Case("wls sd", Y, {"sd": "sqrt(v)"}, r.unequal, ALL, SMALL),
        Case("bayes_ols", Y, {}, r.normal, (m.WALD, *CURVE), ROWS),
        Case("nls", "y ~ a * exp(x * u) + z * v", {"start": {"a": 1, "x": 1, "z": 1}},
             r.exponential, (m.COEFFICIENT, m.WALD, *CURVE), ROWS, 0.5),
        Case("rlm", Y, {}, r.heavy, MEANS, ROWS),
        Case("rlm mm", Y, {"method": "mm"}, r.heavy, MEANS, SMALL, 0.5),
        Case("quantreg", Y, {}, r.normal, MEANS, ROWS),
        Case("quantreg q=0.9", Y, {"q": 0.9}, r.upper_decile, MEANS, [rows(100), rows(1000)]),
        Case("quantreg q=0.9, resampled", Y, {"q": 0.9}, r.normal, [m.BOOTSTRAP], [rows(100)], 0.2),
        Case("iv", IV, {}, r.instrumented, (*MEANS, m.SARGAN), ROWS),
        Case("iv exogenous", IV, {}, EXOGENOUS, [m.WU_HAUSMAN], ROWS),
        Case("iv weak", IV, {}, WEAK, (*TERMS, m.SARGAN, m.ANDERSON_RUBIN), [rows(300)]),
    ],
    "Classes, counts and other responses": [
        Case("logit", Y, {}, r.binary, MEANS, CLASSES),
        Case("logit firth", Y, {"firth": True}, r.binary, MEANS, [rows(50)], 0.5),
        Case("logit profiled", Y, {}, r.binary, [m.PROFILE], [rows(50)], 0.4),
        Case("probit", Y, {}, r.probit, MEANS, CLASSES),
        Case("mnlogit", "C(y) ~ x + z + f", {}, r.classes, TERMS, CLASSES),
        Case("ordinal", Y, {}, r.ordered, (*TERMS, m.ODDS), CLASSES),
        Case("ordinal rare classes", Y, {}, RARE, [m.ODDS], [rows(100)]),
        Case("poisson", Y, {}, r.counts, MEANS, ROWS),
        Case("negativebinomial", Y, {}, r.overdispersed, MEANS, ROWS, 0.5),
        Case("glm quasipoisson", Y, {"family": "quasipoisson"}, r.overdispersed, MEANS, SMALL),
        Case("zeroinflated", Y, {"zero": "~ 1"}, r.inflated, MEANS, CLASSES, 0.5),
        Case("hurdle", Y, {"zero": "~ x"}, r.inflated, TERMS, CLASSES, 0.5),
        Case("glm gamma", Y, {"family": "gamma", "link": "log"}, r.amounts, MEANS, ROWS),
        Case("betareg", Y, {}, r.shares, MEANS, ROWS, 0.5),
        Case("glm quasibinomial", Y, {"family": "quasibinomial"}, r.shares, MEANS, SMALL),
        Case("tobit", Y, {}, r.censored, MEANS, ROWS),
    ],
    "Times to an event, and matched sets": [
        Case("survreg", TIMES, {}, r.lifetimes, MEANS, ROWS),
        Case("coxph", TIMES, {}, r.hazards, (*TERMS, m.HAZARDS), ROWS),
        Case("kaplan_meier", "Surv(y, event) ~ f", {}, r.equal_hazards,
             (m.LOG_RANK, m.SURVIVAL, m.RESTRICTED_MEAN), ROWS),
        Case("conditional_logit", "y ~ x + z + strata(g)", {}, r.binary, TERMS,
             [panel(15, 4), panel(100, 4)], 0.5),
    ],
    "Curves": [
        Case("gam", "y ~ s(x) + s(z) + f", {}, r.wave, (m.SMOOTH, *CURVE), CLASSES, 0.5),
        Case("gam binomial", "y ~ s(x) + s(z)", BINOMIAL, r.binary_wave, (m.SMOOTH, m.MEAN),
             [rows(100), rows(500)], 0.5),
        Case("loess", "y ~ x", {}, r.wave, CURVE, CLASSES, 0.25),
        Case("kernel_smooth", "y ~ x", {}, r.wave, CURVE, CLASSES, 0.25),
        Case("kernel_ridge", "y ~ x", {}, r.wave, CURVE, [rows(50), rows(150)], 0.25),
    ],
    "Groups and series": [
        Case("mixedlm", MIXED, {}, r.conditional, ALL, GROUPS),
        Case("mixedlm kenward-roger", MIXED, {"ddf": "kenward-roger"}, r.conditional, ALL, FEW),
        Case("mixedlm no variance", "y ~ x + z + (1 | g)", {}, r.independent, [m.VARIANCE], GROUPS,
             0.5),
        Case("mixedglm binomial", MIXED, BINOMIAL, r.binary, MEANS, GROUPS, 0.5),
        Case("mixedglm poisson", MIXED, POISSON, r.counts, MEANS, GROUPS, 0.5),
        Case("gee", Y, GEE, r.normal, ALL, [*FEW, groups(20), groups(60)], 0.5),
        Case("gee bias_reduced", Y, GEE | REDUCED, r.normal, TERMS, FEW),
        Case("gee naive", Y, GEE | {"cov_type": "naive"}, r.normal, TERMS, FEW, 0.5),
        Case("gee binomial", Y, GEE | BINOMIAL, r.marginal_binary, TERMS, GROUPS, 0.5),
        Case("gee binomial bias_reduced", Y, GEE | BINOMIAL | REDUCED, r.marginal_binary, TERMS,
             FEW, 0.5),
        Case("gee poisson bias_reduced", Y, GEE | POISSON | REDUCED, r.counts, TERMS, FEW, 0.5),
        Case("gls", Y, {}, r.normal, ALL, [series(30), series(300)]),
        Case("ols absorbed", TWO_WAY, {}, r.independent, TERMS, [panel(10, 4), panel(60, 4)], 0.5),
        Case("poisson absorbed", TWO_WAY, {}, r.counts, TERMS, [panel(10, 4), panel(60, 4)], 0.5),
        Case("logit absorbed", TWO_WAY, {}, r.binary, TERMS, [panel(100, 4)], 0.25),
    ],
    "Robust covariances": [
        Case("ols HC0", Y, {"cov_type": "HC0"}, r.unequal, TERMS, SMALL),
        Case("ols HC1", Y, {"cov_type": "HC1"}, r.unequal, TERMS, ROWS),
        Case("ols HC2", Y, {"cov_type": "HC2"}, r.unequal, TERMS, SMALL),
        Case("ols HC3", Y, {"cov_type": "HC3"}, r.unequal, TERMS, ROWS),
        Case("poisson HC0", Y, {"cov_type": "HC0"}, r.overdispersed, TERMS, ROWS),
        Case("poisson HC3", Y, {"cov_type": "HC3"}, r.overdispersed, TERMS, SMALL),
        Case("ols cluster", Y, CLUSTER, r.normal, TERMS, [groups(6), *GROUPS, *FEW_TREATED]),
        Case("ols CR2", Y, CR2, r.normal, TERMS, [groups(6), *FEW, *FEW_TREATED]),
        Case("ols absorbed cluster", TWO_WAY, CLUSTER, r.normal, TERMS,
             [*PANEL, panel(40, 6, treated=3)], 0.5),
        Case("ols absorbed CR2", TWO_WAY, CR2, r.normal, TERMS, [panel(40, 6, treated=3)], 0.5),
        Case("poisson absorbed cluster", TWO_WAY, CLUSTER, r.overdispersed, TERMS, PANEL, 0.5),
        Case("logit cluster", Y, CLUSTER, r.marginal_binary, TERMS, GROUPS),
        Case("coxph cluster", TIMES, CLUSTER, r.marginal_hazards, TERMS, GROUPS, 0.5),
        Case("ols HAC", Y, {"cov_type": "HAC"}, r.normal, TERMS, [series(30), series(300)]),
        Case("ols DK", "y ~ x + z", {"cov_type": "DK", "groups": "t"}, r.normal, TERMS,
             [shocks(10, 10), shocks(10, 100)]),
    ],
}
# fmt: on
