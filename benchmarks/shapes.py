"""Least squares on awkward shapes, and what follows a fit: robust errors, tests and intervals."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer
from benchmarks.least_squares import ROWS, simulate

SLOPES = " + ".join(f"x{j}" for j in range(5))


def draw(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Five numeric columns, three factors, weights, a calendar year and two redundant columns."""
    frame = simulate(rng, rows, numeric=5, levels=[10, 50, max(2, min(2000, rows // 20))])
    return frame.assign(
        w=rng.uniform(0.5, 2, rows),
        year=rng.integers(2000, 2021, rows).astype(float),
        total=frame["x0"] + frame["x1"],
        size=np.sqrt(frame["g2"].cat.codes.astype(float)),
        time=np.arange(rows),
    )


def ours(formula: str, frame: pd.DataFrame, weights: str | None = None, **how: Any) -> Answer:
    """Fit and print, and give the slope that every case has."""
    fit = fm.ols(formula, frame, weights=weights).fit(**how)
    str(fit.summary())
    return {"slope": fit.params["x4"], "se": fit.bse["x4"]}


def fixest(formula: str, more: str = 'vcov = "iid"', *, se: bool = True) -> RPeer:
    """Fit and print with fixest, which absorbs the factors after a bar."""
    code = f"""
        result <- summary(feols({formula}, data, {more}, fixef.rm = "none", nthreads = cores))
        print(result)
        list(slope = coef(result)[["x4"]]{', se = se(result)[["x4"]]' if se else ""})
    """
    name = "fixest (factors absorbed)" if "|" in formula else "fixest"
    return RPeer(name, code, "library(fixest); setFixest_notes(FALSE); sink(nullfile())")


def fitted(name: str, right: str, peer: RPeer, **options: Any) -> Case:
    """A case that fits the slopes and some more terms."""
    return Case(name, draw, ROWS, partial(ours, f"y ~ {SLOPES} + {right}", **options), [peer], 2)


def after(name: str, call: Callable[..., Any], peer: Callable[..., Any], rows: int) -> Case:
    """A case that fits a model with an interaction and then calls something on the fit."""
    formula = f"y ~ {SLOPES} + g0 + x4:g0"

    def run(make: Callable[..., Any], then: Callable[..., Any], frame: pd.DataFrame) -> Answer:
        return {"value": then(make(formula, frame).fit(), frame)}

    peers = [Peer("statsmodels", partial(run, smf.ols, peer))]
    return Case(name, draw, rows, partial(run, fm.ols, call), peers, 2)


def by_term(kind: int) -> Case:
    """A type of ANOVA, compared on the term that both libraries put last."""
    return after(
        f"anova_{kind}",
        lambda fit, _: fm.anova(fit, type=kind).frame.loc["x4:g0", "sum_sq"],
        lambda fit, _: sm.stats.anova_lm(fit, typ=kind).loc["x4:g0", "sum_sq"],
        ROWS // 10,
    )


WIDE = "y ~ " + " + ".join(f"x{j}" for j in range(500))

CASES = [
    Case(
        "500_columns",
        partial(simulate, numeric=500),
        100_000,
        partial(ours, WIDE),
        [fixest(WIDE)],
        2,
    ),
    fitted("factor_by_factor", "g0 * g1", fixest(f"y ~ {SLOPES} | g0^g1")),
    fitted("factor_by_number", "g1 * x0", fixest("y ~ x1 + x2 + x3 + x4 | g1[x0]")),
    fitted(
        "weights",
        "g0 + g1",
        fixest(f"y ~ {SLOPES} | g0 + g1", 'vcov = "iid", weights = ~w'),
        weights="w",
    ),
    fitted("splines", "bs(w, df=8)", fixest(f"y ~ {SLOPES} + splines::bs(w, df = 8)")),
    fitted(
        "ill_conditioned",
        "year + I(year**2) + g2",
        fixest(f"y ~ {SLOPES} + year + I(year^2) | g2"),
    ),
    fitted("aliased", "g2 + total + size", fixest(f"y ~ {SLOPES} + total + size | g2")),
    fitted("hc1", "g0 + g1", fixest(f"y ~ {SLOPES} | g0 + g1", 'vcov = "HC1"'), cov_type="HC1"),
    fitted(
        "clustered",
        "g0 + g1",
        fixest(f"y ~ {SLOPES} | g0 + g1", "cluster = ~g2"),
        cov_type="cluster",
        groups="g2",
    ),
    fitted(
        "newey_west",
        "w",
        fixest(f"y ~ {SLOPES} + w", "vcov = NW(5) ~ time", se=False),
        cov_type="HAC",
        maxlags=5,
    ),
    *map(by_term, (1, 2, 3)),
    after(
        "intervals",
        lambda fit, frame: fit.predict(frame, interval="prediction")["upper"],
        lambda fit, frame: fit.get_prediction(frame).conf_int(obs=True)[:, 1],
        ROWS,
    ),
    after(
        "influence",
        lambda fit, _: fit.augment()["cooks_d"],
        lambda fit, _: fit.get_influence().cooks_distance[0],
        ROWS,
    ),
]
