"""What a model says of a part that it does not take, and the fit that following it gives."""

import re

import pytest
from support import close

import formulae as fm


@pytest.mark.parametrize(
    ("right", "marked", "meant"),
    [
        ("wt | cyl + am", "cyl + am", "wt + C(cyl) + C(am)"),
        ("1 | cyl[wt]", "cyl[wt]", "C(cyl) * wt"),
        ("(wt || am)", "wt || am", "wt * C(am)"),
        ("(1 | am / vs)", "1 | am / vs", "C(am) * C(vs)"),
        ("strata(am, vs)", "strata(am, vs)", "C(am) * C(vs)"),
    ],
)
def test_the_nearest_fixed_effects(cars, right, marked, meant):
    with pytest.raises(fm.FormulaError) as caught:
        fm.ridge(f"mpg ~ {right}", cars)
    _, shown, carets, advice = str(caught.value).splitlines()
    assert shown[carets.index("^") : len(carets)] == marked
    instead = re.search(r"write (.+?)(?: in its place|, with no bar)", advice)[1]
    close(*(fm.ols(f"mpg ~ {x}", cars).fit().fittedvalues for x in (instead, meant)))


@pytest.mark.parametrize("right", ["am | vs", "(am | vs)", "am || vs", "I(am || vs)"])
def test_a_logical_or(cars, right):
    with pytest.raises(fm.FormulaError, match=r"For `or`, write (I\()?a \| b"):
        fm.ridge(f"mpg ~ {right}", cars)
    close(fm.design_matrix("~ 0 + I(am | vs)", cars).frame.iloc[:, -1], cars.am | cars.vs)
