"""Rubin's rules, against R's mice."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm

R = stored(__file__, "pooled_by_r")
COMPLETED = [pd.DataFrame(each) for each in R["data"].values()]


def pooled(formula, backend=fm.ols, **options):
    return fm.pool(backend(formula, each).fit(**options) for each in COMPLETED)


@pytest.mark.parametrize(
    ("name", "formula"), [("ols", "mpg ~ wt + hp + qsec"), ("logit", "am ~ hp + qsec")]
)
def test_the_table_is_that_of_mice(name, formula):
    close(pooled(formula, getattr(fm, name)).tidy()[list(R[name])], pd.DataFrame(R[name]), 1e-6)


def test_a_joint_test_is_d1():
    test = pooled("mpg ~ wt + hp + qsec").f_test("wt = 0, hp = 0")
    close([test.statistic, test.df, test.df_resid, test.p_value], R["joint"])


def test_a_contrast_is_a_coefficient_of_another_parametrisation():
    fit = pooled("mpg ~ wt + hp")
    expected = pooled("mpg ~ wt + I(hp + wt)").tidy().loc["wt"]
    found = fit.t_test("wt = hp, hp = 0").frame
    close(found.iloc[0], expected[found.columns], atol=0)
    test = fit.f_test("wt = hp")
    close([test.df_resid, test.p_value], expected[["df", "p_value"]], atol=0)


def test_robust_covariances_are_what_is_pooled():
    fit = pooled("mpg ~ wt", cov_type="HC3")
    within = np.mean([each.cov_params() for each in fit.fits], axis=0)
    between = np.cov([each.params for each in fit.fits], rowvar=False)
    close(fit.cov_params(), within + 1.2 * between)
    assert "HC3" in str(fm.regression_table(fit))
    close(pickle.loads(pickle.dumps(fit)).tidy(), fit.tidy())


def test_separation_in_one_imputation_leaves_no_error():
    frames = [{"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, y, 0, 1, 1]} for y in (1, 0)]
    with pytest.warns(fm.ModelWarning, match="separation"):
        fit = fm.pool([fm.logit("y ~ x", each).fit() for each in frames])
    assert fit.bse.isna().all()
    assert any(note.startswith("Fit 2: ") for note in fit.caveats)


@pytest.mark.parametrize("term", ["scale(wt)", "poly(wt, 2)", "ns(wt, df=2)", "I(wt - wt.mean())"])
def test_only_bases_that_agree_are_pooled(term):
    with pytest.raises(fm.DataError, match="learned different"):
        pooled(f"mpg ~ {term}")
    formula = f"mpg ~ hp + {term.replace('wt', 'qsec')}"
    shuffled = (x.sample(frac=1, random_state=k) for k, x in enumerate(COMPLETED))
    close(fm.pool(fm.ols(formula, x).fit() for x in shuffled).bse, pooled(formula).bse)


@pytest.mark.parametrize("other", ["mpg ~ hp", "log(mpg) ~ wt", "mpg ~ wt + offset(am)"])
def test_different_models_are_refused(cars, other):
    with pytest.raises(fm.DataError, match="cannot be pooled"):
        fm.pool([fm.ols("mpg ~ wt", cars).fit(), fm.ols(other, cars).fit()])


def test_nothing_falls_back_on_the_first_imputation():
    fit = pooled("mpg ~ wt")
    for use in (fit.update, fit.augment, lambda: fm.bootstrap(fit)):
        with pytest.raises(TypeError, match="pooled fit"):
            use()


@pytest.mark.filterwarnings("ignore:The fits are identical")
@pytest.mark.parametrize(
    ("backend", "formula", "options"),
    [
        ("ordinal", "gear ~ hp + wt", {}),
        ("betareg", "I(mpg / 50) ~ hp + wt", {"precision": "~ qsec"}),
        ("hurdle", "I(carb - 1) ~ hp", {"zero": "~ qsec"}),
        ("coxph", "Surv(qsec, am) ~ hp + wt", {}),
        ("ols", "mpg ~ hp + wt | cyl", {}),
    ],
)
def test_copies_of_a_fit_pool_to_its_own_terms_and_ratios(cars, backend, formula, options):
    fit = fm.fit(formula, cars, backend, **options)
    pooled = fm.pool([fit, fit])
    assert pooled.params.index.names == fit.params.index.names
    assert pooled.ratio_name == fit.ratio_name
    own = fit.estimates
    squares = [own.wald(own.selector(x)).statistic for x in own.terms]
    close(fm.anova(pooled, type=2).frame["statistic"], squares)


def test_fits_with_different_options_are_refused(cars):
    fits = [fm.survreg("Surv(qsec, am) ~ wt", cars, dist=x).fit() for x in ("weibull", "lognormal")]
    with pytest.raises(fm.DataError, match="their options differ"):
        fm.pool(fits)


@pytest.mark.filterwarnings("ignore:The fits are identical")
@pytest.mark.parametrize("backend", ["coxph", "survreg"])
def test_pooled_fits_of_censored_times_are_compared_by_walds_test(cars, backend):
    small, large = (fm.fit(f"Surv(qsec, am) ~ {x}", cars, backend) for x in ("hp", "hp + wt"))
    table = fm.anova(fm.pool([small, small]), fm.pool([large, large]))
    close(table.frame["statistic"].iloc[-1], large.tvalues["wt"] ** 2)


def imputations(shift=0.0):
    """Three versions of rows in 12 groups, which differ in three values of x."""
    rng = np.random.default_rng(0)
    group = np.arange(120) // 10
    x, z = rng.normal(size=(2, 120))
    y = x + rng.normal(size=12)[group] + rng.normal(size=120)
    columns = {
        "y": y,
        "z": z,
        "group": group,
        "treated": group % 2,
        "grade": np.digitize(y, [-1, 1]),
    }
    columns["count"] = rng.poisson(np.exp(1 + x / 3)) * (z + rng.logistic(size=120) > -1)
    return [
        pd.DataFrame(columns | {"x": shift + np.append(rng.normal(size=3), x[3:])})
        for _ in range(3)
    ]


def test_a_mixed_model_keeps_the_degrees_of_freedom_of_each_contrast():
    fits = [fm.mixedlm("y ~ x + treated + (1 | group)", each).fit() for each in imputations()]
    found = fm.pool(fits)
    complete = np.min([fit.tidy()["df"] for fit in fits], axis=0)
    share = 4 / 3 * np.var([fit.params for fit in fits], axis=0, ddof=1) / found.bse**2
    observed = (complete + 1) / (complete + 3) * complete * (1 - share)
    close(found.tidy()["df"], 1 / (share**2 / 2 + 1 / observed))
    assert found.tidy()["df"]["treated"] < 11
    close(found.f_test("treated").p_value, found.pvalues["treated"])


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}])
def test_the_terms_of_a_further_equation_are_tested(options):
    def with_zero(zero):
        return fm.pool(fm.hurdle("count ~ x", x, zero=zero).fit(**options) for x in imputations())

    large = with_zero("~ x + z")
    expected = large.pvalues["zero", "z"]
    for kind in (1, 2, 3):
        close(fm.anova(large, type=kind).frame["p_value"]["zero:z"], expected)
    close(fm.anova(with_zero("~ x"), large).frame["p_value"].iloc[1], expected)
    with pytest.raises(fm.DataError, match="needs zero:treated as a term"):
        fm.anova(with_zero("~ treated"), large)


def test_robust_tests_in_sequence_do_not_depend_on_the_origin():
    near, far = (
        fm.anova(fm.pool(fm.ordinal("grade ~ x * z", x).fit("HC0") for x in imputations(shift)))
        for shift in (0, 1e5)
    )
    close(far.frame, near.frame, 1e-4)


def test_a_smooth_has_no_pooled_test_and_the_table_says_why():
    found = fm.pool(fm.gam("y ~ s(z, k=4) + x", each).fit() for each in imputations())
    table = fm.anova(found, type=2)
    close(table.frame["p_value"]["x"], found.pvalues["x"])
    assert np.isnan(table.frame["p_value"]["s(z, k=4)"])
    assert "no pooled test" in str(table)
