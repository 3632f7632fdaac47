"""What the messages of least squares and its tables advise works, and their notes are true."""

import numpy as np
import pytest
from support import close

import formulae as fm

CARS = fm.datasets.load("mtcars").assign(row=np.arange(32), one=1.0)


def fit(formula, *how, data=CARS, **options):
    return fm.ols(formula, data, **options).fit(*how)


def known(**noise):
    return fm.wls("mpg ~ wt", CARS, **noise).fit()


ADVICE = [
    (
        "For equal weights, use ols",
        lambda: fm.wls("mpg ~ wt", CARS),
        lambda: fit("mpg ~ wt"),
    ),
    (
        "give weights= of 1 / sd",
        lambda: known(sd="one"),
        lambda: known(weights="1 / one**2"),
    ),
    (
        "Rescale the data",
        lambda: fit("mpg ~ I(1e90 * wt) * I(1e90 * hp)"),
        lambda: fit("mpg ~ wt * hp"),
    ),
    (
        "Use type=2",
        lambda: fm.anova(fit("mpg ~ C(cyl) * C(gear)"), type=3),
        lambda: fm.anova(fit("mpg ~ C(cyl) * C(gear)"), type=2),
    ),
    (
        "as a term of its own",
        lambda: fm.anova(fit("mpg ~ poly(wt, 2) + C(am) * wt - wt"), type=3),
        lambda: fm.anova(fit("mpg ~ C(am) * wt + I(wt**2)"), type=3),
    ),
    (
        "Fit both on the same data",
        lambda: fm.anova(fit("mpg ~ 1"), fit("mpg ~ wt", data=CARS[1:])),
        lambda: fm.anova(fit("mpg ~ 1", data=CARS[1:]), fit("mpg ~ wt", data=CARS[1:])),
    ),
    (
        "Use fm.compare or fm.cross_validate",
        lambda: fm.anova(fit("mpg ~ hp"), fit("mpg ~ wt + qsec")),
        lambda: [
            f(fit("mpg ~ hp"), fit("mpg ~ wt + qsec")) for f in (fm.compare, fm.cross_validate)
        ],
    ),
    (
        "give cov_type= to that fit",
        lambda: fm.anova(fit("mpg ~ wt", "HC1"), fit("mpg ~ wt + hp")),
        lambda: fm.anova(fit("mpg ~ wt", "HC1"), fit("mpg ~ wt + hp", "HC1")),
    ),
]


@pytest.mark.parametrize(("advice", "faulty", "mended"), ADVICE, ids=[x[0] for x in ADVICE])
def test_the_advice_works(advice, faulty, mended):
    with pytest.raises((ValueError, TypeError, fm.ModelWarning), match=advice):
        faulty()
    assert "nan" not in str(mended()).lower()


def test_the_limits_on_width_name_ways_round_them():
    data = {"y": np.arange(5001.0) % 7, "g": np.arange(5001)}
    with pytest.raises(fm.DataError, match="Use dummies"):
        fm.ols("y ~ C(g, Sum)", data)
    assert len(fm.ols("y ~ C(g)", data).sample.blueprint.layout.names) == 5001
    with pytest.raises(fm.DataError, match="Merge rare levels"):
        fm.ols("y ~ C(g) * C(y)", data)
    assert len(fm.ols("y ~ C(g // 1000) * C(y)", data).sample.blueprint.layout.names) == 42


def test_type_three_tests_say_where_they_judge_a_term():
    table = fm.anova(fit("mpg ~ C(am) * wt + hp"), type=3)
    assert "judge C(am) at wt = 0" in str(table)
    assert "center()" in str(table)
    at_mean = fm.anova(fit("mpg ~ C(am) * center(wt) + hp"), type=3)
    assert "judge C(am) at center(wt) = 0" in str(at_mean)
    contrast = fit("mpg ~ C(am) * wt + hp").f_test(f"C(am)[T.1] + {CARS.wt.mean()} * C(am)[T.1]:wt")
    close(at_mean.frame.loc["C(am)", "statistic"], contrast.statistic)
    assert "judge" not in str(fm.anova(fit("mpg ~ C(am) * C(vs) + hp"), type=3))


@pytest.mark.parametrize(("kind", "terms"), [(1, "I(2 * wt)."), (2, "wt and I(2 * wt).")])
def test_a_term_without_a_row_is_named(kind, terms):
    table = fm.anova(fit("mpg ~ wt + I(2 * wt) + hp"), type=kind)
    assert "I(2 * wt)" not in table.frame.index
    assert f"so no row: {terms}" in " ".join(str(table).split())


@pytest.mark.parametrize("origin", [0, 1e9])
def test_robust_tests_that_rest_on_one_row_are_not_given(origin):
    data = CARS.assign(wt=CARS.wt + origin)
    with pytest.warns(fm.ModelWarning, match="single row"):
        large = fit("mpg ~ wt + C(carb)", "HC1", data=data)
    assert np.isnan(large.fvalue)
    statistics = fm.anova(large, type=2).frame["statistic"]
    close(statistics.iloc[:2], [large.tvalues["wt"] ** 2, np.nan])
    for right, expected in (("wt", np.nan), ("C(carb)", statistics["wt"])):
        steps = fm.anova(fit(f"mpg ~ {right}", data=data), large).frame
        close(steps["statistic"].iloc[1], expected)
