"""Following the advice on instruments, lags and errors for panels leads to a fit."""

import re

import numpy as np
import pandas as pd
import pytest

import formulae as fm

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=["x", "z", "u", "v"])
DATA = DATA.assign(d=DATA.z * 3 + DATA.u, y=DATA.u + DATA.v, g=np.arange(60) // 10)
DATA = DATA.assign(t=np.arange(60) % 10)
MODEL = fm.ols("y ~ x", DATA)


def ols(formula):
    return lambda: fm.ols(formula, DATA).fit()


def iv(formula):
    return lambda: fm.iv(formula, DATA).fit()


@pytest.mark.parametrize(
    ("wrong", "advice", "right"),
    [
        (ols("y ~ x | d ~ z"), "fm.iv", iv("y ~ x | d ~ z")),
        (iv("y ~ x"), "y ~ x | d ~ z", iv("y ~ x | d ~ z")),
        (iv("y ~ d:x | d ~ z"), "on the left", iv("y ~ x | d + d:x ~ z + z:x")),
        (iv("y ~ 1 | d + x ~ z"), "fewer columns", iv("y ~ x | d ~ z")),
        (ols("y ~ lag(x)"), "add by=g", ols("y ~ lag(x, time=t, by=g)")),
        (ols("y ~ lead(x)"), "lag(x, -1, time=t)", ols("y ~ lag(x, -1, time=t, by=g)")),
        (ols("y ~ D(x)"), "diff(x, time=t)", ols("y ~ diff(x, time=t, by=g)")),
        (lambda: MODEL.fit("DK"), "column of times", lambda: MODEL.fit("DK", groups="t")),
        (
            lambda: fm.poisson("t ~ x", DATA).fit("CR2", groups="g"),
            'cov_type="cluster"',
            lambda: fm.poisson("t ~ x", DATA).fit("cluster", groups="g"),
        ),
    ],
)
def test_the_advice_works(wrong, advice, right):
    with pytest.raises(ValueError, match=re.escape(advice)):
        wrong()
    assert np.isfinite(right().bse).all()
