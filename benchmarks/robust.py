"""Robust regressions, classifiers and components, from a data frame to a printed summary."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import scale

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer

COLUMNS = [f"x{j}" for j in range(11)]
TERMS = " + ".join(COLUMNS)


def simulate(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Draw a response with heavy tails, and three classes that cut it."""
    x = rng.normal(size=(rows, len(COLUMNS)))
    y = x.sum(axis=1) + rng.standard_t(3, rows)
    kind = pd.Categorical.from_codes(np.digitize(y, [-1.5, 1.5]), ["a", "b", "c"])
    return pd.DataFrame(x, columns=COLUMNS).assign(y=y, kind=kind)


def ours(backend: str, response: str, figure: str, frame: pd.DataFrame, **options) -> Answer:
    """Fit and print."""
    fit = fm.fit(f"{response} ~ {TERMS}", frame, backend, **options)
    str(fit.summary())
    return {"figure": np.ravel(getattr(fit, figure))}


def in_r(name: str, call: str, figure: str, tolerance: float = 1e-6) -> RPeer:
    """A call that is printed, and what to compare."""
    code = f"fit <- {call}; capture.output(print(fit)); list(figure = c({figure}))"
    return RPeer(f"R {name}", code.replace("TERMS", TERMS), tolerance=tolerance)


def classifier(kind: type, means: str) -> Peer:
    """A classifier of scikit-learn, which is spared the formula and the summary."""

    def run(frame: pd.DataFrame) -> Answer:
        return {"figure": getattr(kind().fit(frame[COLUMNS], frame["kind"]), means).ravel()}

    return Peer("scikit-learn", run)


def principal(frame: pd.DataFrame) -> Answer:
    """Standardise and decompose with scikit-learn, whose scaling divides by n."""
    return {"figure": PCA().fit(scale(frame[COLUMNS])).explained_variance_ * (1 - 1 / len(frame))}


def reduced(name: str) -> RPeer:
    """The pls package, with three components."""
    call = f"pls::{name}(y ~ TERMS, 3, data = data, scale = TRUE)"
    return in_r(name, call, "cor(fitted(fit)[, 1, 3], data$y)^2")


PFN = in_r("pfn", 'quantreg::rq(y ~ TERMS, data = data, method = "pfn")', "coef(fit)", 1e-4)
RQ = in_r("rq", 'summary(quantreg::rq(y ~ TERMS, data = data), se = "nid")', "coef(fit)[, 1]")
RLM = in_r("rlm", "summary(MASS::rlm(y ~ TERMS, data))", "coef(fit)[, 1]", 1e-2)
WORK = {
    "rlm": (partial(ours, "rlm", "y", "params"), [RLM]),
    "lda": (
        partial(ours, "lda", "kind", "means"),
        [
            classifier(LinearDiscriminantAnalysis, "means_"),
            in_r("lda", "MASS::lda(factor(kind) ~ TERMS, data)", "t(fit$means)"),
        ],
    ),
    "qda": (
        partial(ours, "qda", "kind", "means"),
        [
            classifier(QuadraticDiscriminantAnalysis, "means_"),
            in_r("qda", "MASS::qda(factor(kind) ~ TERMS, data)", "t(fit$means)"),
        ],
    ),
    "naive_bayes": (
        partial(ours, "naive_bayes", "kind", "means"),
        [classifier(GaussianNB, "theta_")],
    ),
    "pca": (
        partial(ours, "pca", "", "variances"),
        [
            Peer("scikit-learn", principal),
            in_r("prcomp", "summary(prcomp(~ TERMS, data, scale. = TRUE))", "fit$sdev^2"),
        ],
    ),
    "pcr": (partial(ours, "pcr", "y", "rsquared", components=3), [reduced("pcr")]),
    "pls": (partial(ours, "pls", "y", "rsquared", components=3), [reduced("plsr")]),
}
MEDIAN = partial(ours, "quantreg", "y", "params")

CASES = [
    Case("quantreg", simulate, 900_000, MEDIAN, [PFN], target=3),
    Case("quantreg_small", simulate, 200, MEDIAN, [RQ], target=2),
    *(
        Case(name + suffix, simulate, rows, *work, target=2)
        for name, work in WORK.items()
        for suffix, rows in (("", 500_000), ("_small", 200))
    ),
]
