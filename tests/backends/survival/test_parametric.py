"""Strata, late entry and the checks of survreg and tobit."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulae as fm

R = json.loads(Path(__file__).with_name("expected.json").read_text())
DATA = fm.datasets.load("veteran").assign(w=lambda d: 0.5 + d.age % 4 / 2)


def test_each_stratum_has_a_scale_as_in_r(tmp_path):
    data = DATA.astype({"celltype": str})
    fit = fm.survreg("Surv(time, status) ~ karno + trt + strata(celltype)", data, weights="w").fit()
    fit.save(tmp_path / "fit.json")
    quartile = fm.load(tmp_path / "fit.json").predict_quantile(0.25, data.iloc[[4, 59]])
    found = [*fit.params, *fit.bse, fit.llnull, fit.llf, *quartile.estimate, *quartile.se]
    assert_allclose(found, R["scales"], 1e-6)
    assert_allclose(fit.survival(quartile.estimate[59], data[59:60]).frame.estimate, 0.75)
    assert_allclose(np.log(fit.scale["large"]), fit.params["log_scale[large]"])


@pytest.mark.parametrize("dist", ["weibull", "exponential", "lognormal", "loglogistic"])
def test_splitting_follow_up_changes_nothing(dist):
    early = DATA.assign(
        start=0, time=DATA.time.clip(upper=50), status=DATA.status * (DATA.time <= 50)
    )
    pieces = pd.concat([early, DATA[DATA.time > 50].assign(start=50)])
    whole = fm.survreg("Surv(time, status) ~ karno + trt", DATA, dist=dist).fit()
    split = fm.survreg("Surv(start, time, status) ~ karno + trt", pieces, dist=dist).fit()
    assert_allclose(split.tidy(), whole.tidy(), 1e-5, 1e-9)
    assert_allclose(split.llf, whole.llf)
    assert_allclose(*(fm.diagnose(x).frame["statistic"] for x in (split, whole)), 1e-5)


@pytest.mark.parametrize("backend", ["survreg", "tobit"])
@pytest.mark.parametrize("fault", [None, "linearity", "constant scale", "distribution"])
def test_diagnose_finds_the_fault(backend, fault):
    rng = np.random.default_rng(1)
    x, noise = rng.normal(size=(2, 800))
    y = (
        x
        + 0.5
        * {
            None: noise,
            "linearity": noise + 0.6 * x**2,
            "constant scale": noise * np.exp(0.4 * x),
            "distribution": rng.exponential(size=800),
        }[fault]
    )
    data = {"x": x, "y": y.clip(-1, 1.5)}
    if backend == "tobit":
        fit = fm.tobit("y ~ x", data, left=-1, right=1.5).fit()
    else:
        data["y"] = y.clip(max=1.5)
        fit = fm.survreg("Surv(exp(y), y < 1.5) ~ x", data, dist="lognormal").fit()
    checks = fm.diagnose(fit).frame
    assert (checks["p_value"].idxmin() if (checks["status"] != "ok").any() else None) == fault


def test_frequencies_are_checked_as_repeated_rows():
    formula = "Surv(time, status) ~ karno + offset(age / 50)"
    counted = fm.survreg(formula, DATA, freq_weights="age % 3 + 1").fit()
    repeated = fm.survreg(formula, DATA.loc[DATA.index.repeat(DATA.age % 3 + 1)]).fit()
    assert_allclose(*(fm.diagnose(x).frame["statistic"] for x in (counted, repeated)), 1e-5)


@pytest.mark.parametrize("case", ["censored", "late", "tobit"])
def test_the_plotted_residuals_of_a_right_model_are_normal(case):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    rows = pd.DataFrame({"x": x, "t": np.exp(x) * rng.weibull(2, 3000), "start": rng.random(3000)})
    if case == "tobit":
        fit = fm.tobit("y ~ x", rows.assign(y=x + rng.normal(size=3000)), right=1).fit()
    else:
        entry = "start, " * (case == "late")
        rows = rows.assign(stop=rows.t.clip(upper=1.5))[(rows.t > rows.start) | (not entry)]
        fit = fm.survreg(f"Surv({entry}stop, t < 1.5) ~ x", rows).fit()
    normal, found = np.asarray(fit.plot("qq").collections[0].get_offsets()).T
    assert np.abs(found - normal).mean() < 0.05
