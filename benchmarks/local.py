"""LOESS and kernel methods, from a data frame to predictions at 100 points."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from statsmodels.nonparametric.kernel_regression import KernelReg

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer

GRID = np.linspace(0.05, 0.95, 100)
NEW = pd.DataFrame({"x": GRID, "z": GRID})
R_NEW = "new <- data.frame(x = seq(0.05, 0.95, length.out = 100)); new$z <- new$x"


def simulate(rng: np.random.Generator, rows: int, *, slope: float = 0) -> pd.DataFrame:
    """Draw a wave in x, which z tilts by `slope`."""
    x, z = rng.uniform(size=(2, rows))
    y = 10 + np.sin(5 * x) + slope * x * z + rng.normal(0, 0.5, rows)
    return pd.DataFrame({"x": x, "z": z, "y": y})


def ours(backend: str, formula: str, frame: pd.DataFrame, **options: Any) -> Answer:
    """Fit, print, and predict with standard errors."""
    fit = fm.fit(formula, frame, backend, **options)
    str(fit.summary())
    at = fit.predict(NEW, interval="confidence")
    return {"fit": at["fit"], "se": at["se"]}


def r_loess(formula: str, name: str = "R loess (no SEs)", options: str = "") -> RPeer:
    """Fit and predict in R, whose own interpolation is good to about a percent."""
    code = f"list(fit = predict(loess({formula}, data{options}), new))"
    return RPeer(name, code, R_NEW, tolerance=2e-2)


def kernel_regression(frame: pd.DataFrame) -> Answer:
    """Local linear regression in statsmodels, with a cross-validated bandwidth."""
    model = KernelReg(frame.y, frame.x, "c", bw="cv_ls", rng=0)
    return {"fit": model.fit(GRID)[0]}


def tuned_kernel_ridge(frame: pd.DataFrame) -> Answer:
    """Kernel ridge in scikit-learn, tuned over a grid far coarser than ours."""
    grid = {"alpha": [1e-3, 1e-2, 0.1, 1], "gamma": [0.5, 2, 8]}
    search = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=3)
    level = frame.y.mean()
    return {"fit": level + search.fit(frame[["x", "z"]], frame.y - level).predict(NEW)}


CURVE = partial(ours, "loess", "y ~ x")
TILTED = partial(simulate, slope=1)
R_DIRECT = RPeer(
    "R loess (direct, no SEs)",
    'list(fit = predict(loess(y ~ x, data, surface = "direct"), new))',
    R_NEW,
    slow=True,
)
# R's default trace of the smoother matrix takes time in n².
R_DEFAULT = r_loess("y ~ x")
R_QUICK = r_loess("y ~ x", "R loess (approximate trace, no SEs)", ', trace.hat = "approximate"')
R_SURFACE = r_loess("y ~ x + z", R_QUICK.name, ', trace.hat = "approximate"')

CASES = [
    Case("loess", simulate, 20_000, CURVE, [R_DEFAULT, R_QUICK], target=1),
    Case("loess_long", simulate, 150_000, CURVE, [R_QUICK], target=1),
    Case("loess_exact", simulate, 3_000, CURVE, [R_DIRECT], target=2),
    Case("loess_million", simulate, 1_000_000, CURVE, [R_QUICK], target=1),
    Case(
        "loess_surface", TILTED, 20_000, partial(ours, "loess", "y ~ x + z"), [R_SURFACE], target=1
    ),
    Case(
        "kernel_smooth",
        simulate,
        1_000,
        partial(ours, "kernel_smooth", "y ~ x"),
        [Peer("statsmodels KernelReg", kernel_regression, slow=True, tolerance=1e-2)],
        target=2,
    ),
    Case(
        "kernel_ridge",
        TILTED,
        2_000,
        partial(ours, "kernel_ridge", "y ~ x + z"),
        [Peer("scikit-learn, grid search", tuned_kernel_ridge, slow=True, tolerance=2e-2)],
        target=2,
    ),
]
