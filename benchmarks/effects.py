"""Average marginal effects with their standard errors, from a fit that is at hand."""

from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer

NAMES = [f"x{j}" for j in range(10)]
FORMULA = "y ~ " + " + ".join(NAMES)


def draw(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Draw two classes from a logit of normal columns."""
    frame = pd.DataFrame({name: rng.normal(size=rows) for name in NAMES})
    eta = frame.to_numpy() @ np.linspace(-0.5, 0.6, len(NAMES))
    return frame.assign(y=(rng.logistic(size=rows) < eta).astype(float))


def ours(fit: Any) -> Answer:
    """The table, printed."""
    effects = fit.marginal_effects()
    str(effects)
    return {"slopes": effects.frame["estimate"], "se": effects.frame["se"]}


def statsmodels(fit: Any) -> Answer:
    """The same by `get_margeff`."""
    effects = fit.get_margeff()
    return {"slopes": effects.margeff, "se": effects.margeff_se}


CASES = [
    Case(
        "logit_slopes",
        data=draw,
        rows=500_000,
        prepare=lambda frame: fm.logit(FORMULA, frame).fit(),
        ours=ours,
        peers=[
            Peer("statsmodels", statsmodels, lambda frame: smf.logit(FORMULA, frame).fit(disp=0)),
            RPeer(
                "R marginaleffects",
                "found <- avg_slopes(fit); list(slopes = found$estimate, se = found$std.error)",
                setup=f"library(marginaleffects); fit <- glm({FORMULA}, binomial, data)",
                slow=True,
                tolerance=1e-3,  # it differentiates numerically, twice
            ),
        ],
        target=5,
        memory_target=100,
    ),
]
