"""The advice of each message about checks and resampling works when it is followed."""

import numpy as np
import pytest

import formulae as fm
from formulae.errors import muted

CARS = fm.datasets.load("mtcars")
BREAKS = fm.datasets.load("warpbreaks")
MODEL = fm.ols("mpg ~ wt", CARS)
COUNTED = fm.ols("mpg ~ wt", CARS, freq_weights="1000 * carb")
POISSON = fm.poisson("breaks ~ wool", BREAKS)
CURVED = fm.ols("mpg ~ horsepower", fm.datasets.load("Auto"))
cv = fm.cross_validate


def crossed():
    return MODEL.fit("cluster", groups="gear + carb")


def hac():
    return MODEL.fit("HAC", maxlags=2)


def tree():
    return fm.tree("mpg ~ wt", CARS).fit()


def ols(formula):
    return fm.ols(formula, CARS).fit()


# What fails, its advice, and the call that follows the advice.
REFUSALS = [
    (lambda: cv(crossed()), 'groups="gear"', lambda: cv(crossed(), groups="gear")),
    (
        lambda: fm.bootstrap(crossed()),
        'groups="gear"',
        lambda: fm.bootstrap(crossed(), groups="gear"),
    ),
    (lambda: cv(MODEL, folds="gear + am"), 'folds="gear"', lambda: cv(MODEL, folds="gear")),
    (lambda: cv(MODEL, groups="cyl"), "Lower folds=", lambda: cv(MODEL, groups="cyl", folds=3)),
    (lambda: cv(hac(), repeats=2), "Leave out repeats=", lambda: cv(hac())),
    (lambda: cv(MODEL, folds="loo", repeats=2), "as a number", lambda: cv(MODEL, repeats=2)),
    (lambda: cv(MODEL, COUNTED), "same freq_weights=", lambda: cv(COUNTED, COUNTED)),
    (lambda: cv(ols("mpg ~ C(am)"), folds="am"), "leave that", lambda: cv(MODEL, folds="am")),
    (
        lambda: fm.bootstrap(hac()),
        "stretches of time with groups=",
        lambda: fm.bootstrap(hac(), groups=np.arange(32) // 4),
    ),
    (
        lambda: fm.bootstrap(tree()),
        "statistic=",
        lambda: fm.bootstrap(tree(), 5, statistic=lambda fit: fit.predict({"wt": [3]})),
    ),
    (lambda: fm.compare(MODEL.fit(), tree()), "fm.cross_validate", lambda: cv(MODEL.fit(), tree())),
    (lambda: fm.normality(POISSON.fit()), "fm.diagnose", lambda: fm.diagnose(POISSON.fit())),
    (
        lambda: fm.normality(COUNTED.fit(), "shapiro"),
        'method="jarque_bera"',
        lambda: fm.normality(COUNTED.fit(), method="jarque_bera"),
    ),
    (
        lambda: fm.breusch_pagan(ols("mpg ~ 1")),
        'on="~ x"',
        lambda: fm.breusch_pagan(ols("mpg ~ 1"), on="~ wt"),
    ),
    (
        lambda: fm.breusch_pagan(MODEL.fit(), on="mpg ~ hp"),
        '"~ hp"',
        lambda: fm.breusch_pagan(MODEL.fit(), on="~ hp"),
    ),
]

# A model, the check that it fails, the advice, and the fit that follows it.
FINDINGS = [
    (CURVED, "linearity", "ns(x, df=4)", lambda: CURVED.fit().update("~ ns(horsepower, df=6)")),
    (CURVED, "constant variance", '"HC3"', lambda: CURVED.fit(cov_type="HC3")),
    (CURVED, "independence", '"HAC"', lambda: CURVED.fit(cov_type="HAC", maxlags=5)),
    (
        POISSON,
        "dispersion",
        "fm.negativebinomial",
        lambda: fm.negativebinomial("breaks ~ wool", BREAKS).fit(),
    ),
]


@pytest.mark.parametrize(("fails", "advice", "follows"), REFUSALS)
def test_the_advice_of_a_refusal_works(fails, advice, follows):
    with muted():
        with pytest.raises((ValueError, TypeError)) as caught:
            fails()
        assert advice in str(caught.value)
        assert np.isfinite(follows().frame.select_dtypes("number")).any(axis=None)


@pytest.mark.parametrize(("model", "check", "advice", "follows"), FINDINGS)
def test_the_advice_of_a_finding_works(model, check, advice, follows):
    assert advice in fm.diagnose(model.fit()).frame.loc[check, "advice"]
    assert fm.diagnose(follows()).frame.loc[check, "status"] != "problem"
