"""A mixed GLM for a binary response, from a frame to a printed summary."""

import pandas as pd

import formulae as fm
from benchmarks.harness import Case, RPeer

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


# GPBoost is about fifty times as fast as glmmTMB, and the aim is to be twice as fast as that.
PEERS = [RPeer("glmmTMB", GLMMTMB, slow=True, tolerance=1e-3)]
CASES = [Case("binary", data=binary, rows=250_000, ours=ours, peers=PEERS, target=100)]
