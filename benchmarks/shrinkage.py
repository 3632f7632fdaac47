"""Cross-validated paths of 100 penalties, from a data frame to the chosen coefficients.

The peers are handed ready matrices, and everyone uses the same ten folds. The peers stop at their
default tolerances, so the least cross-validated error is compared, and not the coefficients.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import scale

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer

FOLDS = 10


def simulate(
    rng: np.random.Generator, rows: int, *, columns: int, useful: int, family: str = "gaussian"
) -> pd.DataFrame:
    """Draw correlated columns x0, x1, ..., a response y that the first few explain, and folds."""
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    signal = x[:, :useful] @ rng.normal(size=useful) * 2 / np.sqrt(useful)
    y = {
        "gaussian": lambda: signal + rng.normal(size=rows),
        "binomial": lambda: rng.binomial(1, expit(signal)),
        "poisson": lambda: rng.poisson(np.exp(signal / 4)),
        "multinomial": lambda: np.argmax(
            np.column_stack((signal, x[:, 0], -x[:, 1], 0 * signal)) + rng.gumbel(size=(rows, 4)), 1
        ),
    }[family]()
    return pd.DataFrame(x).add_prefix("x").assign(y=y, fold=np.arange(rows) % FOLDS)


def ours(family: str, frame: pd.DataFrame) -> Answer:
    """Cross-validate, fit and print."""
    fit = fm.lasso("y ~ . - fold", frame, family=family, folds="fold", progress=False).fit()
    str(fit.summary())
    return {"error": [fit.cv["error"].min()]}


def scikit_learn(depth: float, *, slow: bool = False) -> Peer:
    """LassoCV, on a path as deep as ours."""

    def prepare(frame: pd.DataFrame) -> tuple[np.ndarray, ...]:
        x = np.asfortranarray(scale(frame.drop(columns=["y", "fold"])))
        return x, frame["y"].to_numpy(), frame["fold"].to_numpy()

    def run(data: tuple[np.ndarray, ...]) -> Answer:
        x, y, folds = data
        fit = LassoCV(eps=depth, cv=PredefinedSplit(folds), n_jobs=-1).fit(x, y)
        return {"error": [fit.mse_path_.mean(axis=1).min()]}

    return Peer("scikit-learn", run, prepare, slow, tolerance=0.05)


def glmnet(family: str) -> RPeer:
    """cv.glmnet."""
    setup = 'library(glmnet); x <- as.matrix(data[startsWith(names(data), "x")])'
    fit = f'cv.glmnet(x, data$y, family = "{family}", foldid = data$fold + 1)'
    code = f"list(error = min({fit}$cvm))"
    return RPeer("glmnet", code, setup, tolerance=0.01)


def case(
    name: str, family: str, rows: int, columns: int, target: float | None, *others: Peer
) -> Case:
    """A lasso beside glmnet and any other peers."""
    data = partial(simulate, columns=columns, useful=min(20, columns // 2), family=family)
    peers = [*others, glmnet(family)]
    return Case(name, data, rows, partial(ours, family), peers, target)


CASES = [
    case("lasso", "gaussian", 100_000, 100, 12, scikit_learn(1e-4)),
    case("lasso_long", "gaussian", 300_000, 40, 12, scikit_learn(1e-4)),
    case("lasso_200_columns", "gaussian", 50_000, 200, 12, scikit_learn(1e-4)),
    case("lasso_medium", "gaussian", 20_000, 60, 12, scikit_learn(1e-4)),
    case("logistic_lasso", "binomial", 20_000, 50, 1),
    case("logistic_lasso_small", "binomial", 1_000, 20, 1),
    case("wide_lasso", "gaussian", 200, 5_000, 1, scikit_learn(1e-2, slow=True)),
    case("wide_logistic_lasso", "binomial", 200, 5_000, 1.5),
    case("wide_logistic_lasso_300", "binomial", 300, 3_000, 1.5),
    case("multinomial_lasso", "multinomial", 10_000, 30, 1),
    case("multinomial_lasso_small", "multinomial", 500, 10, 1),
    case("poisson_lasso", "poisson", 5_000, 30, None),
]
