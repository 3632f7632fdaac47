import pytest

from formulae import FormulaError
from formulae.formula.algebra import read_formula, update_formula
from formulae.formula.hierarchy import complete

COLUMNS = ["y", "a", "b", "c"]


def labels(formula):
    return " ".join(term.label.replace(" ", "") for term in formula.terms)


@pytest.mark.parametrize(
    ("right", "terms", "intercept"),
    [
        ("a:b + c + a", "c a a:b", True),
        ("a * b * c", "a b c a:b a:c b:c a:b:c", True),
        ("(a + b) * (c + d)", "a b c d a:c a:d b:c b:d", True),
        ("(a + b + c)^2 - a:b", "a b c a:c b:c", True),
        ("(a + b)**9", "a b a:b", True),
        ("a / b / c", "a a:b a:b:c", True),
        ("(a + b) / c", "a b a:b:c", True),
        ("a + b %in% a", "a a:b", True),
        ("a + a + b:a + a:b", "a b:a", True),
        (".", "a b c", True),
        (". - b", "a c", True),
        (". - y", "a b c", True),
        (".^2", "a b c a:b a:c b:c", True),
        ("a - 1", "a", False),
        ("-1 + a", "a", False),
        ("0 + a + 1", "a", True),
        ("a - 0", "a", True),
        ("1", "", True),
        ("a + offset(b)", "a", True),
    ],
)
def test_terms_are_those_of_r(right, terms, intercept):
    formula = read_formula(f"y ~ {right}", COLUMNS)
    assert (labels(formula), formula.intercept) == (terms, intercept)


def test_the_dot_leaves_out_the_response_and_the_weights():
    assert labels(read_formula("log(y / a) ~ .", COLUMNS, spare=["c"])) == "b"


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("a * a", r"I\(a\*\*2\)"),
        ("log(a)^3", r"I\(log\(a\)\*\*3\)"),
        ("2 * a", r"I\(2 \* a\)"),
        ("1 / a", r"I\(1 / a\)"),
        ("a + 2", "not a term"),
        ("a > 1", r"I\(a > 1\)"),
        ("a^0.5", "whole degree"),
        ("a - b", "removes nothing"),
        ("a + (1 | b)", "no random effects"),
        ("a:offset(b)", "offset"),
        ("a + y", "is the response"),
    ],
)
def test_likely_slips(right, message):
    with pytest.raises(FormulaError, match=message):
        read_formula(f"y ~ {right}")


@pytest.mark.parametrize(
    ("right", "terms", "added"),
    [
        ("a + a:b", "a b a:b", "b"),
        ("c + a:b:c", "c a b a:b a:c b:c a:b:c", None),
        ("poly(a, 2) + a:b", "poly(a,2) b a:b", "b"),
        ("bs(a, df=5) + I(a**2):b", "bs(a,df=5) b I(a**2):b", "b"),
        ("ns(a, df=3) + I(a**2):b", "ns(a,df=3) I(a**2) b I(a**2):b", "I(a ** 2) b"),
        ("a + scale(a):b", "a b scale(a):b", "b"),
        ("C(a) + a:b", "C(a) b a:b", "b"),
        ("C(a) + log(a):b", "C(a) b log(a):b", "b"),
        ("g + C(g, Sum):a", "g a C(g,Sum):a", "a"),
        ("a + poly(a, 2):b", "poly(a,2) b poly(a,2):b", "poly(a, 2) b"),
        ("log(a) + a:b", "log(a) a b a:b", "a b"),
        ("s(a, by=g)", "s(a,by=g) g", "g"),
        ("g / a", "g g:a", ""),
        ("(g + h) / a", "g h g:h:a", ""),
        ("(g / a) * b", "g b g:a g:b g:a:b", ""),
        ("0 + a:b", "a b a:b", "a b"),
        ("I(a**2) + I(a * b)", "I(a**2) I(a*b)", ""),
    ],
)
def test_hierarchy(right, terms, added):
    formula = complete(read_formula(f"y ~ {right}"), "add", frozenset({"g", "h"}))
    if added is None:
        assert sorted(map(sorted, (t.key for t in formula.terms))) == sorted(
            sorted(term.split(":")) for term in terms.split()
        )
    else:
        assert labels(formula) == terms
        assert " ".join(term.label for term in formula.added) == added
    assert not complete(
        read_formula(formula.with_terms(formula.terms)), "add", frozenset("gh")
    ).added


def test_hierarchy_can_refuse_or_stand_aside():
    formula = read_formula("y ~ a:b")
    assert labels(complete(formula, "off")) == "a:b"
    with pytest.raises(FormulaError, match="needs a and b"):
        complete(formula, "raise")
    with pytest.raises(FormulaError, match='hierarchy="off"'):
        complete(read_formula("y ~ a * b - b"), "add")
    with pytest.raises(ValueError, match="'add', 'raise' or 'off'"):
        complete(formula, "of")


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ a", ". ~ . + b", "y ~ a + b"),
        ("y ~ a + b", "~ . - a", "y ~ b"),
        ("y ~ a + b", "log(.) ~ .^2", "log(y) ~ a + b + a:b"),
        ("y + z ~ a", ". / 2 ~ .", "(y + z) / 2 ~ a"),
        ("y ~ 0 + a + offset(c)", ". ~ . + b", "y ~ 0 + a + b + offset(c)"),
        ("y ~ 0 + a + offset(c)", ". ~ b", "y ~ b"),
        ("y ~ a + offset(c)", ". ~ . - offset(c)", "y ~ a"),
        ("y ~ g / a", ". ~ . + b", "y ~ g + b + a %in% g"),
    ],
)
def test_update(old, change, new):
    assert update_formula(read_formula(old), change) == new


def test_an_update_does_not_undo_a_removal():
    with pytest.raises(FormulaError, match="removes `b`"):
        complete(read_formula(update_formula(read_formula("y ~ a * b"), ". ~ . - b")), "add")


@pytest.mark.parametrize(
    "right", [".^10", ":".join(f"x{j}" for j in range(40)), "*".join(f"x{j}" for j in range(40))]
)
def test_too_many_terms_are_refused(right):
    with pytest.raises(FormulaError, match="20,000"):
        complete(read_formula(f"y ~ {right}", [f"x{j}" for j in range(100)]), "add")
