"""Linear mixed models, from a frame to a printed summary."""

from functools import partial

import pandas as pd

import formulae as fm
from benchmarks.harness import Case, RPeer


def grouped(rng, rows, per_g, per_h=None):
    """Rows in groups `g` with slopes. `h` is crossed with them, or else `g` is in `h` in `k`."""
    rows = max(rows, 240)
    count = max(rows // per_g, 8)
    g = rng.integers(count, size=rows)
    h = g // 10 if per_h is None else rng.integers(max(rows // per_h, 4), size=rows)
    x, z, y = rng.normal(size=(3, rows))
    effects = rng.normal(size=(4, rows))
    y += x + effects[0, g] + effects[1, g] * x / 2 + effects[2, h] / 2 + effects[3, h // 50] / 2
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "h": h, "k": h // 50})


def ours(formula, frame):
    fit = fm.mixedlm(formula, frame).fit()
    str(fit.summary())
    return {"coef": fit.params, "llf": fit.llf}


def case(name, random, rows, data, package, target):
    formula = f"y ~ x + z + {random}"
    code = (
        f"{{fit <- {package}::lmer({formula}, data); capture.output(summary(fit)); "
        "list(coef = lme4::fixef(fit), llf = as.numeric(logLik(fit)))}"
    )
    peers = [RPeer(package, code, slow=rows > 1000, tolerance=1e-4)]
    return Case(name, data=data, rows=rows, ours=partial(ours, formula), peers=peers, target=target)


# Python's peers are faster than lme4 on large data, so the targets against it are the higher.
CASES = [
    case("small", "(x | g)", 240, partial(grouped, per_g=10), "lmerTest", 3),
    case("slopes", "(x | g)", 600_000, partial(grouped, per_g=24), "lme4", 100),
    case("crossed", "(1 | g) + (1 | h)", 200_000, partial(grouped, per_g=25, per_h=133), "lme4", 9),
    case("nested", "(1 | g) + (1 | h) + (1 | k)", 500_000, partial(grouped, per_g=10), "lme4", 10),
]
