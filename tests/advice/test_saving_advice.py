"""The advice in the messages of the linear, likelihood and penalised back ends works."""

import re

import pytest

import formulae as fm

ADVICE = [
    ("use ols", (fm.wls, "mpg ~ wt", {}), (fm.ols, "mpg ~ wt", {})),
    ("use fm.ols", (fm.mnlogit, "wt ~ hp", {}), (fm.ols, "wt ~ hp", {})),
    (
        "write C(I(am / 2))",
        (fm.mnlogit, "I(am / 2) ~ hp", {}),
        (fm.mnlogit, "C(I(am / 2)) ~ hp", {}),
    ),
    ("ordinary term", (fm.mnlogit, "gear ~ offset(wt)", {}), (fm.mnlogit, "gear ~ wt", {})),
    (
        'prior_sd={"Intercept": 10}',
        (fm.bayes_ols, "mpg ~ wt", {"prior_mean": {"Intercept": 30}}),
        (
            fm.bayes_ols,
            "mpg ~ wt",
            {"prior_mean": {"Intercept": 30}, "prior_sd": {"Intercept": 10}},
        ),
    ),
    (
        "Give sigma=",
        (fm.bayes_ols, "I(2 * wt) ~ wt", {}),
        (fm.bayes_ols, "I(2 * wt) ~ wt", {"sigma": 1}),
    ),
    (
        "Write . - gear",
        (fm.lasso, "mpg ~ .", {"folds": "gear"}),
        (fm.lasso, "mpg ~ . - gear", {"folds": "gear"}),
    ),
    (
        "leave out penalty= or rule=",
        (fm.lasso, "mpg ~ wt", {"penalty": 1, "rule": "1se"}),
        (fm.lasso, "mpg ~ wt", {"penalty": 1}),
    ),
    ("firth=True", (fm.logit, "am ~ gear", {}), (fm.logit, "am ~ gear", {"firth": True})),
    ("Use fm.poisson", (fm.negativebinomial, "gear ~ wt", {}), (fm.poisson, "gear ~ wt", {})),
    (
        "give weights=",
        (fm.wls, "mpg ~ wt", {"sd": "drat / 100"}),
        (fm.wls, "mpg ~ wt", {"weights": "1 / (drat / 100)**2"}),
    ),
]


@pytest.mark.parametrize(("advice", "wrong", "right"), ADVICE, ids=[x[0] for x in ADVICE])
def test_following_the_advice_works(cars, advice, wrong, right):
    def fit(make, formula, options):
        return make(formula, cars, **options).fit()

    with pytest.raises((ValueError, TypeError, fm.ModelWarning), match=re.escape(advice)):
        fit(*wrong)
    assert fit(*right).params.notna().all()
