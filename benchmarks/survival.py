"""Cox's model, Kaplan-Meier curves and Weibull regression, from a frame to a printed summary."""

from functools import partial

import numpy as np
import pandas as pd

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer

NAMES = [f"x{j}" for j in range(14)]
TERMS = " + ".join(NAMES)


def draw(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Draw censored times, exact and in whole days, with late entry and 1,000 sites."""
    columns = rng.normal(size=(len(NAMES), rows))
    failure = rng.exponential(500 * np.exp(-0.15 * columns.sum(axis=0)))
    time = np.minimum(failure, rng.uniform(0, 2000, rows))
    return pd.DataFrame(dict(zip(NAMES, columns, strict=True))).assign(
        time=time,
        day=np.ceil(time),
        entry=np.floor(time * rng.uniform(0, 0.9, rows)),
        event=(failure == time).astype(int),
        site=rng.integers(1000, size=rows),
        arm=rng.integers(2, size=rows),
    )


def cox(formula: str, frame: pd.DataFrame) -> Answer:
    """The summary, with its concordance."""
    fit = fm.coxph(formula, frame).fit()
    str(fit.summary())
    return {"params": fit.params, "bse": fit.bse}


def curves(frame: pd.DataFrame) -> Answer:
    """The medians, with their intervals."""
    fit = fm.kaplan_meier("Surv(day, event) ~ arm", frame).fit()
    str(fit.summary())
    return {"median": fit.median}


def weibull(formula: str, frame: pd.DataFrame) -> Answer:
    """The summary, with its test against the null model."""
    fit = fm.survreg(formula, frame).fit()
    str(fit.summary())
    return {"params": fit.params.iloc[:-1], "bse": fit.bse}


def their_weibull(formula: str, frame: pd.DataFrame) -> Answer:
    """The same by PyPI's survival."""
    from survival import r

    fit = r.survreg(formula, frame)
    str(r.model_summary(fit))
    return {"params": r.coef(fit), "bse": np.sqrt(np.diag(r.vcov(fit)))}


def their_cox(formula: str, frame: pd.DataFrame) -> Answer:
    """The same by PyPI's survival."""
    from survival import r

    fit = r.coxph(formula, frame)
    str(r.model_summary(fit))
    return {"params": r.coef(fit), "bse": np.sqrt(np.diag(r.vcov(fit)))}


def their_curves(frame: pd.DataFrame) -> Answer:
    """The medians by PyPI's survival."""
    from survival import r

    return {"median": np.ravel(r.median(r.survfit("Surv(day, event) ~ arm", frame)).quantile)}


def in_r(function: str, formula: str, rows: int) -> RPeer:
    """A model of R's survival package, with its summary."""
    return RPeer(
        "R survival",
        f"fit <- {function}({formula}, data); capture.output(print(summary(fit)));"
        " list(params = coef(fit), bse = sqrt(diag(vcov(fit))))",
        setup="library(survival)",
        slow=rows > 1000,
    )


def cox_case(name: str, formula: str, rows: int = 900_000, target: float = 2) -> Case:
    """One formula, beside both peers."""
    peers = [Peer("PyPI survival", partial(their_cox, formula)), in_r("coxph", formula, rows)]
    return Case(name, data=draw, rows=rows, ours=partial(cox, formula), peers=peers, target=target)


def weibull_case(name: str, formula: str, rows: int) -> Case:
    """One formula, beside both peers."""
    peers = [Peer("PyPI survival", partial(their_weibull, formula)), in_r("survreg", formula, rows)]
    return Case(name, data=draw, rows=rows, ours=partial(weibull, formula), peers=peers, target=2)


SURVFIT = RPeer(
    "R survival",
    "fit <- survfit(Surv(day, event) ~ arm, data); capture.output(print(fit));"
    " list(median = c(quantile(fit, 0.5)$quantile))",
    setup="library(survival)",
)
CURVE_PEERS = [Peer("PyPI survival", their_curves), SURVFIT]
CASES = [
    cox_case("cox_tied", f"Surv(day, event) ~ {TERMS}", target=4),
    cox_case("cox_untied", f"Surv(time, event) ~ {TERMS}"),
    cox_case("cox_strata", f"Surv(day, event) ~ {TERMS} + strata(site)"),
    cox_case("cox_late_entry", f"Surv(entry, day, event) ~ {TERMS}"),
    cox_case("cox_small", "Surv(day, event) ~ x0 + x1 + x2", rows=228),
    Case("kaplan_meier", data=draw, rows=1_000_000, ours=curves, peers=CURVE_PEERS, target=2),
    weibull_case("weibull", f"Surv(time, event) ~ {TERMS}", 1_000_000),
]
