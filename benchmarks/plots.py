"""Plots from a data frame to a finished PNG, and a paper's table, on 32 and 1,000,000 rows."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy
import statsmodels.formula.api as smf
from statsmodels.graphics.regressionplots import plot_partregress
from statsmodels.iolib.summary2 import summary_col

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer
from benchmarks.least_squares import simulate

FORMULA = "y ~ x0 + x1 + x2"
SIZES = {"small": 32, "large": 1_000_000}

mpl.use("Agg")


def rendered(drawn: Any, fit: Any) -> Answer:
    """Write a figure, or that of some axes, as a PNG."""
    drawn.figure.savefig(io.BytesIO(), format="png")
    plt.close("all")
    return {"coef": fit.params.to_numpy()}


def ours(draw: Callable[[Any], Any], frame: pd.DataFrame) -> Answer:
    """Fit and draw."""
    fit = fm.ols(FORMULA, frame).fit()
    return rendered(draw(fit), fit)


def statsmodels(draw: Callable[[Any, pd.DataFrame], Any], slow: bool) -> Peer:
    """Fit with statsmodels, and draw."""

    def run(frame: pd.DataFrame) -> Answer:
        fit = smf.ols(FORMULA, frame).fit()
        return rendered(draw(fit, frame), fit)

    return Peer("statsmodels", run, slow=slow)


def r(code: str, inches: tuple[float, float], *, slow: bool) -> RPeer:
    """Fit with lm, and draw a PNG of our size."""
    device = f"png(tempfile(), {inches[0]}, {inches[1]}, 'in', res = 100)"
    timed = f"fit <- lm({FORMULA}, data); {device}; {code}; dev.off(); list(coef = coef(fit))"
    return RPeer("R", timed, setup="library(car)", slow=slow)


def four_panels(fit: Any, frame: pd.DataFrame) -> Any:
    """R's panels with matplotlib's quickest markers, spared the smooths and the labels."""
    influence = fit.get_influence()
    standard = influence.resid_studentized_internal
    quantiles = scipy.special.ndtri((np.arange(len(frame)) + 0.5) / len(frame))
    pairs = [
        (fit.fittedvalues, fit.resid),
        (quantiles, np.sort(standard)),
        (fit.fittedvalues, np.sqrt(np.abs(standard))),
        (influence.hat_matrix_diag, standard),
    ]
    figure, axes = plt.subplots(2, 2, figsize=(9.2, 7.2), layout="constrained")
    for ax, (x, y) in zip(axes.flat, pairs, strict=True):
        ax.plot(x, y, ".")
    return figure


def effect(fit: Any, frame: pd.DataFrame) -> Any:
    """The data, the line and its band."""
    grid = pd.DataFrame({"x0": np.linspace(frame.x0.min(), frame.x0.max(), 200)})
    found = fit.get_prediction(grid.assign(**frame[["x1", "x2"]].median()))
    ax = plt.subplots(layout="constrained")[1]
    ax.plot(frame.x0, frame.y, ".", grid.x0, found.predicted_mean)
    ax.fill_between(grid.x0, *found.conf_int().T, alpha=0.2)
    return ax


def added_variable(_: Any, frame: pd.DataFrame) -> Any:
    """Statsmodels' own plot."""
    return plot_partregress("y", "x0", ["x1", "x2"], frame, obs_labels=False, result_object=False)


def intervals(fit: Any, _: pd.DataFrame) -> Any:
    """The slopes with error bars."""
    ax, slopes = plt.subplots(figsize=(6.4, 2.4), layout="constrained")[1], fit.params[1:]
    ax.errorbar(slopes, slopes.index, xerr=slopes - fit.conf_int()[0][1:], fmt="o")
    return ax


def table(ols: Callable[..., Any], tabulate: Callable[..., Any], frame: pd.DataFrame) -> Answer:
    """Fit two models and print them side by side."""
    fits = [ols(formula, frame).fit() for formula in ("y ~ x0", FORMULA)]
    str(tabulate(fits))
    return {"coef": fits[1].params.to_numpy()}


def cases(size: str, rows: int) -> list[Case]:
    """Each call on so many rows."""
    slow = rows > 10_000
    r_panels = r("par(mfrow = c(2, 2)); plot(fit)", (9.2, 7.2), slow=slow)
    jobs = {
        "diagnostics": (
            partial(ours, lambda fit: fit.plot()),
            [statsmodels(four_panels, slow), r_panels],
        ),
        "effect": (partial(ours, lambda fit: fit.plot_effect("x0")), [statsmodels(effect, slow)]),
        "added_variable": (
            partial(ours, lambda fit: fit.plot_added_variable("x0")),
            [statsmodels(added_variable, slow), r("avPlot(fit, 'x0')", (6.4, 4.8), slow=slow)],
        ),
        "coefficients": (
            partial(ours, lambda fit: fit.plot_coefficients()),
            [statsmodels(intervals, slow)],
        ),
        "table": (
            partial(table, fm.ols, lambda fits: fm.regression_table(*fits)),
            [Peer("statsmodels", partial(table, smf.ols, partial(summary_col, stars=True)))],
        ),
    }
    data = partial(simulate, numeric=3)
    return [Case(f"{name}_{size}", data, rows, *job) for name, job in jobs.items()]


CASES = [case for size, rows in SIZES.items() for case in cases(size, rows)]
