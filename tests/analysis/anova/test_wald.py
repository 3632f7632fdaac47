"""Wald tests and variance inflation from a covariance alone, against the regressions' own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm
from formulae.core.estimates import Estimates
from formulae.errors import muted


def rows(n=240):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, n))
    g = rng.integers(3, size=n)
    columns = {
        "x": x,
        "z": z + x,
        "g": np.array(list("abc"))[g],
        "h": rng.choice(["u", "v"], n),
        "firm": np.arange(n) % 30,
        "y": x + g + rng.normal(size=n),
        "event": 1 * (x + g / 2 + rng.logistic(size=n) > 0),
    }
    return pd.DataFrame(columns)


DATA = rows()
TESTS = ["df", "statistic", "p_value"]


@dataclass(frozen=True, eq=False, repr=False)
class BareFit(fm.Fit):
    estimates: Estimates


class Bare(fm.Model):
    """Least squares that supplies nothing but its estimates."""

    def fit(self):
        return BareFit(self, fm.ols(self.sample.blueprint.formula.text, DATA).fit().estimates)


def bare(formula):
    return Bare("bare", fm.prepare(formula, DATA)).fit()


def clustered(make, right):
    return make(f"event ~ {right}", DATA).fit("cluster", groups="firm")


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_estimates_alone_give_the_analysis_of_variance(kind):
    found = fm.anova(bare("y ~ x * g + z"), type=kind).frame
    expected = fm.anova(fm.ols("y ~ x * g + z", DATA).fit(), type=kind).frame
    close(found, expected.loc[found.index, TESTS])


def test_estimates_alone_compare_nested_fits():
    formulas = ["y ~ I(x + z)", "y ~ x + z", "y ~ x + z + g"]
    expected = fm.anova(*(fm.ols(x, DATA).fit() for x in formulas)).frame
    close(fm.anova(*map(bare, formulas)).frame[TESTS], expected[TESTS])
    with pytest.raises(fm.DataError, match="not nested"):
        fm.anova(bare("y ~ x"), bare("y ~ z + g"))


@pytest.mark.parametrize(
    ("right", "kind"),
    [(x, kind) for x in ("x * g + z", "x + g + z + I(x - z)") for kind in (1, 2)] + [("x * g", 3)],
)
def test_a_robust_multinomial_logit_of_two_classes_is_a_logit(right, kind):
    with muted():
        tables = [fm.anova(clustered(x, right), type=kind).frame for x in (fm.mnlogit, fm.logit)]
    close(*tables, 1e-5, 1e-8)


def test_robust_nested_multinomial_logits_of_two_classes_are_logits():
    rights = ["I(x + z)", "x + z", "x + z + g"]
    tables = [fm.anova(*(clustered(make, x) for x in rights)) for make in (fm.mnlogit, fm.logit)]
    close(tables[0].frame, tables[1].frame, 1e-5)


def test_a_term_is_tested_in_every_equation():
    fit = fm.mnlogit("g ~ x + y", DATA).fit("HC1")
    own = fit.estimates.terms["y"]
    coef = fit.params.to_numpy()[own]
    chi2 = coef @ np.linalg.solve(fit.cov_params().to_numpy()[np.ix_(own, own)], coef)
    close(fm.anova(fit, type=2).frame.loc["y", ["df", "statistic"]], [2, chi2])
    close(fm.anova(fit.update("~ x"), fit).frame["statistic"].iloc[1], chi2)
    close(fm.drop1(fit).frame.loc["y", "statistic"], chi2)


@pytest.mark.parametrize("kind", [2, 3])
def test_an_additive_model_tests_the_parts_of_interactions(kind):
    found = fm.anova(fm.gam("y ~ x * g", DATA).fit(), type=kind).frame
    expected = fm.anova(fm.ols("y ~ x * g", DATA).fit(), type=kind).frame
    close(found[TESTS], expected.loc[["x", "g", "x:g"], TESTS], 1e-6)


def test_a_term_without_degrees_of_freedom_is_explained():
    with muted():
        fit = fm.logit("event ~ x + I(2 * x)", DATA).fit()
    assert "0 degrees of freedom, and so no test: I(2 * x)" in " ".join(str(fm.anova(fit)).split())


def test_variance_inflation_needs_only_the_model_based_covariance():
    right = "x + z + g"
    expected = fm.vif(fm.ols(f"y ~ {right}", DATA).fit()).frame
    close(fm.vif(bare(f"y ~ {right}")).frame, expected)
    close(fm.vif(fm.gam(f"y ~ {right}", DATA).fit("HC1")).frame, expected)
    close(
        fm.vif(clustered(fm.mnlogit, right)).frame, fm.vif(clustered(fm.logit, right)).frame, 1e-5
    )


def test_a_parametric_term_is_inflated_by_the_smooths():
    fit = fm.gam("I(y + x**2) ~ s(x) + z", DATA).fit()
    alone = fit.dispersion / (DATA["z"].var(ddof=0) * len(DATA))
    close(fm.vif(fit).frame["vif"], [fit.bse["z"] ** 2 / alone], 1e-6)


@pytest.mark.parametrize("make", [fm.logit, fm.mnlogit])
@pytest.mark.parametrize("level", ["A", "d"])
def test_a_separated_row_changes_nothing_else(make, level):
    with muted():
        more = pd.concat([DATA, DATA.head(1).assign(g=level)], ignore_index=True)
        fits = [make("event ~ x + z + g + h", data).fit() for data in (more, DATA)]
    close(*(fm.vif(fit).frame for fit in fits), 1e-5)
    at = {"x": 0, "z": 0}
    means, expected = (fm.emmeans(fit, "g", at=at).frame for fit in fits)
    close(means.loc[expected.index], expected, 1e-5)
    if make is fm.logit:
        close(*(fm.emmeans(fit, "h", at=at).pairs().frame for fit in fits), 1e-5)
        pairs, expected = (fm.emmeans(fit, "g").pairs().frame["se"] for fit in fits)
        close(pairs.dropna(), expected, 1e-5)


@pytest.mark.parametrize("make", [fm.logit, fm.mnlogit])
def test_a_term_that_only_a_separated_row_has_is_not_inflated(make):
    with muted():
        fit = make("event ~ x + z + rare", DATA.assign(rare=DATA.index == 0)).fit()
    close(fm.vif(fit).frame, fm.vif(make("event ~ x + z", DATA[1:]).fit()).frame, 1e-5)


TABLES = {
    "anova": fm.anova,
    "nested": lambda fit: fm.anova(fit, fm.ols("y ~ x * g + z + h", DATA).fit()),
    "drop1": fm.drop1,
    "add1": lambda fit: fm.add1(fit, "h"),
    "step": lambda fit: fm.step(fit, keep="x:g").summary(),
    "best_subsets": fm.best_subsets,
    "vif": fm.vif,
    "emmeans": lambda fit: fm.emmeans(fit, "g"),
    "pairs": lambda fit: fm.emmeans(fit, "g").pairs(),
}


@pytest.mark.parametrize("name", TABLES)
def test_caveats_reach_every_table(name):
    with muted():
        fit = fm.ols("y ~ x:g + z", DATA).fit()
    assert "hierarchy principle" in " ".join(str(TABLES[name](fit)).split())


def test_means_say_where_an_interacting_factor_is_judged():
    means = fm.emmeans(fm.ols("y ~ x * g", DATA).fit(), "g", at={"x": 2})
    assert "judge g at x = 2 alone" in " ".join(str(means.pairs()).split())
