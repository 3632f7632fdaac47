"""Choosing a model: stepwise, best subsets and cross-validation, from a frame to the choice."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer

ROWS = 100_000


def simulate(
    rng: np.random.Generator,
    rows: int,
    *,
    terms: int = 40,
    chained: bool = False,
    tied: bool = False,
    binary: bool = False,
) -> pd.DataFrame:
    """Draw correlated columns x0, x1, ..., half of which bear on y.

    All pairs have a correlation of 0.5, or if `chained`, neighbours have 0.8. With `tied` slopes,
    very many subsets fit almost equally well, which is the hard case for branch and bound.
    """
    apart = np.abs(np.subtract.outer(np.arange(terms), np.arange(terms)))
    correlation = 0.8**apart if chained else np.where(apart, 0.5, 1)
    x = rng.normal(size=(rows, terms)) @ np.linalg.cholesky(correlation).T
    slopes = np.ones(terms) if tied else rng.normal(size=terms)
    signal = x @ (slopes * rng.permutation(np.arange(terms) % 2))
    y = (signal / 4 > rng.logistic(size=rows)) * 1 if binary else signal + rng.normal(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def stepwise(backend: str, frame: pd.DataFrame) -> Answer:
    """Fit all the terms, and search in both directions by AIC."""
    chosen = fm.step(fm.fit("y ~ .", frame, backend))
    return {"aic": [chosen.aic], "coef": chosen.params.sort_values()}


def r_step(call: str) -> RPeer:
    """The same search in R."""
    code = f"""
        chosen <- step({call}, direction = "both", trace = 0)
        list(aic = AIC(chosen), coef = sort(coef(chosen)))
    """
    return RPeer("R step", code, slow=True)


def subsets(frame: pd.DataFrame, max_size: int | None = None) -> Answer:
    """The best subset of each size."""
    return {"rss": fm.best_subsets(fm.ols("y ~ .", frame).fit(), max_size).frame["rss"].loc[1:]}


def cross_validation(frame: pd.DataFrame) -> Answer:
    """The error in ten given folds."""
    table = fm.cross_validate(fm.ols("y ~ .", frame), folds=np.arange(len(frame)) % 10)
    return {"rmse": table.frame["rmse"]}


def scikit_learn(data: tuple[np.ndarray, np.ndarray]) -> Answer:
    """The same from ready arrays."""
    x, y = data
    predicted = cross_val_predict(
        LinearRegression(), x, y, cv=PredefinedSplit(np.arange(len(y)) % 10)
    )
    return {"rmse": [np.sqrt(np.mean((y - predicted) ** 2))]}


def leaps(max_size: int = 40, *, slow: bool = False) -> RPeer:
    """The same search by regsubsets."""
    search = f"regsubsets(y ~ ., data, nvmax = {max_size}, really.big = TRUE)"
    return RPeer("leaps", f"list(rss = summary({search})$rss)", "library(leaps)", slow=slow)


CASES = [
    Case("step", simulate, ROWS, partial(stepwise, "ols"), [r_step("lm(y ~ ., data)")], 100),
    Case(
        "step_logistic",
        partial(simulate, terms=20, binary=True),
        20_000,
        partial(stepwise, "logit"),
        [r_step("glm(y ~ ., binomial, data)")],
    ),
    Case("subsets", simulate, ROWS, subsets, [leaps()], 2),
    Case("subsets_chained", partial(simulate, chained=True), ROWS, subsets, [leaps(slow=True)], 2),
    Case("subsets_tied", partial(simulate, terms=30, tied=True), 5_000, subsets, [leaps(30)]),
    Case(
        "subsets_few", partial(simulate, terms=100), 1_000, partial(subsets, max_size=4), [leaps(4)]
    ),
    Case(
        "cross_validate",
        simulate,
        ROWS,
        cross_validation,
        [Peer("scikit-learn", scikit_learn, lambda f: (f.to_numpy()[:, :-1], f["y"].to_numpy()))],
    ),
]
