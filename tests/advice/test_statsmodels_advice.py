"""Other libraries' names get an error that names ours and no class, and its advice works."""

import inspect
import re

import numpy as np
import pytest
import scipy

import formulae as fm
from formulae import keywords
from formulae.fits.compat import advice
from formulae.registry import BACKENDS

CARS = fm.datasets.load("mtcars")
NAMES = {
    "fm": fm,
    "np": np,
    "scipy": scipy,
    "d": CARS,
    "model": fm.ols("mpg ~ wt", CARS),
    "fit": fm.ols("mpg ~ wt + hp", CARS).fit(),
    "logit": fm.logit("am ~ wt", CARS).fit(),
    "rate": fm.poisson("carb ~ wt", CARS, exposure=CARS.cyl).fit(),
    "part": fm.ols("mpg ~ wt", CARS, subset="hp > 70").fit(),
    "clusters": fm.kmeans("~ wt + hp", CARS, k=2).fit(),
}
CASES = [
    ("fm.forest('mpg ~ wt', d, n_estimators=9)", "trees=", "fm.forest('mpg ~ wt', d, trees=9)"),
    ("fm.fit('mpg ~ wt', d, 'knn', n_neighbors=3)", "k=", "fm.fit('mpg ~ wt', d, 'knn', k=3)"),
    ("fm.lasso('mpg ~ wt', d, alpha=1)", "penalty=", "fm.lasso('mpg ~ wt', d, penalty=1)"),
    ("fm.ols('mpg ~ wt', d, fit_intercept=False)", "- 1", "fm.ols('mpg ~ wt - 1', d)"),
    ("fm.ols('mpg ~ wt', d, wieghts='hp')", "`weights`", "fm.ols('mpg ~ wt', d, weights='hp')"),
    ("fm.ols('mpg ~ wt')", "'data'", "fm.ols('mpg ~ wt', d)"),
    ("fm.ols('mpg ~ wt', d, exposure='hp')", "log(t)", "fm.ols('mpg ~ wt', d, offset='log(hp)')"),
    ("fm.ols('mpg ~ wt', d, subset=d.am)", "== 1", "fm.ols('mpg ~ wt', d, subset=d.am == 1)"),
    ("fm.ols('mpg ~ wt', d, subset='hp')", "hp > 0", "fm.ols('mpg ~ wt', d, subset='hp > 0')"),
    ("fm.tree('mpg ~ wt', d, offset='hp')", "ordinary term", "fm.tree('mpg ~ wt + hp', d)"),
    ("fm.tree('mpg ~ wt', d).fit(d, d.mpg)", ".fit()", "fm.tree('mpg ~ wt', d).fit()"),
    ("model.fit(d[['wt']], d.mpg)", "fm.Estimator", "fm.Estimator().fit(d[['wt']], d.mpg)"),
    ("model.fit(tol=1e-9)", "Leave it out", "model.fit()"),
    ("model.fit(use_t=False)", "norm.sf", "2 * scipy.stats.norm.sf(abs(fit.tvalues))"),
    ("model.fit('HC1', cov_kwds={'use_correction': True})", "Leave it out", "model.fit('HC1')"),
    ("model.fit_regularized", "fm.lasso", "fm.lasso('mpg ~ wt', d, penalty=1)"),
    ("model.exog_names", "design_matrix", "list(fm.design_matrix('mpg ~ wt', d).frame)"),
    ("model.nothing", "A model has no", "model"),
    ("logit.predict(d, type='response')", "kind=", "logit.predict(d, kind='response')"),
    ("fit.predict(newdata=d)", "new=", "fit.predict(new=d)"),
    ("fit.conf_int(level=0.9)", "1 - level", "fit.conf_int(alpha=0.1)"),
    ("fit.summary(alpha=0.1)", "conf_int(alpha)", "fit.conf_int(0.1)"),
    ("fit.summary(1)", "too many", "fit.summary()"),
    ("fit.summary().tables", ".frame", "fit.summary().frame"),
    ("fit.get_margeff()", "marginal_effects()", "fit.marginal_effects()"),
    ("fit.get_influence().nothing", "cooks_distance", "fit.get_influence().cooks_distance"),
    ("fit.get_prediction(newdata=d)", "exog", "fit.get_prediction(exog=d)"),
    ("fit.nothing", "`ols` has no", "fit"),
    ("fit.predict(d, offset=1)", "leave it out", "fit.predict(d)"),
    ("rate.predict(d)", "predict(new, exposure=", "rate.predict(d, exposure=1)"),
    ("rate.update(data=d)", "give its name", "fm.poisson('carb ~ wt', d, exposure='cyl')"),
    ("part.update(data=d)", "its subset=", "fm.ols('mpg ~ wt', d, subset='hp > 70')"),
    ("clusters.predict(X=d)", "new=", "clusters.predict(new=d)"),
    ("fm.anova(fit, typ=2)", "type=", "fm.anova(fit, type=2)"),
    ("fm.anova_lm(logit)", "fm.anova", "fm.anova(logit)"),
    ("fm.cross_validate(fit, cv=3)", "folds=", "fm.cross_validate(fit, folds=3)"),
    ("fit.summary().to_latex(escape=True)", "no option", "fit.summary().to_latex()"),
    ("rate.get_margeff().summary(level=0.9)", "alpha=", "rate.get_margeff().summary(alpha=0.1)"),
    ("fm.OLS", "fm.ols(", "fm.ols('mpg ~ wt', d)"),
]


@pytest.mark.parametrize(("wrong", "said", "right"), CASES)
def test_the_advice_works(wrong, said, right):
    with pytest.raises((AttributeError, TypeError, ValueError), match=re.escape(said)) as caught:
        eval(wrong, dict(NAMES))  # noqa: S307
    assert not re.search(r"[a-z](Model|Fit|Table)\b|\b(Fit|Report)\b|<locals>", str(caught.value))
    assert eval(right, dict(NAMES)) is not None  # noqa: S307


def test_every_keyword_that_is_advised_exists():
    functions = [getattr(fm, name) for name in (*BACKENDS, *fm.__all__) if hasattr(fm, name)]
    functions += [NAMES["logit"].model.fit, NAMES["fit"].predict, NAMES["fit"].f_test]
    known = {
        x for f in filter(inspect.isroutine, functions) for x in inspect.signature(f).parameters
    }
    assert {ours for _, ours, _ in keywords._KEYWORDS} <= known


def test_every_member_that_is_advised_exists():
    others = [fm.forest("mpg ~ wt", CARS, trees=20), fm.lasso("mpg ~ wt", CARS)]
    fits = [NAMES["fit"], NAMES["logit"], NAMES["clusters"], *(x.fit() for x in others)]
    for name, (needed, line) in advice._BY_MEMBER.items():
        lacking = [fit for fit in fits if not hasattr(fit, name)]
        having = [fit for fit in lacking if getattr(fit, needed, None) is not None]
        assert having, name
        for fit in having:
            with pytest.raises(AttributeError, match=re.escape(line)):
                getattr(fit, name)
            assert all(hasattr(fit, ours) for ours in re.findall(r"fit\.(\w+)", line)), name
