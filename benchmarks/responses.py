"""Ordered, zero-heavy, bounded and censored responses, from a data frame to a printed summary."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer

NAMES = [f"x{j}" for j in range(9)]
TERMS = " + ".join(NAMES)
TOLERANCE = 5e-3  # at their defaults, R's general optimisers stop early


def draw(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Draw a response of each kind from one linear predictor."""
    frame = pd.DataFrame(rng.normal(size=(rows, len(NAMES))), columns=NAMES)
    eta = frame.sum(axis=1) / 5
    counts = rng.poisson(np.exp(1 + eta)) * (rng.logistic(size=rows) < 1 + frame["x0"])
    return frame.assign(
        grade=np.digitize(eta + rng.logistic(size=rows), [-1.5, -0.5, 0.5, 1.5]),
        count=counts,
        amount=rng.gamma(counts),
        share=rng.beta(20 * np.exp(eta), 20),
        floored=np.maximum(eta + rng.normal(size=rows), 0),
        time=np.exp(eta) * rng.weibull(1.5, rows),
        died=rng.binomial(1, 0.7, rows),
    )


def ours(backend: str, formula: str, options: dict[str, Any], frame: pd.DataFrame) -> Answer:
    """Fit and print."""
    fit = getattr(fm, backend)(formula, frame, **options).fit()
    str(fit.summary())
    return {"slopes": fit.params.to_numpy()[[fit.estimates.terms[x][0] for x in NAMES]]}


def theirs(kind: Any, response: str, frame: pd.DataFrame, **options: Any) -> Answer:
    """Fit and print with statsmodels."""
    solver = {"method": "bfgs"} if kind is OrderedModel else {}  # its default does not converge
    fit = kind.from_formula(f"{response} ~ {TERMS}", frame, **options).fit(
        disp=False, maxiter=500, **solver
    )
    str(fit.summary())
    return {"slopes": fit.params[NAMES]}


def in_statsmodels(name: str, rows: int) -> list[Peer]:
    """Make the peer, if there is one. On many rows its general optimiser is too slow to run."""
    runs = {
        "ordinal": partial(theirs, OrderedModel, "grade", distr="logit"),
        "betareg": partial(theirs, BetaModel, "share"),
        "zeroinflated": lambda frame: theirs(
            sm.ZeroInflatedPoisson, "count", frame, exog_infl=sm.add_constant(frame[["x0"]])
        ),
    }
    is_run = name in runs and rows <= 1000
    return [Peer("statsmodels", runs[name], tolerance=TOLERANCE)] if is_run else []


def case(
    name: str, rows: int, response: str, package: str, call: str, target: float = 2, **options: Any
) -> Case:
    """Make a case whose peer is an R call, in which `{}` stands for the terms."""
    code = f"""
        fit <- {call.format(TERMS)}
        print(summary(fit))
        list(slopes = coef(fit)[grep("^(count_)?x", names(coef(fit)))])
    """
    setup = f"library({package}); sink(nullfile())"
    peer = RPeer(package, code, setup, slow=rows > 1000, tolerance=TOLERANCE)
    run = partial(ours, name, f"{response} ~ {TERMS}", options)
    return Case(f"{name}_{rows}", draw, rows, run, [peer, *in_statsmodels(name, rows)], target)


def cases(rows: int) -> list[Case]:
    """Make the cases of one size."""
    is_large = rows > 1000
    tweedie = partial(ours, "glm", f"amount ~ {TERMS}", {"family": "tweedie"})
    family = sm.families.Tweedie(var_power=1.5)
    peer = Peer(
        "statsmodels", partial(theirs, sm.GLM, "amount", family=family), tolerance=TOLERANCE
    )
    weibull = "survreg(Surv(time, died) ~ {}, data)"
    clm = "clm(factor(grade) ~ {}, data = data)"
    return [
        case("ordinal", rows, "grade", "ordinal", clm, 15 if is_large else 2),
        case("zeroinflated", rows, "count", "pscl", "zeroinfl(count ~ {} | x0, data)", zero="~ x0"),
        case("hurdle", rows, "count", "pscl", "hurdle(count ~ {} | x0, data)", zero="~ x0"),
        case("betareg", rows, "share", "betareg", "betareg(share ~ {}, data)"),
        Case(f"tweedie_{rows}", draw, rows, tweedie, [peer], 2),
        case("tobit", rows, "floored", "AER", "tobit(floored ~ {}, data = data)"),
        case("survreg", rows * (1 + is_large), "Surv(time, died)", "survival", weibull),
    ]


CASES = [*cases(200), *cases(500_000)]
