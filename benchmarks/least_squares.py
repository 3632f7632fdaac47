"""Least squares from a data frame to a printed summary, and the cost of importing."""

import os
import subprocess
import sys
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer

ROWS = 1_000_000
MEMORY_MB = 150
SMALL = "y ~ x0 + x1 + x2 + g0"


def simulate(
    rng: np.random.Generator, rows: int, *, numeric: int, levels: Sequence[int] = ()
) -> pd.DataFrame:
    """Draw correlated numeric columns x0, x1, ..., categoricals g0, g1, ... and a response y."""
    shared = rng.normal(size=rows)
    columns = {f"x{j}": j + rng.normal(size=rows) + 0.5 * shared for j in range(numeric)}
    y = rng.normal(size=rows) + sum(rng.normal() * x for x in columns.values())
    for j, count in enumerate(levels):
        codes = rng.integers(count, size=rows)
        factor = pd.Categorical.from_codes(codes, [f"level{k:04}" for k in range(count)])
        columns[f"g{j}"] = factor.remove_unused_categories()
        y += rng.normal(size=count)[codes]
    return pd.DataFrame({"y": y, **columns})


def ours(formula: str, frame: pd.DataFrame, *, numeric: int = 0) -> Answer:
    """Fit and print. The slopes also stand alone, for peers that absorb the factors."""
    fit = fm.ols(formula, frame).fit()
    str(fit.summary())
    coef, se = fit.params.to_numpy(), fit.bse.to_numpy()
    slopes = slice(1, numeric + 1)
    return {"coef": coef, "se": se, "slopes": coef[slopes], "slopes_se": se[slopes]}


def statsmodels(formula: str, *, slow: bool = False) -> Peer:
    """Fit and print with statsmodels."""
    terms = ["Intercept", *formula.partition(" ~ ")[2].split(" + ")]

    def run(frame: pd.DataFrame) -> Answer:
        fit = smf.ols(formula, frame).fit()
        str(fit.summary())
        # statsmodels puts factors first; we keep the formula's order.
        order = sorted(fit.params.index, key=lambda name: terms.index(name.partition("[")[0]))
        return {"coef": fit.params[order], "se": fit.bse[order]}

    return Peer("statsmodels", run, slow=slow)


def glum() -> Peer:
    """Fit with glum, which is spared the formula, the standard errors and the summary."""

    def run(data: tuple[pd.DataFrame, pd.Series]) -> Answer:
        fit = GeneralizedLinearRegressor(family="normal", alpha=0, drop_first=True).fit(*data)
        return {"coef": np.r_[fit.intercept_, fit.coef_]}

    return Peer("glum (no SEs)", run, lambda frame: (frame.drop(columns="y"), frame["y"]))


def lm(formula: str, *, slow: bool = False) -> RPeer:
    """Fit and print with R's lm."""
    code = f"""
        result <- summary(lm({formula}, data))
        print(result)
        list(coef = result$coefficients[, 1], se = result$coefficients[, 2])
    """
    # Printing to nowhere is quicker than capture.output.
    return RPeer("R lm", code, "sink(nullfile())", slow=slow)


def fixest(formula: str, absorbed: Sequence[str]) -> RPeer:
    """Fit and print with fixest, which is spared the coefficients of the factors."""
    name, coef, se = "fixest", "coef", "se"
    if absorbed:
        formula += " | " + " + ".join(absorbed)
        name, coef, se = "fixest (factors absorbed)", "slopes", "slopes_se"
    code = f"""
        result <- summary(feols({formula}, data, vcov = "iid", fixef.rm = "none", nthreads = cores))
        print(result)
        list({coef} = coef(result), {se} = se(result))
    """
    return RPeer(name, code, "library(fixest); sink(nullfile())")


def large(
    name: str, numeric: int, levels: Sequence[int], rows: int = ROWS, **targets: float | str
) -> Case:
    """Make a case of many rows with these numeric columns and factors."""
    factors = [f"g{j}" for j in range(len(levels))]
    slopes = "y ~ " + " + ".join(f"x{j}" for j in range(numeric))
    formula = " + ".join([slopes, *factors])
    peers = [fixest(slopes, factors), glum()]
    if sum(levels) < 100:  # Beyond that, the dense design takes gigabytes.
        peers += [lm(formula, slow=True), statsmodels(formula, slow=True)]
    data = partial(simulate, numeric=numeric, levels=levels)
    fit = partial(ours, formula, numeric=numeric)
    return Case(name, data, rows, fit, peers, memory_target=MEMORY_MB, **targets)


def with_text(case: Case) -> Case:
    """Set a case's factors given as text against the same given as categoricals."""

    def data(rng: np.random.Generator, rows: int) -> pd.DataFrame:
        frame = case.data(rng, rows)
        return frame.astype(dict.fromkeys(frame.select_dtypes("category"), str))

    def as_categoricals(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))

    peers = [Peer("formulae on categoricals", case.ours, as_categoricals)]
    name = f"{case.name}_as_text"
    return Case(name, data, case.rows, case.ours, peers, 1 / 1.5, memory_target=MEMORY_MB)


def fresh_python(code: str, _: pd.DataFrame) -> Answer:
    """Start Python and run a line. The warm-up leaves bytecode, as an installation has."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)
    return {}


def importing(name: str, code: str) -> Case:
    """Make a case of an import in a fresh process."""
    peers = [
        Peer("pandas", partial(fresh_python, "import pandas")),
        Peer("statsmodels", partial(fresh_python, "import statsmodels.formula.api")),
    ]
    run = partial(fresh_python, code)
    return Case(name, lambda rng, rows: pd.DataFrame(), 0, run, peers, 1 / 1.4, against="pandas")


TWO_FACTORS = large("two_factors", 10, [10, 50], target=3)

CASES = [
    Case(
        "mtcars",
        data=lambda rng, rows: fm.datasets.load("mtcars"),
        rows=32,
        ours=partial(ours, "mpg ~ wt + I(wt**2) + C(cyl) + wt:hp"),
        # The peers must be told of hp, which the hierarchy principle adds for us.
        peers=[
            lm("mpg ~ wt + I(wt^2) + factor(cyl) + hp + wt:hp"),
            statsmodels("mpg ~ wt + I(wt ** 2) + C(cyl) + hp + wt:hp"),
        ],
        target=2,
    ),
    Case(
        "60_rows",
        data=partial(simulate, numeric=3, levels=[4]),
        rows=60,
        ours=partial(ours, SMALL),
        peers=[lm(SMALL), statsmodels(SMALL)],
        target=3,
    ),
    TWO_FACTORS,
    with_text(TWO_FACTORS),
    large("numeric_27", 27, [], rows=800_000, target=22, against="fixest"),
    large("three_factors", 8, [6, 25, 90], rows=800_000, target=8),
    large("1700_levels", 6, [1700], rows=800_000, target=8, against="glum (no SEs)"),
    importing("import", "import formulae"),
    # The package loads its parts on first use, so this is the fairer figure.
    importing("import_ols", "from formulae import ols"),
]
