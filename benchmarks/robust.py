"""Robust regressions, classifiers and components, from a data frame to a printed summary."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm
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


def in_r(name: str, call: str, figure: str, tolerance: float = 1e-6, shown: str = "fit") -> RPeer:
    """A call, what to compare, and what is `shown`, which is what our summary has."""
    code = f"fit <- {call}; print({shown}); list(figure = c({figure}))"
    return RPeer(f"R {name}", code.replace("TERMS", TERMS), "sink(nullfile())", tolerance=tolerance)


def classifier(kind: type, *tables: str) -> Peer:
    """A classifier of scikit-learn, with the formula by patsy and the tables by pandas."""

    def run(frame: pd.DataFrame) -> Answer:
        fit = kind().fit(patsy.dmatrix(f"0 + {TERMS}", frame), frame["kind"])
        for name in tables:
            str(pd.DataFrame(getattr(fit, name)))
        return {"figure": getattr(fit, tables[0]).ravel()}

    return Peer("scikit-learn", run)


def principal(frame: pd.DataFrame) -> Answer:
    """The same for principal components. scikit-learn's scaling divides by n."""
    fit = PCA().fit(scale(patsy.dmatrix(f"0 + {TERMS}", frame)))
    str(pd.DataFrame(fit.explained_variance_ratio_))
    str(pd.DataFrame(fit.components_[:6].T))
    return {"figure": fit.explained_variance_ * (1 - 1 / len(frame))}


def their_rlm(frame: pd.DataFrame) -> Answer:
    """Fit and print with statsmodels."""
    fit = sm.RLM.from_formula(f"y ~ {TERMS}", frame).fit()
    str(fit.summary())
    return {"figure": fit.params}


def reduced(name: str) -> RPeer:
    """The pls package, with three components."""
    call = f"pls::{name}(y ~ TERMS, 3, data = data, scale = TRUE)"
    return in_r(name, call, "cor(fitted(fit)[, 1, 3], data$y)^2", shown="{summary(fit); coef(fit)}")


PFN = in_r("pfn", 'quantreg::rq(y ~ TERMS, data = data, method = "pfn")', "coef(fit)", 1e-4)
NID = 'summary(quantreg::rq(y ~ TERMS, data = data, method = "pfn"), se = "nid")'
PFN_ERRORS = replace(in_r("pfn with errors", NID, "coef(fit)[, 1]", 1e-4), slow=True)
RQ = in_r("rq", 'summary(quantreg::rq(y ~ TERMS, data = data), se = "nid")', "coef(fit)[, 1]")
RLM = in_r("rlm", "summary(MASS::rlm(y ~ TERMS, data))", "coef(fit)[, 1]", 1e-2)
WORK = {
    "rlm": (
        partial(ours, "rlm", "y", "params"),
        [RLM, Peer("statsmodels", their_rlm, tolerance=1e-2)],
    ),
    "lda": (
        partial(ours, "lda", "kind", "means"),
        [
            classifier(LinearDiscriminantAnalysis, "means_", "priors_", "scalings_"),
            in_r("lda", "MASS::lda(factor(kind) ~ TERMS, data)", "t(fit$means)"),
        ],
    ),
    "qda": (
        partial(ours, "qda", "kind", "means"),
        [
            classifier(QuadraticDiscriminantAnalysis, "means_", "priors_"),
            in_r("qda", "MASS::qda(factor(kind) ~ TERMS, data)", "t(fit$means)"),
        ],
    ),
    "naive_bayes": (
        partial(ours, "naive_bayes", "kind", "means"),
        [
            classifier(GaussianNB, "theta_", "class_prior_", "var_"),
            in_r(
                "naiveBayes",
                "e1071::naiveBayes(kind ~ TERMS, data)",
                "t(sapply(fit$tables, `[`, , 1))",
            ),
        ],
    ),
    "pca": (
        partial(ours, "pca", "", "variances"),
        [
            Peer("scikit-learn", principal),
            in_r(
                "prcomp",
                "summary(prcomp(~ TERMS, data, scale. = TRUE))",
                "fit$sdev^2",
                shown="{print(fit); fit$rotation[, 1:6]}",
            ),
        ],
    ),
    "pcr": (partial(ours, "pcr", "y", "rsquared", components=3), [reduced("pcr")]),
    "pls": (partial(ours, "pls", "y", "rsquared", components=3), [reduced("plsr")]),
}
MEDIAN = partial(ours, "quantreg", "y", "params")

CASES = [
    Case("quantreg", simulate, 900_000, MEDIAN, [PFN, PFN_ERRORS], target=3, against="R pfn"),
    Case("quantreg_small", simulate, 200, MEDIAN, [RQ], target=2),
    *(
        Case(name + suffix, simulate, rows, *work, target=2)
        for name, work in WORK.items()
        for suffix, rows in (("", 500_000), ("_small", 200))
    ),
]
