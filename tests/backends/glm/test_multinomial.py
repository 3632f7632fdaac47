"""The multinomial logit against R and against the binomial."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm

R = stored(__file__, "expected")["multinomial"]


@pytest.fixture(scope="module")
def wage():
    return fm.datasets.load("Wage").head(400)


@pytest.fixture(scope="module")
def fit(wage):
    return fm.mnlogit("education ~ logwage + jobclass", wage, weights="year - 2002").fit()


def test_equals_r(fit, wage):
    # nnet's quasi-Newton search stops at about five digits.
    for name in ("params", "bse"):
        close(getattr(fit, name), R[name], rtol=1e-4)
    for name in ("deviance", "null_deviance", "aic"):
        close(getattr(fit, name), R[name])
    close(fit.predict(wage.head(3)), R["fitted"], rtol=1e-4)
    for kind in (2, 3):
        table = fm.anova(fit, type=kind).frame
        close(table["deviance"] + fit.deviance, R["without"])
        assert table["df"].tolist() == [4, 4]
    close(fm.anova(fit.update(". ~ logwage"), fit).frame["resid_deviance"].iloc[0], R["without"][1])


@pytest.mark.parametrize(
    "options", [{}, {"cov_type": "HC1"}, {"cov_type": "cluster", "groups": "carb"}]
)
def test_two_classes_are_the_logit(cars, options):
    formula = "am ~ hp + I(2 * hp) + drat"
    many, two = (
        make(formula, cars, weights="cyl").fit(**options) for make in (fm.mnlogit, fm.logit)
    )
    for name in ("params", "bse", "llf", "llnull", "df_resid", "llr_pvalue"):
        close(getattr(many, name), getattr(two, name))
    close(many.odds_ratios().frame, two.odds_ratios().frame, rtol=1e-7)
    close(many.auc(), two.auc())
    close(
        many.marginal_effects("drat").frame.iloc[1],
        two.marginal_effects("drat").frame.iloc[0],
        rtol=1e-6,
    )


def test_a_cubic_in_the_year_keeps_its_digits(wage):
    raw = fm.mnlogit("education ~ year + I(year**2) + I(year**3)", wage).fit()
    assert raw.converged
    close(raw.deviance, fm.mnlogit("education ~ poly(year, 3)", wage).fit().deviance, rtol=1e-7)


def test_rows_and_tables(fit, wage):
    probabilities = fit.fittedvalues
    close(probabilities.sum(axis=1), np.ones(400))
    assert fit.predict(kind="class").tolist() == probabilities.idxmax(axis=1).tolist()
    assert fit.confusion_matrix().to_numpy().sum() == (wage.year - 2002).sum()
    close((fit.augment()["deviance_resid"] ** 2).sum(), fit.deviance)
    close(fit.marginal_effects().frame["estimate"].groupby("variable").sum(), [0, 0], atol=1e-9)
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)
    assert str(fit).count("Coefficients for education = ") == 4


def test_separation_spares_the_classes_that_overlap():
    iris = fm.datasets.load("iris")
    formula = "C(Species, levels=['versicolor', 'virginica', 'setosa']) ~ Petal.Length"
    with pytest.warns(fm.ModelWarning, match="Quasi-complete separation by `Petal.Length`"):
        fit = fm.mnlogit(formula, iris).fit()
    assert not fit.converged
    assert fit.bse["setosa"].isna().all()
    close(fit.bse["virginica"], fm.logit("Species ~ Petal.Length", iris[50:]).fit().bse, rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("wt ~ hp", "has the value 2.62"),
        ("cyl ~ offset(wt)", "no offset"),
        ("cbind(am, vs) ~ 1", "one column"),
    ],
)
def test_refusals(cars, formula, message):
    with pytest.raises(ValueError, match=message):
        fm.mnlogit(formula, cars)


def test_a_start_from_some_of_the_rows_ends_at_the_same_fit():
    """Many rows borrow a pilot's information, and the same rows as weighted cells do not."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.integers(0, 9, 50_000), "g": rng.choice(list("abcdef"), 50_000)})
    data["y"] = (np.outer(data.x, [0, 0.2, -0.1]) + rng.gumbel(size=(50_000, 3))).argmax(axis=1)
    cells = data.value_counts().reset_index()
    many, few = fm.mnlogit("y ~ x + g", data), fm.mnlogit("y ~ x + g", cells, weights="count")
    for name in ("params", "bse", "deviance"):
        close(getattr(many.fit(), name), getattr(few.fit(), name), rtol=1e-9)
