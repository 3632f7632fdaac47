import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

BY_R = json.loads(Path(__file__).with_name("sequences_by_r.json").read_text())


@pytest.mark.parametrize("method", BY_R)
def test_sequences_and_their_errors_are_those_of_regsubsets(method):
    hitters = fm.datasets.load("Hitters").dropna()
    fit = fm.ols("Salary ~ .", hitters).fit()
    search = fm.best_subsets(fit, method=method, folds=np.arange(len(hitters)) % 5)
    for column, expected in BY_R[method].items():
        close(search.frame[column].loc[1:].to_numpy(), expected)
    errors = search.frame["cv_error"]
    assert search.best("cv").df_model == 1 + np.argmin(BY_R[method]["cv_error"])
    is_near = errors <= errors.min() + search.frame["cv_se"][errors.idxmin()]
    assert search.best("cv_1se").df_model == is_near.idxmax()
    assert search.plot("cv").get_title() == f"CV error: best at {errors.idxmin()}"


@pytest.mark.parametrize("method", ["forward", "backward"])
def test_a_sequence_is_nested_and_keeps_to_whole_terms_and_the_hierarchy(cars, method):
    formula = "mpg ~ C(cyl) * wt + hp + I(hp**2) + I(2 * hp) + C(gear) + qsec"
    search = fm.best_subsets(
        fm.ols(formula, cars, weights="carb").fit(), method=method, keep="qsec"
    )
    assert all(set(a) < set(b) for a, b in pairwise(search.frame["terms"]))
    for size, row in search.frame.iterrows():
        fit = search.best(size)
        assert (fit.terms, fit.df_model) == (list(row["terms"]), size)
        assert "qsec" in fit.terms
        close([fit.rss, fit.bic], [row["rss"], row["bic"]])


@pytest.mark.parametrize("method", BY_R)
def test_each_size_has_the_error_that_cross_validate_gives_it(cars, method):
    fit = fm.ols("mpg ~ C(cyl) + wt + C(gear) + ns(hp, df=2)", cars, freq_weights="carb").fit()
    search = fm.best_subsets(fit, method=method, folds=3, seed=4)
    errors = fm.cross_validate([search.best(x) for x in search.frame.index], folds=3, seed=4).frame
    close(search.frame[["cv_error", "cv_se"]].to_numpy(), errors[["rmse", "se"]].to_numpy())


def test_cross_validation_is_not_fooled_by_a_search_of_noise():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 61))).add_prefix("x")
    with pytest.warns(fm.ModelWarning, match="as many coefficients"):
        fit = fm.ols("x0 ~ .", noise).fit()
    search = fm.best_subsets(fit, 6, method="forward", folds=5)
    assert search.frame["rsquared_adj"][6] > 0.5
    assert search.frame["cv_error"][6] > search.frame["cv_error"][0]
    with pytest.raises(fm.DataError, match='Use method="forward"'):
        fm.best_subsets(fit, method="backward")


def test_a_choice_by_cross_validation_can_itself_be_validated(cars):
    chosen = fm.best_subsets(fm.ols("mpg ~ wt + drat", cars).fit(), method="backward").best("cv")
    assert "wt" in chosen.terms
    assert "was repeated without each fold" in str(fm.cross_validate(chosen, folds=2))
