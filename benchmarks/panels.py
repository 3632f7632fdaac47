"""Absorbed factors, from a data frame to a printed summary with clustered errors."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import formulae as fm
from benchmarks.harness import Answer, Case, RPeer

Simulate = Callable[[np.random.Generator, int], pd.DataFrame]


def with_outcomes(rng: np.random.Generator, **factors: np.ndarray) -> pd.DataFrame:
    """Draw two predictors that go with the factors' effects, a number `y` and a `count`."""
    effects = sum(rng.normal(0, 0.4, codes.max() + 1)[codes] for codes in factors.values())
    x1, x2 = rng.normal(size=(2, len(effects))) + effects / 2
    mean = 0.3 * x1 - 0.2 * x2 + effects
    outcomes = {"y": rng.normal(mean), "count": rng.poisson(np.exp(mean))}
    return pd.DataFrame({**factors, "x1": x1, "x2": x2, **outcomes})


def crossed(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Draw three factors at random: 150,000, 900 and 14 levels on 2,000,000 rows."""
    sizes = {"id": rows * 3 // 40, "firm": min(900, rows // 20), "year": 14}
    return with_outcomes(rng, **{x: rng.integers(size, size=rows) for x, size in sizes.items()})


def text_ids(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """The same, with the widest factor as text."""
    return crossed(rng, rows).assign(id=lambda frame: "w" + frame["id"].astype(str))


def rare_moves(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Draw ten years of workers, each with a 2% chance a year of moving to a nearby firm."""
    shape = rows // 10, 10
    n_firms = rows // 100
    moves = rng.integers(-3, 4, shape) * (rng.random(shape) < 0.02)
    firm = (rng.integers(n_firms, size=(shape[0], 1)) + moves.cumsum(axis=1)) % n_firms
    return with_outcomes(rng, id=np.arange(shape[0]).repeat(10), firm=firm.ravel())


def ours(backend: str, formula: str, frame: pd.DataFrame) -> Answer:
    """Fit and print."""
    fit = fm.fit(formula, frame, backend, cov_type="cluster", groups="id")
    str(fit.summary())
    return {"params": fit.params}


def case(
    name: str, data: Simulate, rows: int, formula: str, target: float | None, backend: str = "ols"
) -> Case:
    """Make a case against fixest, which stops at a looser tolerance."""
    code = f"""
        fit <- {"feols" if backend == "ols" else "fepois"}({formula}, data, vcov = ~id)
        capture.output(summary(fit))
        list(params = unname(coef(fit)))
    """
    setup = "library(fixest); setFixest_notes(FALSE); setFixest_nthreads(cores)"
    peers = [RPeer("fixest", code, setup, slow=data is rare_moves, tolerance=1e-4)]
    return Case(name, data, rows, partial(ours, backend, formula), peers, target)


CASES = [
    case("three_factors", crossed, 2_000_000, "y ~ x1 + x2 | id + firm + year", 2.5),
    case("text_ids", text_ids, 2_000_000, "y ~ x1 + x2 | id + firm + year", None),
    case("rare_moves", rare_moves, 1_200_000, "y ~ x1 + x2 | id + firm", 5),
    case("poisson", crossed, 1_000_000, "count ~ x1 + x2 | id + firm + year", 2, "poisson"),
    case("small_panel", crossed, 200, "y ~ x1 + x2 | id + year", 2),
]
