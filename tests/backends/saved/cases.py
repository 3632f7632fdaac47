"""One fit of each kind that can be saved. Run this file to write those whose files are missing."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import formulae as fm

FOLDER = Path(__file__).parent / "version-2"
CARS = fm.datasets.load("mtcars").assign(
    secret="hush",
    day=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.gear, unit="D"),
    count=lambda d: d.carb**2,
)
CARS.loc["Valiant", "qsec"] = np.nan
FUNCTIONS = {"halve": lambda x: x / 2}
TRANSFORMS = "poly(wt, 2) + bs(hp, df=4) + ns(drat, df=2) + cr(qsec, df=2) + cc(disp, df=2)"
MORE = "scale(wt) + center(hp) + standardize(drat) + cut(qsec, 2) + rbf(disp, centers=2)"

CASES = {
    "ols": lambda: fm.ols("mpg ~ wt:C(cyl, Sum) + C(day) + I(2 * wt)", CARS).fit(),
    "dot": lambda: fm.ols("mpg ~ hp:qsec + . - am", CARS[["mpg", "wt", "qsec", "am", "hp"]]).fit(),
    "bases": lambda: fm.ols(f"log(mpg) ~ {TRANSFORMS}", CARS).fit("HC1"),
    "transforms": lambda: fm.ols(
        f"mpg ~ {MORE} + I(carb - carb.mean()) + halve(gear)", CARS, functions=FUNCTIONS
    ).fit("cluster", groups=CARS.carb),
    "centred": lambda: fm.ols(
        "I(mpg + 1e6) ~ I(wt + 1e6) * I(hp + 1e6)", CARS, freq_weights="carb"
    ).fit("HC1"),
    "wls": lambda: fm.wls("mpg ~ wt + offset(drat)", CARS, weights="1 / hp").fit(),
    "known_noise": lambda: fm.wls("mpg ~ wt", CARS, sd="drat").fit(),
    "step": lambda: fm.step(fm.ols("mpg ~ wt + hp + drat + qsec", CARS).fit()),
    "bayes_ols": lambda: fm.bayes_ols("mpg ~ wt", CARS, prior_sd={"wt": 2}).fit(),
    "nls": lambda: fm.nls(
        "mpg ~ a[C(am)] * exp(b * wt)", CARS, start={"a": 40, "b": 0}, bounds={"b": (None, 1)}
    ).fit(),
    "logit": lambda: fm.logit("I(vs == 1) ~ wt + offset(am)", CARS).fit("HC0"),
    "separated": lambda: fm.logit("am ~ qsec + I(gear == 5)", CARS).fit(),
    "firth": lambda: fm.glm("cbind(gear, carb) ~ wt", CARS, family="binomial", firth=True).fit(),
    "gamma": lambda: fm.glm("mpg ~ wt", CARS, family="gamma", link="log").fit(),
    "negativebinomial": lambda: fm.negativebinomial("count ~ wt", CARS).fit(),
    "mnlogit": lambda: fm.mnlogit("C(gear) ~ wt", CARS).fit(),
    "lasso": lambda: fm.lasso("mpg ~ wt * hp + C(cyl)", CARS).fit(),
    "ridge": lambda: fm.ridge("am ~ wt + hp", CARS, family="binomial", penalty=0.1).fit(),
    "elastic_net": lambda: fm.elastic_net(
        "carb ~ wt + hp", CARS, family="poisson", penalty=0.1
    ).fit(),
    "gam": lambda: fm.gam("mpg ~ s(wt, k=4, by=C(am)) + te(hp, qsec, k=3)", CARS).fit(),
    "gam_poisson": lambda: fm.gam("carb ~ s(wt, k=4)", CARS, family="poisson").fit(),
    "absorbed": lambda: fm.ols("mpg ~ wt | cyl[hp] + am", CARS).fit("HC1"),
    "absorbed_poisson": lambda: fm.poisson("carb ~ wt + offset(am) | cyl", CARS).fit(),
    "absorbed_negativebinomial": lambda: fm.negativebinomial("count ~ wt | am", CARS).fit(),
    "iv": lambda: fm.iv("mpg ~ am | wt ~ disp + hp", CARS).fit("CR2", groups="hp"),
    "absorbed_iv": lambda: fm.iv("mpg ~ 1 | cyl | wt ~ disp", CARS).fit(),
    "mixedlm": lambda: fm.mixedlm("mpg ~ wt + (1 | cyl)", CARS).fit(ddf="kenward-roger"),
    "crossed": lambda: fm.mixedlm("mpg ~ wt + (1 | cyl) + (1 | carb)", CARS).fit(),
    "mixedglm": lambda: fm.mixedglm("count ~ wt + (1 | gear)", CARS, family="poisson").fit(),
    "gee": lambda: fm.gee("mpg ~ wt", CARS, groups="hp", corr="exchangeable").fit(),
    "gls": lambda: fm.gls("mpg ~ wt", CARS, ar=1).fit(),
    "coxph": lambda: fm.coxph("Surv(mpg, am) ~ wt + strata(vs)", CARS).fit(),
    "kaplan_meier": lambda: fm.kaplan_meier("Surv(mpg, am) ~ vs", CARS).fit(),
    "conditional_logit": lambda: fm.conditional_logit("am ~ hp + strata(cyl)", CARS).fit(),
    "survreg": lambda: fm.survreg("Surv(mpg, am) ~ wt + strata(vs)", CARS).fit(),
    "tobit": lambda: fm.tobit("mpg ~ wt", CARS, left=15).fit(),
    "ordinal": lambda: fm.ordinal("gear ~ wt", CARS).fit(),
    "zeroinflated": lambda: fm.zeroinflated("I(count * vs) ~ wt", CARS, zero="~ hp").fit(),
    "hurdle": lambda: fm.hurdle("I(count - 1) ~ wt", CARS, family="negativebinomial").fit(),
    "betareg": lambda: fm.betareg("I(mpg / 40) ~ wt", CARS, precision="~ am").fit(),
    "tweedie": lambda: fm.glm("I(count - 1) ~ wt", CARS, family="tweedie", var_power=1.5).fit(),
    "quantreg": lambda: fm.quantreg("mpg ~ wt", CARS, q=0.4).fit(),
    "rlm": lambda: fm.rlm("mpg ~ wt", CARS, method="mm").fit(),
    "lda": lambda: fm.lda("C(gear) ~ wt + hp", CARS).fit(),
    "qda": lambda: fm.qda("C(am) ~ wt + hp", CARS).fit(),
    "naive_bayes": lambda: fm.naive_bayes("C(am) ~ wt + C(cyl)", CARS).fit(),
    "pca": lambda: fm.pca("~ wt + hp + drat", CARS).fit(),
    "pcr": lambda: fm.pcr("mpg ~ wt + hp + drat", CARS, components=2).fit(),
    "pls": lambda: fm.pls("mpg ~ wt + hp + drat", CARS).fit(),
}


def needs_rows_for_intervals(fit):
    """Absorbed and crossed effects have a covariance that is too large to keep."""
    kinds = [part.kind for part in fit.blueprint.formula.parts]
    return "absorbed" in kinds or kinds.count("random") > 1


def results(fit):
    """What a loaded fit must still give."""
    found = {"glance": fit.glance()}
    if hasattr(fit, "params"):
        found["params"] = fit.params
    if hasattr(fit, "survival"):
        new = [CARS[:2]] * hasattr(fit, "predict")
        found["survival"] = fit.survival([20, 30], *new).frame
    if hasattr(fit, "predict"):
        found["predicted"] = fit.predict(CARS[:7])
        for interval in ("confidence", "prediction") * (not needs_rows_for_intervals(fit)):
            with suppress(TypeError, ValueError):
                found[interval] = fit.predict(CARS[:7], interval=interval)
    numbers = {name: pd.DataFrame(x).select_dtypes(["number", "bool"]) for name, x in found.items()}
    return {name: x.to_numpy(float).tolist() for name, x in numbers.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, make in CASES.items():
        if not (FOLDER / f"{name}.json").exists():
            (fit := make()).save(FOLDER / f"{name}.json")
            (FOLDER / f"{name}.expected.json").write_text(json.dumps(results(fit)) + "\n")
