"""The advice in the messages of tables, pooled fits and effect plots works."""

import re

import matplotlib.pyplot as plt
import pytest

import formulae as fm

CARS = fm.datasets.load("mtcars")
LINE = fm.ols("mpg ~ z", CARS.assign(z=CARS.wt - 2)).fit()
COUNTS = fm.poisson("carb ~ wt", CARS).fit()


def pool(term):
    return fm.pool([fm.ols(f"mpg ~ {term}", CARS.assign(x=12 * CARS.wt + k)).fit() for k in (0, 1)])


SPLINE = "ns(x, knots=[40, 60], lower_bound=20, upper_bound=80)"
ADVICE = [
    *(
        (x, lambda: pool("scale(x)"), lambda x=x: pool(x))
        for x in ("I((x - 50) / 10)", "poly(x, 2, raw=True)", SPLINE)
    ),
    ("tidy(exponentiate=True)", COUNTS.odds_ratios, lambda: COUNTS.tidy(exponentiate=True)),
    ("xlim=", lambda: LINE.plot_effect(log="x"), lambda: LINE.plot_effect(log="x", xlim=(0.1, 3))),
    (
        "cut(x, 3)",
        lambda: fm.describe("~ mpg", CARS, "wt"),
        lambda: fm.describe("~ mpg", CARS, "cut(wt, 3)"),
    ),
    ("by=", lambda: fm.describe("am ~ mpg", CARS), lambda: fm.describe("~ mpg", CARS, by="am")),
    (
        "caption=",
        lambda: fm.regression_table(LINE, label="a"),
        lambda: fm.regression_table(LINE, label="a", caption="A").to_latex(),
    ),
]


@pytest.mark.parametrize(("advice", "wrong", "right"), ADVICE, ids=[each[0] for each in ADVICE])
def test_advice(advice, wrong, right):
    with pytest.raises((ValueError, fm.DataError), match=re.escape(advice)):
        wrong()
    assert right() is not None
    plt.close("all")
