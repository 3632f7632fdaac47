"""The advice in the refusals of the survival models works when it is followed."""

import numpy as np
import pandas as pd
import pytest

import formulae as fm

ORIGIN = pd.Timestamp("2020-01-01")
DATA = fm.datasets.load("veteran").assign(
    origin=ORIGIN,
    start=ORIGIN,
    stop=lambda d: ORIGIN + pd.to_timedelta(d.time, "D"),
    site=lambda d: np.sign(d.index),
    pair=lambda d: d.index // 2,
)
WIDE = {"t": np.arange(1, 30_001), "x": np.arange(30_000) % 7, "g": np.arange(30_000) % 4000}
TIME = "Surv(time, status) ~ "


def cox(formula, data=DATA):
    return fm.coxph(formula, data).fit()


def aft(formula, **options):
    return fm.survreg(formula, DATA, **options).fit()


def curves(right, **options):
    return fm.kaplan_meier(TIME + right, DATA).fit(**options)


def matched(formula, **options):
    return fm.conditional_logit(formula, DATA).fit(**options)


@pytest.mark.parametrize(
    ("make", "wrong", "advice", "right"),
    [
        (cox, "Surv(time - 5, status) ~ age", "negative, -1, in row 17", TIME + "age"),
        (cox, "Surv(stop, start, status) ~ age", "in row 0", "Surv(start, stop, status) ~ age"),
        (cox, "Surv(stop, status) ~ age", "stop - entry", "Surv(stop - start, status) ~ age"),
        (cox, "Surv(time, age % 3) ~ karno", "or age % 3 == 2", "Surv(time, age % 3 == 2) ~ karno"),
        (cox, "Surv(time, prior) ~ age", "prior == 'yes'", "Surv(time, prior == 'yes') ~ age"),
        (cox, "time ~ age", r"Surv\(time, event\)", "Surv(time=time, event=status) ~ age"),
        (cox, TIME + "tt(age)", "start, stop", "Surv(start, stop, status) ~ age"),
        (
            aft,
            "Surv(start, stop, status) ~ age",
            "start - origin",
            "Surv(start - origin, stop - origin, status) ~ age",
        ),
        (curves, "time", r"cut\(x, 4\)", "cut(time, 4)"),
        (matched, "status ~ age", r"strata\(set\)", "status ~ age + strata(pair)"),
        (matched, "age ~ karno + strata(pair)", "age == 1", "I(age == 62) ~ karno + strata(pair)"),
    ],
)
def test_another_formula_works(make, wrong, advice, right):
    with pytest.raises(ValueError, match=advice):
        make(wrong)
    assert make(right).converged


@pytest.mark.parametrize(
    ("wrong", "advice", "right"),
    [
        (
            lambda: aft(TIME + "strata(trt)", dist="exponential"),
            r"weibull.*C\(g\)",
            lambda: [aft(TIME + "strata(trt)"), aft(TIME + "C(trt)", dist="exponential")],
        ),
        (
            lambda: aft(TIME + "strata(site)"),
            "fewer: 0.*subset=",
            lambda: [aft(TIME + "strata(site)", subset="site > 0")],
        ),
        (
            lambda: curves("trt", cov_type="cluster", groups="pair + age"),
            "one factor",
            lambda: [curves("trt", cov_type="cluster", groups="pair")],
        ),
        (
            lambda: fm.compare(curves("trt"), curves("1")),
            "logrank.*fm.coxph",
            lambda: [curves("trt").logrank(), fm.compare(cox(TIME + "trt"), cox(TIME + "1"))],
        ),
        (
            lambda: matched("status ~ age + strata(pair)", cov_type="cluster", groups="age"),
            "Cluster by the sets",
            lambda: [matched("status ~ age + strata(pair)", cov_type="cluster", groups="pair")],
        ),
        (
            lambda: cox("Surv(t, t > 0) ~ x + C(g)", WIDE),
            r"strata\(\)",
            lambda: [cox("Surv(t, t > 0) ~ x + strata(g)", WIDE)],
        ),
        (
            lambda: cox(TIME + "age").survival(np.arange(200_000), DATA),
            "average_survival",
            lambda: [cox(TIME + "age").average_survival([30, 90])],
        ),
        (
            lambda: cox(TIME + "age * strata(trt)").survival(30),
            "new=",
            lambda: [cox(TIME + "age * strata(trt)").survival(30, DATA[::40])],
        ),
        (
            lambda: cox(TIME + "strata(trt)").survival(30, {"trt": ["new"]}),
            "Row 0.*'standard' and 'test'",
            lambda: [cox(TIME + "strata(trt)").survival(30, {"trt": ["test"]})],
        ),
    ],
)
def test_another_call_works(wrong, advice, right):
    with pytest.raises((TypeError, ValueError), match=advice):
        wrong()
    assert all("NA" not in str(found) for found in right())
