import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

BACKENDS = [fm.ridge, fm.lasso, fm.elastic_net]


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_penalty_is_the_ordinary_fit(backend, cars):
    formula = "mpg ~ wt * hp + C(cyl)"
    close(backend(formula, cars, penalty=0).fit().params, fm.ols(formula, cars).fit().params)
    found = backend("am ~ wt + hp", cars, family="binomial", penalty=0).fit()
    close(found.params, fm.logit("am ~ wt + hp", cars).fit().params, rtol=1e-7)


@pytest.mark.parametrize("backend", [fm.ridge, fm.lasso])
def test_units_and_origins_do_not_matter(backend, cars):
    moved = cars.assign(mpg=1e8 * cars.mpg + 1e12, wt=1e-9 * cars.wt, hp=cars.hp + 1.7e9)
    plain, other = (backend("mpg ~ wt + hp + qsec", data).fit() for data in (cars, moved))
    close((other.fittedvalues - 1e12) / 1e8, plain.fittedvalues, rtol=1e-7)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_path_goes_deep_enough_for_a_small_effect_beside_a_huge_one(backend, unit):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    data = pd.DataFrame({"a": a, "b": b, "y": unit * (1e5 * a + b + noise / 10)})
    close(backend("y ~ a + b", data).fit().params["b"], unit, rtol=0.05)


def test_a_constant_column_is_held_at_zero(cars):
    with pytest.warns(fm.ModelWarning, match="Constant, and so held at zero: k"):
        fit = fm.ridge("mpg ~ wt + k", cars.assign(k=0.1)).fit()
    close(fit.params, [*fm.ridge("mpg ~ wt", cars).fit().params, 0], atol=0)


def test_a_constant_response(cars):
    close(fm.lasso("k ~ wt", cars.assign(k=0.1)).fit().params, [0.1, 0], atol=0)
    with pytest.raises(fm.DataError, match="`k`"):
        fm.lasso("k ~ wt", cars.assign(k=0), family="poisson").fit()


def test_copies_of_a_column_share_its_effect(cars):
    with pytest.warns(fm.ModelWarning, match="collinear"):
        fit = fm.lasso("mpg ~ wt + copy + hp", cars.assign(copy=cars.wt), penalty=1).fit()
    close(fit.fittedvalues, fm.lasso("mpg ~ wt + hp", cars, penalty=1).fit().fittedvalues)
    assert fit.df_model == 2


def test_a_level_that_a_training_set_lacks_has_no_effect_there(cars):
    fit = fm.lasso("mpg ~ wt + C(carb)", cars).fit()  # two of the levels have one row each
    assert np.isfinite(fit.cv).all().all()


def test_grouped_responses_equal_their_trials():
    x, wins, losses = np.arange(5.0), np.array([1, 2, 2, 5, 7]), np.array([6, 5, 3, 2, 0])
    grouped = pd.DataFrame({"x": x, "wins": wins, "losses": losses})
    trials = {"x": np.r_[x.repeat(wins), x.repeat(losses)], "y": [1] * 17 + [0] * 16}
    fit = fm.lasso("cbind(wins, losses) ~ x", grouped, family="binomial", penalty=0.05).fit()
    close(fit.params, fm.lasso("y ~ x", trials, family="binomial", penalty=0.05).fit().params)
    close(fit.resid, wins / (wins + losses) - fit.fittedvalues)


def test_separated_classes_have_a_finite_fit_and_labels():
    iris = fm.datasets.load("iris")[:100]
    fit = fm.lasso("Species ~ .", iris, family="binomial", folds=3).fit()
    assert fit.converged
    assert fit.auc() == 1
    assert fit.predict(iris, kind="class").tolist() == iris["Species"].tolist()
    assert "The event is Species = versicolor" in str(fit)
    with pytest.warns(fm.ModelWarning, match="did not converge"):
        fm.lasso("Species ~ Petal.Length", iris, family="binomial", penalty=0).fit()


def test_refit_restores_the_hierarchy_on_the_same_rows():
    a, b, c, d, noise = np.random.default_rng(0).normal(size=(5, 200))
    data = pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "y": 3 * a * b + 2 * c**2 + noise})
    data.loc[:9, "d"] = np.nan
    fit = fm.lasso("y ~ a * b + c + I(c**2) + d", data, penalty=1).fit()
    assert fit.selected == ["I(c ** 2)", "a:b"]
    assert "Kept without their parts: I(c ** 2) and a:b. refit() restores a, b and c." in fit.notes
    close(fit.refit().params, fm.ols("y ~ a * b + c + I(c**2)", data[10:]).fit().params)
    assert "optimistic" in str(fit.refit())


def test_refit_keeps_the_family_weights_and_offset(cars):
    formula = "carb ~ hp + offset(log(gear))"
    fit = fm.lasso(formula, cars, family="poisson", weights="wt", penalty=0.1).fit()
    close(fit.refit().params, fm.poisson(formula, cars, weights="wt").fit().params)
    assert fm.lasso("mpg ~ wt", cars, penalty=100).fit().refit().terms == []


def test_nothing_is_tested(cars):
    fit = fm.lasso("mpg ~ wt + hp", cars).fit()
    assert "Pr(" not in str(fit)
    with pytest.raises(AttributeError, match="has no `pvalues`.*refit"):
        _ = fit.pvalues
    with pytest.raises(ValueError, match="gives no confidence intervals"):
        fit.predict(cars, interval="confidence")


def test_the_seed_decides_the_folds(cars):
    a, b, c = (fm.lasso("mpg ~ wt + hp", cars, seed=seed).fit().cv for seed in (0, 0, 1))
    assert a.equals(b)
    assert not a.equals(c)


def test_pickles_and_updates(cars):
    fit = fm.elastic_net("mpg ~ ns(wt, df=3) + hp", cars, l1_ratio=0.8, rule="1se").fit()
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)
    direct = fm.elastic_net("mpg ~ ns(wt, df=3)", cars, l1_ratio=0.8, rule="1se").fit()
    close(fit.update(". ~ . - hp").params, direct.params)


def test_plots_show_the_path_and_the_error(cars):
    fit = fm.lasso("mpg ~ wt + hp", cars).fit()
    path, error = fit.plot().axes
    close(path.lines[0].get_ydata(), fit.path["wt"] * cars.wt.std(ddof=0))
    close(error.lines[0].get_ydata(), fit.cv["error"])
    given = fm.lasso("mpg ~ wt + hp", cars, penalty=1).fit()
    close(given.path.loc[1], given.params)
    assert given.plot().get_xscale() == "log"
    with pytest.raises(ValueError, match="nothing was cross-validated"):
        given.plot("cv")
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": -1}, "penalty= takes"),
        ({"penalty": "cv"}, "penalty= takes"),
        ({"penalty": [1, np.nan]}, "penalty= takes"),
        ({"l1_ratio": 2}, "l1_ratio= takes"),
        ({"family": "gamma"}, "family= takes"),
        ({"rule": "best"}, "rule= takes"),
        ({"rule": "1se", "penalty": 1}, "chooses a penalty"),
        ({"folds": 1}, "folds= must"),
        ({"folds": "gear"}, r"Write \. - gear"),
    ],
)
def test_bad_options(options, message, cars):
    with pytest.raises(ValueError, match=message):
        fm.elastic_net("mpg ~ .", cars, **options).fit()


def test_one_event_cannot_choose_a_penalty(cars):
    with pytest.raises(fm.DataError, match="Give penalty="):
        fm.lasso("I(carb == 8) ~ wt + hp", cars, family="binomial").fit()


@pytest.mark.parametrize("formula", ["carb ~ wt + hp", "carb ~ .^2"])
def test_a_wild_held_out_row_does_not_spoil_its_training_set(formula, cars):
    data = cars.assign(hp=[1e7, *cars.hp[1:]])
    fit = fm.lasso(formula, data, family="poisson", folds=3).fit()
    assert fit.converged
    assert not fit.cv["error"].isna().any()


def test_folds_are_a_predictor_only_if_written_as_one(cars):
    data = cars.rename(columns={"gear": "g"})
    assert "g" in fm.lasso("mpg ~ wt + g", data, folds="g").fit().terms
    with pytest.raises(fm.FormulaError, match="makes the folds a predictor"):
        fm.lasso("mpg ~ .", data, folds="g")


def test_folds_may_be_labels_or_single_rows(cars):
    by_name = fm.lasso("mpg ~ wt + hp", cars, folds="gear").fit()
    by_label = fm.lasso("mpg ~ wt + hp", cars, folds=cars["gear"].to_numpy()).fit()
    close(by_label.cv, by_name.cv)
    close(fm.cross_validate(by_label).frame, fm.cross_validate(by_name).frame)
    singly = (fm.ridge("mpg ~ wt + hp", cars, folds=x).fit().cv for x in ("loo", np.arange(32)))
    close(*singly)


def test_without_a_penalty_the_figures_are_those_of_least_squares(cars):
    fit, plain = fm.ridge("mpg ~ wt + hp", cars, penalty=0).fit(), fm.ols("mpg ~ wt + hp", cars)
    close([fit.rsquared, fit.df_resid], [plain.fit().rsquared, 29])
    with pytest.raises(AttributeError, match="cross_validate"):
        _ = fit.aic


def test_a_summary_of_very_many_columns_shows_the_largest():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 300))).add_prefix("x")
    text = str(fm.ridge("y ~ .", data.assign(y=data["x250"]), penalty=1).fit().summary())
    assert "The 50 largest per SD of 300" in text
    assert text.split("(Intercept)")[1].split()[1] == "x250"


def test_too_many_folds_of_many_columns_are_refused():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 800))).add_prefix("x")
    with pytest.raises(fm.DataError, match="fewer folds"):
        fm.ridge("x0 ~ .", data, folds="loo").fit()
