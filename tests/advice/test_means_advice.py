"""The advice of each message about means and the delta method works when it is followed."""

import math

import pytest

import formulae as fm

CARS = fm.datasets.load("mtcars")
FIT = fm.ols("mpg ~ C(cyl) + C(gear) + wt", CARS).fit()
CROSSED = fm.ols("mpg ~ C(cyl) * C(am)", CARS).fit()
NESTED = fm.ols("mpg ~ C(cyl) / C(gear)", CARS).fit()
EMPTY = {"cyl": 8, "gear": 4}


def means(*factors, **options):
    return fm.emmeans(FIT, factors or "cyl", **options)


def many():
    return means("wt", at={"wt": [2 + x / 100 for x in range(60)]})


# What fails, its advice, and the call that follows the advice.
REFUSALS = [
    (lambda: means().pairs(control=5), "from 4, 6 or 8", lambda: means().pairs(control=4)),
    (
        lambda: means("cyl", "gear").pairs(control=4),
        r"\(4, 3\)",
        lambda: means("cyl", "gear").pairs(control=(4, 3)),
    ),
    (lambda: means().pairs("tukey", control=4), '"mvt"', lambda: means().pairs("mvt", control=4)),
    (lambda: many().pairs("mvt"), '"holm"', lambda: many().pairs("holm")),
    (
        lambda: means().contrast([1, -1, 0]),
        "a label",
        lambda: means().contrast({"a - b": [1, -1, 0]}),
    ),
    (
        lambda: means().contrast({"a": [1, -1]}),
        "by level",
        lambda: means().contrast({"a": {4: 1, 6: -1}}),
    ),
    (lambda: means().contrast(), '"poly"', lambda: means().contrast("poly")),
    (
        lambda: means("cyl", "gear").contrast("poly"),
        'interaction="poly"',
        lambda: fm.emmeans(CROSSED, ["cyl", "am"]).contrast(interaction="poly"),
    ),
    (
        lambda: means("wt").contrast("poly"),
        "with at=",
        lambda: means("wt", at={"wt": [2, 3]}).contrast("poly"),
    ),
    (
        lambda: fm.emmeans(NESTED, ["gear", "cyl"]).contrast(interaction="pairwise"),
        "outer factor in by=",
        lambda: fm.emmeans(NESTED, "gear", by="cyl").contrast(interaction="pairwise"),
    ),
    (
        lambda: means(at=EMPTY, weights="proportional"),
        '"equal"',
        lambda: means(at=EMPTY, weights="equal"),
    ),
    (lambda: fm.emtrends(FIT, "gear", "cyl"), r"emmeans\(fit, 'cyl'\)", means),
    (
        lambda: FIT.t_test("Intercept / wt"),
        "delta_method",
        lambda: FIT.delta_method("Intercept / wt"),
    ),
    (
        lambda: FIT.delta_method("erf(wt)"),
        "Python function",
        lambda: FIT.delta_method(lambda b: math.erf(b.wt / 9)),
    ),
    (lambda: FIT.delta_method("wt = 1"), "null=", lambda: FIT.delta_method("wt", null=1)),
    (
        lambda: FIT.delta_method([1, 0]),
        "function of the params",
        lambda: FIT.delta_method(lambda b: b.wt),
    ),
]


@pytest.mark.parametrize(("fails", "advice", "follows"), REFUSALS)
def test_advice(fails, advice, follows):
    with pytest.raises((ValueError, TypeError), match=advice):
        fails()
    assert follows().frame.notna().all(axis=None)
