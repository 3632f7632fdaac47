"""The multivariate methods against scikit-learn and dense algebra, on seeded problems."""

import os

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from sklearn.cross_decomposition import PLSRegression
from support import close

import formulae as fm

pytestmark = pytest.mark.parametrize("seed", range(2 * int(os.getenv("FORMULAE_TEST_SCALE", "1"))))


def problem(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(60, 300)
    width = rng.integers(3, 8)
    x = rng.normal(size=(n, width)) @ (np.eye(width) + rng.uniform(0, 0.5, (width, width)))
    y = x @ rng.normal(size=width) + rng.normal(size=n)
    x = x * 10 ** rng.uniform(-1, 1, width) + rng.normal(0, 50, width)
    return x, y, pd.DataFrame(x).add_prefix("x")


def test_components_are_those_of_the_singular_value_decomposition(seed):
    x, y, data = problem(seed)
    u, lengths, _ = np.linalg.svd((x - x.mean(axis=0)) / x.std(axis=0, ddof=1), False)
    close(fm.pca("~ .", data).fit().scores.abs(), np.abs(u * lengths), 1e-6, 1e-9)
    data = data.assign(y=y)
    close(fm.pcr("y ~ .", data, components=2).fit().predict(), y.mean() + u[:, :2] @ (y @ u[:, :2]))
    close(
        fm.pls("y ~ .", data, components=2).fit().predict(), PLSRegression(2).fit(x, y).predict(x)
    )


def test_posteriors_follow_bayes_rule(seed):
    x, y, data = problem(seed)
    kind = np.digitize(y, np.quantile(y, [0.25, 0.6]))
    classes = [x[kind == k] for k in range(3)]
    pooled = sum(np.cov(own.T) * (len(own) - 1) for own in classes) / (len(x) - 3)
    covariances = {
        "lda": lambda _: pooled,
        "qda": lambda own: np.cov(own.T),
        "naive_bayes": lambda own: own.var(axis=0, ddof=1),
    }
    for backend, of in covariances.items():
        joint = [len(own) * multivariate_normal.pdf(x, own.mean(0), of(own)) for own in classes]
        fit = fm.fit("kind ~ .", data.assign(kind=kind), backend)
        close(fit.predict().T, joint / np.sum(joint, axis=0), 1e-6)
