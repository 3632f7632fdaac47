"""Terms that enter with their parents, more columns than rows, and copies of a column."""

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm
from formulae.errors import muted

MAKERS = {
    "ols": lambda right, data: fm.ols(f"y ~ {right}", data).fit(),
    "robust": lambda right, data: fm.ols(f"y ~ {right}", data).fit("HC3"),
    "logit": lambda right, data: fm.logit(f"event ~ {right}", data).fit(),
    "robust logit": lambda right, data: fm.logit(f"event ~ {right}", data).fit("HC0"),
    "firth": lambda right, data: fm.logit(f"event ~ {right}", data, firth=True).fit(),
    "negativebinomial": lambda right, data: fm.negativebinomial(f"count ~ {right}", data).fit(),
    "mnlogit": lambda right, data: fm.mnlogit(f"kind ~ {right}", data).fit(),
}


def mirrored(signal):
    """Each row four times, with x and z of either sign, so that neither does anything alone."""
    rng = np.random.default_rng(0)
    quarter = pd.DataFrame(rng.uniform(0.1, 1.5, (60, 2)), columns=["x", "z"])
    half = pd.concat([quarter, quarter.assign(z=-quarter.z)], ignore_index=True)
    eta = 2 * half.eval(signal)
    latent = eta - eta.mean() + rng.logistic(size=120)
    half = half.assign(
        y=latent,
        event=latent > 0,
        kind=pd.cut(latent, [-np.inf, -1, 1, np.inf], labels=list("abc")),
        count=rng.poisson(np.exp(eta / 2) * rng.gamma(2, 1, 120)),
    )
    return pd.concat([half, half.assign(x=-half.x, z=-half.z)], ignore_index=True)


@pytest.mark.parametrize("criterion", ["aic", "bic", "adj_r2", "p_value", "cv"])
@pytest.mark.parametrize("maker", MAKERS)
def test_an_interaction_enters_with_its_parents(maker, criterion):
    full = MAKERS[maker]("x * z", mirrored("x * z"))
    chosen = fm.step(full, "forward", criterion, **{"folds": 2} if criterion == "cv" else {})
    assert chosen.terms == ["x", "z", "x:z"]
    assert criterion == "cv" or chosen.steps.moves == ("<start>", "+ x + z + x:z")


@pytest.mark.parametrize("direction", ["forward", "both", "backward"])
@pytest.mark.parametrize("square", ["np.square(x)", "I((x - 0.01)**2)"])
def test_a_square_and_its_base_come_and_stay_together(square, direction):
    full = MAKERS["ols"](f"x + {square} + z", mirrored("x * x"))
    assert fm.step(full, direction, "bic").terms == full.terms[:2]
    assert fm.best_subsets(full).best("bic").terms == full.terms[:2]


@pytest.mark.parametrize("direction", ["forward", "both"])
@pytest.mark.parametrize("seed", range(5))
def test_no_term_with_its_parents_improves_on_the_answer(seed, direction):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(60, 5)), columns=list("abcdy"))
    data["y"] += 0.4 * (data.a * data.b + data.c * data.d)
    full = fm.ols("y ~ .^2", data).fit()
    chosen = fm.step(full, direction)
    for term in full.terms:
        assert chosen.update(f". ~ . + {term.replace(':', '*')}").aic >= chosen.aic - 1e-9


@pytest.mark.parametrize("maker", sorted(set(MAKERS) - {"firth"}))
def test_add1_tests_a_term_together_with_its_parents(maker):
    small, large = (MAKERS[maker](x, mirrored("x * z")) for x in ("x", "x * z"))
    table = fm.add1(small, "x:z")
    expected = fm.anova(small, large).frame.iloc[-1]
    assert list(table.frame.index) == ["<none>", "z", "x:z"]
    close(table.frame.loc["x:z", ["df", "p_value"]], expected[["df", "p_value"]], 1e-5, 0)
    assert "x:z is added and tested together with z." in str(table)


def test_firths_joint_test_is_that_of_one_term_with_the_same_columns():
    data = mirrored("x * x")
    apart = fm.add1(MAKERS["firth"]("z", data), "x + I(x * x)").frame
    whole = fm.add1(MAKERS["firth"]("z", data), "poly(x, 2)").frame
    close(apart.iloc[-1][["df", "statistic"]], whole.iloc[-1][["df", "statistic"]], 1e-6)


def wide(seed, n_rows, n_columns, signal="0", make=fm.ols, extra=""):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")
    y = data.eval(signal) + rng.normal(size=n_rows)
    with muted():
        return make(f"y ~ .{extra}", data.assign(y=y > 0 if make is fm.logit else y)).fit()


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("shape", [(15, 14), (20, 300), (50, 80)])
def test_forward_finds_next_to_nothing_in_wide_noise(shape, criterion):
    sizes = [len(fm.step(wide(seed, *shape), "forward", criterion).terms) for seed in range(6)]
    assert sum(sizes) <= 3


@pytest.mark.parametrize("seed", range(4))
def test_forward_finds_signals_that_mask_each_other(seed):
    chosen = fm.step(wide(seed, 50, 100, "3 * (x0 + x1 + x2 + x3 + x4 + x5)"), "forward", "bic")
    assert chosen.terms[:6] == [f"x{j}" for j in range(6)]
    assert len(chosen.terms) <= 7
    path = chosen.steps.frame
    close(path["bic"].iloc[-1], chosen.bic)
    penalty = 2 * len(chosen.terms) * np.log(100) * 50 / chosen.df_resid
    close(path["extended_bic"].iloc[-1], chosen.bic + penalty)


def test_forward_finds_an_interaction_among_more_columns_than_rows():
    full = wide(0, 50, 12, "3 * x3 * x7", extra="^2")
    assert fm.step(full, "forward", "bic").terms == ["x3", "x7", "x3:x7"]


def test_many_interactions_neither_let_noise_in_nor_keep_main_effects_out(cars):
    noise = [wide(seed, 30, 10, extra="^2") for seed in range(6)]
    assert sum(len(fm.step(fit, "forward", "bic").terms) for fit in noise) <= 3
    with muted():
        full = fm.ols("mpg ~ .^2", cars).fit()
    assert fm.step(full, "forward", "bic").rsquared > 0.8


def test_a_wide_logit_does_not_run_to_separation():
    assert fm.step(wide(0, 40, 45, "1.5 * x3", fm.logit), "forward", "bic").terms == ["x3"]


def test_best_subsets_does_not_choose_a_saturated_fit():
    search = fm.best_subsets(wide(0, 12, 14, "4 * x2"))
    assert search.best("bic").terms == ["x2"]
    assert "1 by extended BIC" in " ".join(str(search).split())


@pytest.mark.parametrize("scale", [1, -2, 453.6, 1e-9, 1e9])
@pytest.mark.parametrize("shift", [0, 32])
def test_no_search_keeps_a_column_and_its_copy(cars, scale, shift):
    data = cars.assign(copy=scale * (cars.wt + shift), twin=cars.cyl.astype(str))
    with muted():
        full = fm.ols("mpg ~ copy + hp + wt + I(wt**2) + qsec + C(cyl) + twin", data).fit()
    search = fm.best_subsets(full)
    fits = [search.best(size) for size in search.frame.index]
    close([fit.rss for fit in fits], search.frame["rss"])
    fits += [fm.step(full, direction) for direction in ("forward", "backward", "both")]
    assert all(fit.params.notna().all() for fit in fits)


def test_terms_that_need_each_other_do_not_stall_the_search(cars):
    right = "I(wt + wt * wt * hp) + I(wt * wt * hp) + hp + wt:hp"
    with muted():
        full = fm.ols(f"mpg ~ {right}", cars).fit()
        close(fm.best_subsets(full).frame["rss"].iloc[-1], full.rss)


def test_the_folds_of_a_clustered_fit_are_those_of_cross_validate(cars):
    full = fm.ols("mpg ~ wt + hp + drat", cars).fit("cluster", groups="carb")
    path = fm.step(full, criterion="cv", folds=3).steps.frame
    close(path["cv_error"].iloc[:1], fm.cross_validate(full, folds=3).frame["rmse"])


def near_and_far(make, formula, **options):
    rng = np.random.default_rng(0)
    near = pd.DataFrame(rng.integers(0, 11, (200, 3)), columns=list("xtu"))
    near["y"] = near.t * near.u // 8 + rng.integers(0, 9, 200)
    far = near + np.array([0, 1.7e9, 1.7e9, 1e11] if make is fm.ols else [0, 1e5, 1e5, 0])
    return (make(formula, data, **options).fit() for data in (near, far))


@pytest.mark.parametrize("make", [fm.ols, fm.poisson])
@pytest.mark.parametrize(
    "search",
    [
        fm.drop1,
        lambda fit: fm.add1(fit.update(". ~ x + t"), "t:u"),
        lambda fit: fm.step(fit, "forward").steps,
        lambda fit: fm.step(fit, criterion="cv", folds=3).steps,
    ],
)
def test_origins_do_not_matter(make, search):
    near, far = (search(fit).frame for fit in near_and_far(make, "y ~ x + t * u"))
    assert list(far.index) == list(near.index)
    close(far, near, 1e-6, 1e-4 if make is fm.poisson else 1e-9)


def test_origins_do_not_matter_to_best_subsets():
    near, far = (fm.best_subsets(fit).frame for fit in near_and_far(fm.ols, "y ~ x + t * u"))
    close(far["rss"], near["rss"])


def test_a_model_without_an_intercept_keeps_its_origin(cars):
    fit = fm.ols("mpg ~ 0 + C(am) + wt", cars.assign(mpg=cars.mpg + 1e5, wt=cars.wt + 1e5)).fit()
    close(fm.drop1(fit).frame.loc["C(am)", "rss"], fit.update(". ~ . - C(am)").rss, 1e-6)
