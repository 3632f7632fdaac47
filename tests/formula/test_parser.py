import random

import pytest

from formulae import FormulaError
from formulae.formula.algebra import read_formula
from formulae.formula.hierarchy import complete
from formulae.formula.parser import parse_expression
from formulae.formula.syntax import quote

PIECES = [
    *"abcxy", *"+-*/:^()[]{},.~|&!<>=`'\"%01", "**", " ", " ", "I(", "C(", "Q(", "log(", "offset(",
    "%in%", "2", "1e9", "a.b", "`a b`", "'s'", "df=", "\\", "\n", "é", "\0", ".mean()", "s(", "by=",
]  # fmt: skip


def random_expression(rng, depth=0):
    if depth > 3 or rng.random() < 0.3:
        return rng.choice(["a", "b.c", "`d e`", "2", "0.5", "'s'", 'Q("f`g")'])
    a, b = random_expression(rng, depth + 1), random_expression(rng, depth + 1)
    operator = rng.choice(["+", "-", "*", "/", "**", "^", "<", "==", "&", "|", "%", "%in%", ":"])
    shapes = [
        f"{a} {operator} {b}",
        f"({a}) {operator} ({b})",
        f"-{a}",
        f"!({a})",
        f"f({a}, k={b})",
    ]
    return rng.choice([*shapes, f"({a}).m({b})", f"[{a}, {b}]", f"({a})[{b}]", f"{{({a}): {b}}}"])


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("I(x^2)", "I(x ** 2)"),
        ("bs( x,df = 4 )", "bs(x, df=4)"),
        ("(a+b)*c", "(a + b) * c"),
        ("((a))+(b*c)", "a + b * c"),
        ("a-(b-c)", "a - (b - c)"),
        ("-x^2", "-x ** 2"),
        ("(-x)^2", "(-x) ** 2"),
        ("a^b^c", "a ** (b ** c)"),
        ("x>1&z<2", "x > 1 & z < 2"),
        ('Q("a b")', "`a b`"),
        ("`plain`", "plain"),
        ("`a b`.mean()", "`a b`.mean()"),
        ("g.map({'a':1})", "g.map({'a': 1})"),
    ],
)
def test_canonical_spelling(written, canonical):
    assert parse_expression(written).text == canonical


def test_a_printed_expression_parses_back_to_itself():
    rng = random.Random(0)
    for _ in range(1500):
        text = parse_expression(random_expression(rng)).text
        assert parse_expression(text).text == text


@pytest.mark.parametrize(
    "name", ["a b", "1st", "a`b", "", ".", "x'\"`", "a\nb", "class", "ü", ".5"]
)
def test_any_name_can_be_quoted(name):
    assert parse_expression(quote(name)).name == name


def test_any_string_gives_a_formula_or_a_formula_error():
    rng, parsed = random.Random(1), 0
    for _ in range(20_000):
        text = rng.choice(["y ~ ", "y ~ a", ""]) + "".join(rng.choices(PIECES, k=rng.randint(0, 7)))
        try:
            formula = complete(read_formula(text, ["y", "a", "b"]), "add")
        except FormulaError:
            continue
        parsed += 1
        again = read_formula(formula.with_terms(formula.terms))
        assert (again.terms, again.intercept) == (formula.terms, formula.intercept)
    assert parsed > 1000


def test_an_error_has_a_caret_and_the_fix():
    with pytest.raises(FormulaError) as caught:
        read_formula("mpg ~ wt + wt**2")
    assert str(caught.value) == (
        "`wt**2` crosses wt with itself, which is just wt.\n"
        "    mpg ~ wt + wt**2\n"
        "               ^^^^^\n"
        "For the square, write I(wt**2)."
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y = x", "needs a `~`"),
        ("", "ends where a term"),
        ("y ~", "ends where a term"),
        ("y ~ x +", "ends where a term"),
        ("y ~ (x", r"`\)`"),
        ("y ~ x ~ z", "one `~`"),
        ("y ~ my name", "backticks"),
        ("y ~ `x", "never closed"),
        ("y ~ f(a=1, a=2)", "twice"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nests over"),
        ("y ~ " + "-" * 500 + "x", "nests over"),
        ("y ~ x" + ".a()" * 500, "nests over"),
        ("y ~ " + "x + " * 100_000 + "x", "limit is 300,000"),
    ],
    ids=lambda text: text[:20],
)
def test_unreadable_text(text, message):
    with pytest.raises(FormulaError, match=message):
        read_formula(text)
