"""The advice in the refusals of the models of other responses works when it is followed."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import formulae as fm

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=80), "n": RNG.poisson(3, 80) * RNG.integers(0, 2, 80)})
DATA["text"] = np.where(DATA["n"] > 0, "some", "none")
DATA["ranked"] = pd.Categorical(DATA["text"], categories=["none", "some"], ordered=True)
DATA["share"] = DATA["n"] / DATA["n"].max()
TIMES = "Surv(n, x < 1) ~ 1"


def call(make, formula, **options):
    return partial(make, formula, DATA, **options)


@pytest.mark.parametrize(
    ("wrong", "advice", "right"),
    [
        (call(fm.ordinal, "text ~ x"), "ordered=True", call(fm.ordinal, "ranked ~ x")),
        (call(fm.ordinal, "n ~ 0 + x"), "Leave out the 0", call(fm.ordinal, "n ~ x")),
        (call(fm.hurdle, "n ~ 1 | x"), 'zero="~ x"', call(fm.hurdle, "n ~ 1", zero="~ x")),
        (
            call(fm.betareg, "I((n + 1) / 20) ~ 1 | x"),
            'precision="~ x"',
            call(fm.betareg, "I((n + 1) / 20) ~ 1", precision="~ x"),
        ),
        (call(fm.hurdle, "n ~ x", zero="~ 0"), '"~ 1"', call(fm.hurdle, "n ~ x", zero="~ 1")),
        (call(fm.hurdle, "share ~ x"), "tweedie", call(fm.glm, "share ~ x", family="tweedie")),
        (call(fm.zeroinflated, "I(n + 1) ~ x"), "fm.poisson", call(fm.poisson, "I(n + 1) ~ x")),
        (
            call(fm.betareg, "share ~ x"),
            "quasibin",
            call(fm.glm, "share ~ x", family="quasibinomial"),
        ),
        (call(fm.betareg, "share ~ x"), "tobit", call(fm.tobit, "share ~ x", left=0, right=1)),
        (
            call(fm.tobit, "x ~ n", right=0),
            "left=None",
            call(fm.tobit, "x ~ n", left=None, right=0),
        ),
        (call(fm.survreg, TIMES), "subset=", call(fm.survreg, TIMES, subset="n > 0")),
        (
            call(fm.glm, "n ~ x", family="tweedie", var_power=1),
            "quasipoisson",
            call(fm.glm, "n ~ x", family="quasipoisson"),
        ),
    ],
)
def test_advice(wrong, advice, right):
    with pytest.raises(ValueError, match=advice):
        wrong().fit()
    assert right().fit().bse.notna().all()
