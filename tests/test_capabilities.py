"""What each back end can do. Each cell gives finite numbers, or a statistical reason why not."""

from dataclasses import dataclass
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy

import formulae as fm
from formulae.errors import muted
from formulae.registry import BACKENDS

# Taken while tests are collected, before any example has registered a back end of its own.
REGISTERED = dict(BACKENDS)


class Logistic(fm.LikelihoodModel):
    """A location model with standard logistic noise."""

    def start(self, y):
        return (y,)

    def log_likelihood(self, y, eta):
        p = scipy.special.expit(y - eta)
        return scipy.stats.logistic.logpdf(y - eta), [2 * p - 1], [[-2 * p * (1 - p)]]


def logistic(formula, data):
    return Logistic("logistic", fm.prepare(formula, data))


@cache
def rows(n=90):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(-2, 2, (2, n))
    g = np.arange(n) % 3
    signal = np.sin(x) + 0.4 * z + 0.3 * g
    columns = {
        "x": x,
        "z": z,
        "g": np.array(list("abc"))[g],
        "w": rng.uniform(0.5, 2, n),
        "y": 5 + signal + rng.normal(0, 0.3, n),
        "event": signal + rng.logistic(size=n) > 0,
        "count": rng.poisson(np.exp(1 + signal / 2) * rng.gamma(2, 0.5, n)),
        "kind": np.array(list("pqr"))[np.digitize(signal + rng.logistic(size=n), [-0.5, 1])],
    }
    return pd.DataFrame(columns)


def saved_and_loaded(fit, folder):
    fit.save(folder / "fit.json")
    return fm.load(folder / "fit.json").glance()["nobs"]


def resampled(fit, _):
    with muted():  # so few draws are warned of
        return fm.bootstrap(fit, draws=8, method="percentile").frame


def drawn(ax):
    plt.close("all")
    return np.concatenate([line.get_ydata() for line in ax.lines])


def flat_kind(fit):
    return "regions" if fit.classes else "contour"


def drawn_points(ax):
    plt.close("all")
    return ax.collections[-1].get_offsets()


CAPABILITIES = {
    "robust": lambda fit, _: fit.model.fit(cov_type="HC1").bse,
    "anova": lambda fit, _: fm.anova(fit, type=2).frame["p_value"].iloc[:2],
    "drop1": lambda fit, _: fm.drop1(fit).frame["p_value"].iloc[1:],
    "vif": lambda fit, _: fm.vif(fit).frame,
    "intervals": lambda fit, _: fit.predict(rows().head(), interval="confidence"),
    "emmeans": lambda fit, _: fm.emmeans(fit, "x", at={"x": [0, 1]}).pairs().frame,
    "emtrends": lambda fit, _: fm.emtrends(fit, "z", "x", at={"z": [0, 1]}).frame,
    "delta": lambda fit, _: fit.delta_method(lambda params: params.iloc[-1] ** 2).frame,
    "margins": lambda fit, _: fit.marginal_effects().frame,
    "averages": lambda fit, _: fit.average_predictions(at={"x": [0, 1]}, by="g").frame,
    "plot": lambda fit, _: drawn(fit.plot_effect("x")),
    "surface": lambda fit, _: drawn_points(fit.plot_surface("x", "z", kind=flat_kind(fit))),
    "score": lambda fit, _: fit.score(rows(60), unseen="average").frame["estimate"],
    "bootstrap": resampled,
    "table": lambda fit, _: len(str(fm.regression_table(fit))),
    "saving": saved_and_loaded,
}

# The capabilities that a kind of model lacks, each with the words of its reason.
NO_COVARIANCE = dict.fromkeys(
    ("robust", "anova", "vif", "emmeans", "emtrends", "delta"), "covariance"
)
SHRUNK = NO_COVARIANCE | {"drop1": "likelihood", "intervals": "biased"}
SMOOTHER = NO_COVARIANCE | {"drop1": "likelihood"}
SMOOTHER |= dict.fromkeys(("bootstrap", "table", "saving"), "no coefficients")
LEARNER = SMOOTHER | {"intervals": "no model of the noise"}
CLUSTERING = LEARNER | dict.fromkeys(
    ("score", "drop1", "surface", "plot", "margins", "averages"), "no response"
)
CLUSTERING |= {"intervals": "no distribution|only the fitted rows"}
BY_BAYES_RULE = LEARNER | {"saving": None}
COMPONENTS = CLUSTERING | {"saving": None, "intervals": "interval"}


@dataclass(frozen=True)
class Row:
    """A back end's example, and what it lacks."""

    lacks: dict
    formula: str = "y ~ x + z + g"
    options: dict | None = None


TABLE = {
    "ols": Row({}),
    "wls": Row({}, options={"weights": "w"}),
    "iv": Row({"drop1": "likelihood"}, "y ~ x + z + g | log(w) ~ w"),
    "glm": Row({}, options={"family": "gamma", "link": "log"}),
    "logit": Row({}, "event ~ x + z + g"),
    "probit": Row({}, "event ~ x + z + g"),
    "poisson": Row({}, "count ~ x + z + g"),
    "negativebinomial": Row({}, "count ~ x + z + g"),
    "mixedlm": Row({"robust": "random effects"}, "y ~ x + z + g + (1 | I(w // 0.2))"),
    "mnlogit": Row({}, "kind ~ x + z + g"),
    "mixedglm": Row({"robust": "fm.gee"}, "count ~ x + z + g + (1 | kind)", {"family": "poisson"}),
    "gee": Row(
        {"robust": "bias_reduced", "drop1": "likelihood"}, options={"groups": "round(50 * w)"}
    ),
    "gls": Row({"robust": "fm.gee"}, options={"groups": "round(10 * w)", "reml": False}),
    "tobit": Row({}, options={"left": 4.5}),
    "survreg": Row({}, "Surv(y, w > 0.8) ~ x + z + g"),
    "ordinal": Row({}, "round(y) ~ x + z + g"),
    "zeroinflated": Row({}, "I(count * (w > 0.9)) ~ x + z", {"zero": "~ x + g"}),
    "hurdle": Row({}, "count ~ x + z + g", {"zero": "~ x", "family": "negativebinomial"}),
    "betareg": Row({}, "I(y / 10) ~ x + z + g", {"precision": "~ g"}),
    "logistic": Row({}),
    "gam": Row({}, "y ~ s(x, k=5) + z + g"),
    "nls": Row(
        dict.fromkeys(("anova", "drop1"), "A curve has no terms"),
        "y ~ a + b * x + exp(c * z)",
        {"start": {"a": 0, "b": 1, "c": 0.5}},
    ),
    "bayes_ols": Row(
        {"robust": "posterior|unpenalised", "anova": "posterior", "drop1": "likelihood"}
    ),
    "ridge": Row(SHRUNK, options={"penalty": 0.05}),
    "lasso": Row(SHRUNK, options={"penalty": 0.05}),
    "elastic_net": Row(SHRUNK, options={"penalty": 0.05}),
    "loess": Row(SMOOTHER, "y ~ x + z"),
    "kernel_smooth": Row(SMOOTHER, "y ~ x + z"),
    "kernel_ridge": Row(SMOOTHER, "y ~ x + z"),
    "tree": Row(LEARNER),
    "bagging": Row(LEARNER, options={"trees": 10}),
    "forest": Row(LEARNER, options={"trees": 10}),
    "boosting": Row(LEARNER, options={"trees": 5}),
    "svm": Row(LEARNER, options={"cost": 1}),
    "knn": Row(LEARNER),
    "neural_net": Row(LEARNER, options={"hidden": 4, "epochs": 20}),
    "coxph": Row({"surface": "plot_effect"}, "Surv(y, w < 1.7) ~ x + z + g"),
    "conditional_logit": Row(
        {"surface": "relative", "robust": "cluster"},
        "event ~ x + z + g + strata(I(w > 1.2))",
    ),
    "kaplan_meier": Row(
        dict.fromkeys(COMPONENTS, "fm.coxph")
        | {"robust": "HC0", "saving": None, "bootstrap": "statistic="},
        "Surv(y, w < 1.7) ~ g",
    ),
    "quantreg": Row({"drop1": "likelihood"}),
    "rlm": Row({"drop1": "likelihood"}),
    "lda": Row(BY_BAYES_RULE, "kind ~ x + z + g"),
    "qda": Row(BY_BAYES_RULE, "event ~ x + z + g"),
    "naive_bayes": Row(BY_BAYES_RULE, "kind ~ x + z + g"),
    "pca": Row(COMPONENTS, "~ x + z"),
    "pcr": Row(SHRUNK, options={"components": 2}),
    "pls": Row(SHRUNK, options={"components": 2}),
    "kmeans": Row(CLUSTERING, "~ x + z", {"k": 3}),
    "hclust": Row(CLUSTERING, "~ x + z"),
}


@cache
def fitted(name):
    row = TABLE[name]
    return REGISTERED.get(name, logistic)(row.formula, rows(), **row.options or {}).fit()


def test_every_back_end_has_a_row():
    assert TABLE.keys() == {*REGISTERED, "logistic"}


@pytest.mark.parametrize("capability", CAPABILITIES)
@pytest.mark.parametrize("name", TABLE)
def test_cell(name, capability, tmp_path, monkeypatch):
    monkeypatch.setitem(BACKENDS, "logistic", logistic)
    fit = fitted(name)
    if reason := TABLE[name].lacks.get(capability):
        with pytest.raises((TypeError, ValueError, AttributeError), match=reason):
            CAPABILITIES[capability](fit, tmp_path)
    else:
        found = np.asarray(CAPABILITIES[capability](fit, tmp_path), float)
        assert found.size
        assert np.isfinite(found).all()
