"""One fit of each kind that can be saved. Run this file to write those whose files are missing."""

import json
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
}


def results(fit):
    """What a loaded fit must still give."""
    found = {"params": fit.params, "predicted": fit.predict(CARS[:7]), "glance": fit.glance()}
    for interval in ("confidence", "prediction"):
        try:
            found[interval] = fit.predict(CARS[:7], interval=interval)
        except ValueError:
            continue
    numbers = {name: pd.DataFrame(x).select_dtypes(["number", "bool"]) for name, x in found.items()}
    return {name: x.to_numpy(float).tolist() for name, x in numbers.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, make in CASES.items():
        if not (FOLDER / f"{name}.json").exists():
            (fit := make()).save(FOLDER / f"{name}.json")
            (FOLDER / f"{name}.expected.json").write_text(json.dumps(results(fit)) + "\n")
