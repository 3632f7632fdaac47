"""The advice of the robust and multivariate models works when it is followed."""

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=60), "z": RNG.normal(size=60), "g": list("bcd") * 20})
DATA["y"] = DATA["x"] + RNG.normal(size=60)
DATA["n"] = RNG.poisson(2, 60)
MANY = pd.DataFrame({"x": RNG.normal(size=1_001), "id": range(1_001)})


def robust_anova(zero):
    small = fm.hurdle("n ~ x", DATA, zero="~ z").fit()
    return fm.anova(small, fm.hurdle("n ~ x", DATA, zero=zero).fit("HC0"))


@pytest.mark.parametrize(
    ("mistake", "advice", "mended"),
    [
        (
            lambda: fm.rlm("y ~ x", DATA, M=("hampel", 4, 2, 8)),
            r"M=\('hampel', 2, 4, 8\)",
            lambda: fm.rlm("y ~ x", DATA, M=("hampel", 2, 4, 8)).fit(),
        ),
        (
            lambda: fm.rlm("y ~ x", DATA, M="bisquared"),
            "bisquare",
            lambda: fm.rlm("y ~ x", DATA, M="bisquare").fit(),
        ),
        (lambda: fm.lda("id ~ x", MANY), "fm.ols", lambda: fm.ols("id ~ x", MANY).fit()),
        (
            lambda: fm.qda("I(id % 900) ~ C(id % 400)", MANY).fit(),
            "Use fewer",
            lambda: fm.qda("I(id % 9) ~ x", MANY).fit(),
        ),
        (
            lambda: robust_anova("~ poly(z, 2)"),
            "needs zero:z as a term",
            lambda: robust_anova("~ z + I(z**2)"),
        ),
    ],
)
def test_a_refusal(mistake, advice, mended):
    with pytest.raises(ValueError, match=advice):
        mistake()
    assert str(mended())


def test_another_baseline_keeps_the_digits():
    data = DATA.copy()
    data.loc[0, ["g", "y"]] = "a", 1e20
    with pytest.warns(fm.ModelWarning, match=r"C\(g, baseline=\)"):
        fm.rlm("y ~ x + g", data).fit()
    model = fm.rlm('y ~ x + C(g, baseline="b")', data)
    near = model.fit().update(data=data.assign(y=data["y"].clip(upper=100)))
    close(model.fit().fittedvalues[1:], near.fittedvalues[1:], 1e-6)
