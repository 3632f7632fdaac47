"""A mixed GLM for a binary response, from a frame to a printed summary."""

import gpboost
import mixedlm
import numpy as np
import pandas as pd

import formulae as fm
from benchmarks.harness import Case, Peer, RPeer

FORMULA = "y ~ a + b + c + d + (1 | g)"
GLMMTMB = (
    f"{{fit <- glmmTMB::glmmTMB({FORMULA}, data, binomial); capture.output(summary(fit)); "
    "list(coef = glmmTMB::fixef(fit)$cond, llf = as.numeric(logLik(fit)))}"
)


def binary(rng, rows):
    """About 42 rows a group."""
    count = max(rows * 6 // 250, 8)
    g = rng.integers(count, size=rows)
    x = rng.normal(size=(rows, 4))
    latent = x @ [0.5, -0.3, 0.2, 0] + rng.normal(-0.5, 0.8, count)[g] + rng.logistic(size=rows)
    return pd.DataFrame(x, columns=list("abcd")).assign(g=g, y=(latent > 0).astype(int))


def ours(frame):
    fit = fm.mixedglm(FORMULA, frame).fit(points=1)
    str(fit.summary())
    return {"coef": fit.params, "llf": fit.llf}


def by_gpboost(frame):
    model = gpboost.GPModel(group_data=frame[["g"]], likelihood="bernoulli_logit")
    model.fit(frame["y"], np.column_stack([np.ones(len(frame)), frame[list("abcd")]]))
    return {"coef": np.asarray(model.get_coef(std_err=True))[0]}


def by_mixedlm(frame):
    fit = mixedlm.glmer(FORMULA, frame, family=mixedlm.families.Binomial())
    str(fit.summary())
    return {"coef": fit.beta}


PEERS = [
    Peer("GPBoost", by_gpboost, tolerance=1e-2),
    Peer("mixedlm", by_mixedlm, slow=True, tolerance=1e-2),
    RPeer("glmmTMB", GLMMTMB, slow=True, tolerance=1e-3),
]
CASES = [Case("binary", data=binary, rows=250_000, ours=ours, peers=PEERS, target=2)]
