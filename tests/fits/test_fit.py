import pytest

import formulae as fm


def test_values_given_row_by_row_do_not_carry_over_to_other_data(cars):
    weighted = fm.ols("mpg ~ wt", cars, weights=cars["hp"].to_numpy()).fit()
    clustered = fm.ols("mpg ~ wt", cars).fit("cluster", groups=cars["carb"].tolist())
    for fit in (weighted, clustered):
        with pytest.raises(ValueError, match="does not carry over"):
            fit.update(data=cars[::-1])


def test_other_data_do_not_add_their_columns_to_a_dot(cars):
    assert fm.ols("mpg ~ .", cars[["mpg", "wt"]]).fit().update(data=cars).formula == "mpg ~ wt"


def test_a_level_given_as_alpha_draws_a_warning(cars):
    with pytest.warns(fm.ModelWarning, match="For 95%, write alpha=0.05"):
        fm.ols("mpg ~ wt", cars).fit().conf_int(0.95)


def test_the_call_line_shows_the_options_that_differ_from_their_defaults(cars):
    model = fm.svm("mpg ~ wt", cars, kernel="linear", seed=1.0, progress=False, weights="hp")
    assert str(model) == 'svm(formula = mpg ~ wt, kernel = "linear", seed = 1, weights = hp)'
    assert str(fm.neural_net("mpg ~ wt", cars)) == "neural_net(formula = mpg ~ wt)"


def test_tab_completion_shows_only_what_works(cars):
    assert "odds_ratios" in dir(fm.logit("am ~ wt", cars).fit())
    model = fm.glm("mpg ~ wt", cars, family="gamma")
    assert "odds_ratios" not in dir(model.fit())
    assert "fit" in dir(model)
    assert not [name for name in dir(model) if name.startswith(("require_", "takes_"))]
