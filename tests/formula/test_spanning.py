"""The hierarchy goes by what a term is, not by how it is spelt."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm
from formulae.analysis.selection.scope import Prerequisites
from formulae.errors import muted
from formulae.formula.algebra import read_formula
from formulae.formula.hierarchy import complete

CENTRE = 3.5
DEGREE = 2
SQUARES = [
    *("I(x**2)", "I(x^2)", "I(x * x)", "I(x**2 / 100)", "I(0.5 * x**2.0)", "I(-x**2)"),
    *("np.square(x)", "square(x - 1)", "np.power(x, 2)", "np.multiply(x, x)", "I(x * (1 - x))"),
    *("I((x - 3)**2)", "I((x - CENTRE)**2)", "I((x - x.mean())**2)", "I(scale(x)**2)"),
    *("scale(x**2)", "I((x / 10**3)**2)", "I((x / sqrt(2))**2)"),
]


def rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(1, 5, (200, 4)), columns=list("xzwy"))
    levels = {name: rng.choice(list("pqr"), 200) for name in "gh"}
    return data.assign(k=rng.integers(1, 6, 200), **levels)


def needs(right):
    blueprint = fm.ols(f"y ~ {right}", rows()).sample.blueprint
    last = read_formula("~" + right.rpartition(" + ")[2]).terms[0]
    return {term.label for term in Prerequisites(blueprint).closed([last]) - {last}}


def completed(right):
    return complete(read_formula(f"y ~ {right}"), "add", frozenset("gh"), frozenset("xzwkgh"))


def fitted(right, hierarchy="off"):
    with muted():
        return fm.ols(f"y ~ {right}", rows(), hierarchy=hierarchy).fit()


@pytest.mark.parametrize("square", [*SQUARES, "I(x**DEGREE)"])
def test_a_square_needs_its_base(square):
    assert needs(f"x + z + {square}") == {"x"}


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("x + z + w + I(x * z)", {"x", "z"}),
        ("x + z + w + I((x - 1) * (z - 2) / 5)", {"x", "z"}),
        ("x + np.square(x) + z + I(x * x * x)", {"x", "np.square(x)"}),
        ("x * z + w + I(x * x * z)", {"x", "z", "x:z"}),
        ("x * g + I(x * x) + I(x * x):g", {"x", "g", "x:g", "I(x * x)"}),
        ("x + log(x) + I(np.log(x)**2)", {"log(x)"}),
        ("I(x - 3) + I(x**2)", {"I(x - 3)"}),
        ("x + I(2 * x) + I(x**2)", {"x"}),
        ("ns(x, df=3) + z + I(x * z)", {"ns(x, df=3)", "z"}),
        ("x + z + I(x / z)", set()),
        ("x + z + I(x - z)", set()),
        ("x + poly(x, 2)", set()),
        ("x + sqrt(x)", set()),
    ],
)
def test_what_a_term_needs(right, expected):
    assert needs(right) == expected


@pytest.mark.parametrize(
    ("right", "added"),
    [
        ("x + I(x - 3):z", ["z"]),
        ("x + I(x / CENTRE):g", ["g"]),
        ("I(x - x.mean()) + x:z", ["z"]),
        ("x + w + I(x + w):z", ["z"]),
        ("x + I(x + w):z", ["I(x + w)", "z"]),
        ("x + I(x - w):z", ["I(x - w)", "z"]),
        ("x + I(x * x) + I((x - 3)**2):z", ["z"]),
        ("I(x * x) + I((x - 3)**2):z", ["I((x - 3) ** 2)", "z"]),
        ("poly(x - 1, 2) + np.square(x):z", ["z"]),
        ("poly(log(x), 2) + np.log(x):z", ["z"]),
        ("C(k) + I((k - 3)**2):z", ["z"]),
        ("I(x * z) + x:z:w", ["x", "z", "w", "x:w", "z:w"]),
        ("g + h + I(g + h):x", ["I(g + h)", "x"]),
    ],
)
def test_what_completion_adds(right, added):
    assert [term.label for term in completed(right).added] == added


def test_a_saved_fit_keeps_its_terms(cars, tmp_path):
    """Version 0.1.0 wrote the old file, and added the aliased `I(wt - 3)`."""
    old = fm.load(Path(__file__).with_name("shifted_margin.json"))
    with muted():
        fm.ols(old.formula, cars).fit().save(tmp_path / "new.json")
        new = fm.load(tmp_path / "new.json")
        close(new.predict(cars), old.predict(cars))
    assert old.terms == ["wt", "I(wt - 3)", "hp", "I(wt - 3):hp"]
    assert new.terms == ["wt", "hp", "I(wt - 3):hp"]


@pytest.mark.parametrize("seed", range(60))
def test_completion_spans_every_margin_and_adds_nothing_aliased(seed):
    rng = np.random.default_rng(seed)
    pool = ["x", "I(x - 3)", "I(2 * x + w)", "w", "I(x * w)", "poly(x, 2)", *SQUARES[:13:3]]
    *mains, crossed = rng.choice(pool, rng.integers(2, 5), replace=False)
    other = rng.choice(["z", "g"])
    written = " + ".join(mains)
    found = fitted(f"{written} + {crossed}:{other}", "add")
    whole = fitted(f"{written} + {crossed} * {other}")
    assert found.rank == whole.rank
    assert found.rss == pytest.approx(whole.rss)
    if crossed != "poly(x, 2)":  # half of which may be there already
        assert found.params.isna().sum() == fitted(written).params.isna().sum()


@pytest.mark.parametrize(
    "monster",
    ["((((x + z + w)**99)**99)**99)", "(((9**99)**99)**99 * x)", "(x * 1e999)", "(x / 0)"],
)
def test_what_is_too_large_to_multiply_out_is_a_variable_of_its_own(monster):
    assert "z" in [term.label for term in completed(f"x + I{monster}:z").added]
