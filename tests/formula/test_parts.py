"""Reading and rewriting the parts of a formula."""

import pytest

import formulae as fm
from formulae.formula.algebra import read_formula, update_formula
from formulae.formula.hierarchy import complete
from formulae.formula.parser import parse_formula

EVERY = ("absorbed", "instruments", "random", "strata", "equation")


def read(text, **options):
    return read_formula(text, "yxabgtdzw", takes=EVERY, **options)


def described(formula):
    return [
        (x.kind, x.groups and x.groups.label, x.formula.right_side(x.formula.terms), x.correlated)
        for x in formula.parts
    ]


PARTS = {
    "x | a + b": [("absorbed", "a", "1", True), ("absorbed", "b", "1", True)],
    "1 | a^b": [("absorbed", "a:b", "1", True)],
    "x | a:b[t] + g": [("absorbed", "a:b", "t", True), ("absorbed", "g", "1", True)],
    "x | a^b^g[t + w]": [("absorbed", "a:b:g", "t + w", True)],
    "x | d ~ z + w": [("endogenous", None, "d", True), ("instruments", None, "z + w", True)],
    "x | g | d ~ z": [
        ("absorbed", "g", "1", True),
        ("endogenous", None, "d", True),
        ("instruments", None, "z", True),
    ],
    "(1 | g)": [("random", "g", "1", True)],
    "x + (0 + x | g)": [("random", "g", "0 + x", True)],
    "x + (x || g)": [("random", "g", "x", False)],
    "(1 | a / b) + x": [("random", "a", "1", True), ("random", "a:b", "1", True)],
    "(x | a) | b": [("absorbed", "b", "1", True), ("random", "a", "x", True)],
    "x + strata(a, b)": [("strata", "a:b", "0", True)],
    "I(a | b) + log(x | g)": [],
}


@pytest.mark.parametrize("right", PARTS)
def test_parts_are_read_and_written_back(right):
    formula = read(f"y ~ {right}")
    texts = (
        formula.text,
        formula.with_terms(formula.terms),
        update_formula(formula, ". ~ ."),
        f"y ~ {parse_formula(formula.text)[1].text}",
    )
    for text in texts:
        assert described(read(text)) == PARTS[right]
        assert read(text).terms == formula.terms
        assert read(text).has_constant


def test_a_dot_leaves_out_the_columns_of_every_part():
    formula = read("y ~ . + (1 | g) + strata(b) | a[t] | d ~ z", equations=(("zero", "~ w"),))
    assert [term.label for term in formula.terms] == ["x"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (". ~ . + w", "y ~ x + w + (1 | g) + strata(t) | a | d ~ z"),
        (". ~ . - (1 | g)", "y ~ x + strata(t) | a | d ~ z"),
        (". ~ . - strata(t)", "y ~ x + (1 | g) | a | d ~ z"),
        (". ~ . * w", "y ~ x + w + x:w + (1 | g) + strata(t) | a | d ~ z"),
        ("log(.) ~ w", "log(y) ~ w | a | d ~ z"),
        (". ~ x | . + b", "y ~ x | a + b | d ~ z"),
        (". ~ x | . - a + b", "y ~ x | b | d ~ z"),
        (". ~ x | 0", "y ~ x | d ~ z"),
        (". ~ x | . ~ . + w", "y ~ x | a | d ~ z + w"),
    ],
)
def test_an_update(change, expected):
    assert update_formula(read("y ~ x + (1 | g) + strata(t) | a | d ~ z"), change) == expected


@pytest.mark.parametrize(
    ("right", "added"),
    [
        ("x + x:g + strata(g) | a", []),
        ("x + x:g + strata(g)", ["g"]),  # without a baseline for each, as in survreg
        ("C(g, Sum):x | g", ["x"]),
        ("x + x:a | a^b", []),
        ("x + x:g + (1 | g)", ["g"]),
    ],
)
def test_absorbed_factors_and_strata_count_as_present(right, added):
    assert [term.label for term in complete(read(f"y ~ {right}"), "add").added] == added


@pytest.mark.parametrize(
    ("right", "problem"),
    [
        ("x | a | b", "Only instruments"),
        ("x | a - b", "joined with"),
        ("x | 1", "not a factor"),
        ("x | .", "Name the columns"),
        ("x | y", "is the response"),
        ("x | d ~ y", "is the response"),
        ("x | x ~ z", "before the bar too"),
        ("x | d ~ 1", "needs a variable"),
        ("x | d ~ z ~ w", "one `~`"),
        ("x | d ~ s(z)", "only among the model's own terms"),
        ("x || g", "goes in brackets"),
        ("x * (1 | g)", "part of an interaction"),
        ("x:(t + (1 | g))", "part of an interaction"),
        ("(0 | g)", "no effect"),
        ("(1 | a | b)", "one bar"),
        ("(offset(x) | g)", "only among the model's own terms"),
        ("x - (1 | g)", "removes nothing"),
        ("strata()", "takes factors"),
    ],
)
def test_slips(right, problem):
    with pytest.raises(fm.FormulaError, match=problem):
        read(f"y ~ {right}")


def test_a_term_that_an_added_factor_spans_must_still_make_sense(cars):
    with pytest.raises(fm.FormulaError, match="no function `cluster`"):
        fm.ols("mpg ~ wt:cyl + cluster(cyl)", cars.astype({"cyl": "category"}))


def test_an_added_term_cannot_be_an_instrument(cars):
    with pytest.raises(fm.FormulaError, match="adds `am` to the terms"):
        fm.iv("mpg ~ hp:am | wt ~ disp + am", cars)
