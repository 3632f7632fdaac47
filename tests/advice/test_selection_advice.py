"""The advice of each message about the hierarchy and selection works when it is followed."""

import numpy as np
import pandas as pd
import pytest

import formulae as fm
from formulae.errors import muted

CARS = fm.datasets.load("mtcars")
WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 61))).add_prefix("x")
DEEP = "x0 ~ " + ":".join(WIDE.columns[1:17])


def ols(right, **options):
    return fm.ols(f"mpg ~ {right}", CARS, **options).fit()


def wide(make=fm.ols, response="x0", **options):
    with muted():
        return make(f"{response} ~ .", WIDE, **options).fit()


def quasi():
    return fm.glm("carb ~ wt + hp", CARS, family="quasipoisson").fit()


def tree():
    return fm.tree("mpg ~ wt", CARS).fit()


def gam(right):
    return fm.gam(f"mpg ~ {right}", CARS.astype({"am": str})).fit()


# What fails, its advice, and the calls that follow the advice.
CASES = [
    (lambda: ols("wt * hp - hp"), 'hierarchy="off"', lambda: ols("wt * hp - hp", hierarchy="off")),
    (
        lambda: ols("wt:hp", hierarchy="raise"),
        "needs wt and hp.*Add what is missing",
        lambda: ols("wt:hp + wt + hp", hierarchy="raise"),
    ),
    (lambda: fm.ols(DEEP, WIDE), 'hierarchy="off"', lambda: fm.ols(DEEP, WIDE, hierarchy="off")),
    (lambda: gam("s(wt, k=4):am"), r"s\(x, by=g\)", lambda: gam("s(wt, k=4, by=am) + am")),
    (lambda: gam("s(wt):s(hp)"), r"te\(x, z\)", lambda: gam("te(wt, hp)")),
    (lambda: fm.step(tree()), "fm.cross_validate", lambda: fm.cross_validate(tree(), folds=2)),
    (
        lambda: fm.step(quasi()),
        '"p_value" or "cv"',
        lambda: [fm.step(quasi(), criterion=x) for x in ("p_value", "cv")],
    ),
    (
        lambda: fm.step(ols("wt"), alpha=0.1),
        'criterion="p_value"',
        lambda: fm.step(ols("wt"), criterion="p_value", alpha=0.1),
    ),
    (lambda: fm.step(ols("qsec"), keep="qsc"), "`qsec`", lambda: fm.step(ols("qsec"), keep="qsec")),
    (lambda: fm.step(wide()), 'direction="forward"', lambda: fm.step(wide(), direction="forward")),
    (
        lambda: fm.step(wide(), "forward", "adj_r2"),
        'criterion="bic"',
        lambda: fm.step(wide(), "forward", "bic"),
    ),
    (
        lambda: fm.step(ols("0 + center(qsec)")),
        "intercept back.*keep=",
        lambda: fm.step(ols("0 + center(qsec)"), keep="center(qsec)"),
    ),
    (
        lambda: fm.drop1(ols("wt * hp"), "wt"),
        r"fm.anova\(fit, type=2\)",
        lambda: fm.anova(ols("wt * hp"), type=2).frame.loc["wt"],
    ),
    (
        lambda: fm.add1(ols("wt"), "poly(wt, 2):hp"),
        "fm.compare",
        lambda: fm.compare(ols("wt"), ols("poly(wt, 2) * hp")),
    ),
    (lambda: fm.best_subsets(quasi()), "fm.step", lambda: fm.step(quasi(), criterion="p_value")),
    (
        lambda: fm.best_subsets(wide(), budget=0.1),
        r'max_size=.*method="forward"',
        lambda: (
            fm.best_subsets(wide(), max_size=2, budget=0.1),
            fm.best_subsets(wide(), method="forward"),
        ),
    ),
    (
        lambda: fm.best_subsets(wide(), 1).best("cp"),
        '"bic"',
        lambda: fm.best_subsets(wide(), 1).best("bic"),
    ),
    (
        lambda: fm.best_subsets(ols("wt + hp"), 1, keep="wt + hp"),
        "Keep fewer",
        lambda: fm.best_subsets(ols("wt + hp"), 1, keep="wt"),
    ),
    (
        lambda: fm.best_subsets(ols("0 + C(cyl)"), 2),
        "Raise max_size=",
        lambda: fm.best_subsets(ols("0 + C(cyl)"), 3),
    ),
]


@pytest.mark.parametrize(("mistake", "advice", "mended"), CASES, ids=[x[1] for x in CASES])
def test_advice_works(mistake, advice, mended):
    with pytest.raises((ValueError, TypeError, fm.ModelWarning), match=advice):
        mistake()
    assert mended() is not None


def test_a_fit_without_a_response_is_not_sent_to_cross_validate():
    with pytest.raises(TypeError, match=r"not `kmeans`\.(?!.*cross_validate)"):
        fm.step(fm.kmeans("~ wt + hp", CARS, k=2).fit())
