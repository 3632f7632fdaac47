"""Logistic, Poisson and multinomial regression, from a data frame to a printed summary."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer
from benchmarks.least_squares import ROWS, simulate

NUMERIC, LEVELS = 10, (10, 50)
SLOPES = "y ~ " + " + ".join(f"x{j}" for j in range(NUMERIC))
PROBED = 50
MEMORY_MB = 200
TOLERANCE = 1e-3  # at their defaults, peers take standard errors from the weights of a step earlier


def draw(family: str, rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Draw classes or counts, from a linear predictor with a standard deviation of 1."""
    frame = simulate(rng, rows, numeric=NUMERIC, levels=LEVELS)
    eta = (frame["y"] - frame["y"].mean()) / frame["y"].std()
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.logistic(size=rows) < eta
    return frame.assign(y=y.astype(float))


def ours(formula: str, family: str, frame: pd.DataFrame) -> Answer:
    """Fit and print. The slopes also stand alone, for peers that absorb the factors."""
    fit = fm.glm(formula, frame, family=family).fit()
    str(fit.summary())
    coef, se = fit.params.to_numpy(), fit.bse.to_numpy()
    slopes = slice(1, NUMERIC + 1)
    return {"coef": coef, "se": se, "slopes": coef[slopes], "slopes_se": se[slopes]}


def statsmodels(formula: str, family: str, *, slow: bool = False) -> Peer:
    """Fit and print with statsmodels."""
    terms = ["Intercept", *formula.partition(" ~ ")[2].split(" + ")]

    def run(frame: pd.DataFrame) -> Answer:
        fit = smf.glm(formula, frame, family=getattr(sm.families, family.title())()).fit()
        str(fit.summary())
        order = sorted(fit.params.index, key=lambda name: terms.index(name.partition("[")[0]))
        return {"coef": fit.params[order], "se": fit.bse[order]}

    return Peer("statsmodels", run, slow=slow, tolerance=TOLERANCE)


def glum(family: str) -> Peer:
    """Fit with glum, which is spared the formula, the standard errors and the summary."""

    def run(data: tuple[pd.DataFrame, pd.Series]) -> Answer:
        fit = GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True).fit(*data)
        return {"slopes": fit.coef_[:NUMERIC]}

    def prepare(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
        return frame.drop(columns="y"), frame["y"]

    return Peer("glum (no SEs)", run, prepare, tolerance=TOLERANCE)


def r_glm(formula: str, family: str, *, slow: bool = False) -> RPeer:
    """Fit and print with R's glm."""
    code = f"""
        result <- summary(glm({formula}, {family}, data))
        print(result)
        list(coef = result$coefficients[, 1], se = result$coefficients[, 2])
    """
    return RPeer("R glm", code, "sink(nullfile())", slow=slow, tolerance=TOLERANCE)


def fixest(formula: str, family: str) -> RPeer:
    """Fit and print with fixest, which is spared the coefficients of the factors."""
    code = f"""
        result <- summary(feglm({formula}, data, "{family}", vcov = "iid", nthreads = cores))
        print(result)
        list(slopes = coef(result), slopes_se = se(result))
    """
    setup = "library(fixest); sink(nullfile())"
    return RPeer("fixest (factors absorbed)", code, setup, tolerance=TOLERANCE)


def large(name: str, family: str, rows: int = ROWS, target: float = 3) -> Case:
    """Make a case of many rows for a family."""
    formula = f"{SLOPES} + g0 + g1"
    peers = [
        glum(family),
        fixest(f"{SLOPES} | g0 + g1", family),
        statsmodels(formula, family, slow=True),
        r_glm(formula, family, slow=True),
    ]
    fit = partial(ours, formula, family)
    return Case(name, partial(draw, family), rows, fit, peers, target, memory_target=MEMORY_MB)


def rare_levels() -> Case:
    """Make a logit with a factor of 300 levels, most of which are rare."""

    def data(rng: np.random.Generator, rows: int) -> pd.DataFrame:
        codes = np.minimum(rng.zipf(1.5, rows), 300)
        return draw("binomial", rng, rows).assign(g1=pd.Categorical(codes))

    fit = partial(ours, f"{SLOPES} + g0 + g1", "binomial")
    return Case("logit_rare_levels", data, ROWS, fit, [glum("binomial")])


def multinomial() -> Case:
    """Make a case of four classes. scikit-learn gets a ready matrix, and gives no SEs."""

    def data(rng: np.random.Generator, rows: int) -> pd.DataFrame:
        frame = draw("poisson", rng, rows)
        return frame.assign(y=np.minimum(frame["y"], 3).astype(int))

    def fit(frame: pd.DataFrame) -> Answer:
        found = fm.mnlogit(f"{SLOPES} + g0 + g1", frame).fit()
        str(found.summary())
        return {"chances": found.predict(frame[:PROBED])}

    def prepare(frame: pd.DataFrame) -> tuple[np.ndarray, pd.Series]:
        return pd.get_dummies(frame.drop(columns="y"), drop_first=True).to_numpy(float), frame["y"]

    def run(data: tuple[np.ndarray, pd.Series]) -> Answer:
        found = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-6).fit(*data)
        return {"chances": found.predict_proba(data[0][:PROBED])}

    peer = Peer("scikit-learn (no SEs)", run, prepare, tolerance=TOLERANCE)
    return Case("mnlogit", data, 200_000, fit, [peer])


def small(name: str, formula: str, family: str) -> Case:
    """Make a case on the 32 rows of mtcars."""
    peers = [r_glm(formula, family), statsmodels(formula, family)]
    cars = fm.datasets.load("mtcars")
    return Case(name, lambda rng, rows: cars, 32, partial(ours, formula, family), peers, target=1)


def logit_80() -> Case:
    """Make a logit of 80 rows, with three numeric columns and a factor."""
    formula = "y ~ x0 + x1 + x2 + g0"

    def data(rng: np.random.Generator, rows: int) -> pd.DataFrame:
        frame = simulate(rng, rows, numeric=3, levels=[3])
        return frame.assign(y=1.0 * (rng.logistic(size=rows) < frame["x0"]))

    peers = [r_glm(formula, "binomial"), statsmodels(formula, "binomial")]
    return Case("logit_80", data, 80, partial(ours, formula, "binomial"), peers, target=2)


CASES = [
    logit_80(),
    small("mtcars_logit", "am ~ wt + hp", "binomial"),
    small("mtcars_poisson", "carb ~ wt + hp + qsec", "poisson"),
    large("logit", "binomial", 1_200_000, target=6),
    large("poisson", "poisson"),
    rare_levels(),
    multinomial(),
]
