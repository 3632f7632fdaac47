"""What a fit must say of itself reaches everything that is made from it."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from support import close

import formulae as fm
from formulae.errors import muted


def words(drawn):
    texts = [text.get_text() for text in drawn.figure.findobj(plt.Text)]
    plt.close("all")
    return " ".join(" ".join(texts).split())


FITS = {
    "The event is status = Control": lambda data: fm.logit("status ~ wt + C(vs)", data),
    "Aliased": lambda data: fm.logit("am ~ wt + C(vs) + I(wt + vs)", data),
    "hierarchy principle: qsec": lambda data: fm.logit(
        "am ~ wt + C(vs) + wt:qsec", data, firth=True
    ),
}
MADE = [
    lambda fit: str(fit.summary()),
    lambda fit: str(fit.odds_ratios()),
    lambda fit: str(fit.marginal_effects()),
    lambda fit: str(fit.t_test("wt")),
    lambda fit: str(fit.f_test("wt")),
    lambda fit: str(fm.anova(fit)),
    lambda fit: str(fm.drop1(fit)),
    lambda fit: str(fm.compare(fit)),
    lambda fit: str(fm.emmeans(fit, "vs").pairs()),
    lambda fit: str(fm.regression_table(fit)),
    lambda fit: str(fit.update(". ~ . + drat").update(". ~ . - drat").summary()),
    lambda fit: words(fit.plot("qq")),
    lambda fit: words(fit.plot_roc()),
    lambda fit: words(fit.plot_effect("wt")),
    lambda fit: words(fit.plot_coefficients()),
    lambda fit: words(fit.plot_added_variable("wt")),
]


@pytest.mark.parametrize("make", MADE)
@pytest.mark.parametrize("caveat", [*FITS, "optimistic"])
def test_a_caveat_travels(cars, caveat, make):
    data = cars.assign(status=np.where(cars["am"], "Case", "Control"))
    with muted():
        if caveat in FITS:
            fit = FITS[caveat](data).fit()
        else:
            fit = fm.step(fm.logit("am ~ wt + C(vs) + carb", data).fit(), keep=["wt", "C(vs)"])
        assert caveat in make(fit)


def test_an_addition_is_forgotten_with_its_term(cars):
    with muted():
        fit = fm.ols("mpg ~ wt + wt:hp", cars).fit()
    assert "hierarchy" not in str(fit.update(". ~ wt"))


def test_profile_intervals_do_not_pass_for_the_source_of_the_p_values(cars):
    table = fm.logit("am ~ wt", cars).fit().odds_ratios(method="profile")
    assert list(table.frame) == ["odds_ratio", "lower", "upper", "wald_p_value"]


@pytest.mark.parametrize("formula", ["default ~ balance + student", "default ~ balance * student"])
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}])
def test_separated_rows_leave_the_other_marginal_effects(formula, options):
    data = fm.datasets.load("Default").head(2000)
    odd = data.assign(student=data["student"].astype(str).mask(data.index < 3, "Unknown"))
    with muted():
        found = fm.logit(formula, odd).fit(**options).marginal_effects().frame
    expected = fm.logit(formula, data[3:]).fit(**options).marginal_effects().frame
    close(
        found.iloc[0][["estimate", "se"]],
        1997 / 2000 * expected.iloc[0][["estimate", "se"]],
        rtol=1e-5,
    )
    assert found["se"].isna().tolist() == [False, True, False]


def test_complete_separation_leaves_no_marginal_effect_an_error(cars):
    with muted():
        fit = fm.logit("I(wt > 3) ~ wt + C(am)", cars).fit()
    assert fit.marginal_effects().frame["se"].isna().all()


def test_a_separated_estimate_is_not_drawn(cars):
    with muted():
        fit = fm.logit("vs ~ mpg + C(gear)", cars.query("gear < 5 or vs == 0")).fit()
    drawn = np.concatenate([line.get_xdata() for line in fit.plot_coefficients().lines])
    plt.close("all")
    assert fit.params["C(gear)[T.5]"] not in drawn
    assert fit.params["mpg"] in drawn


def test_mcfaddens_r_squared_does_not_depend_on_grouping(cars):
    groups = cars.groupby("cyl", as_index=False)["am"].agg(["sum", "size"])
    grouped = fm.logit("cbind(sum, size - sum) ~ cyl", groups).fit()
    shares = fm.logit("I(sum / size) ~ cyl", groups, weights="size").fit()
    close([grouped.prsquared, shares.prsquared], [fm.logit("am ~ cyl", cars).fit().prsquared] * 2)


def test_the_overall_test_of_a_clustered_fit_is_robust(cars):
    fit = fm.poisson("carb ~ wt + qsec", cars).fit("cluster", groups="hp")
    close(fit.llr_pvalue, fit.f_test("wt, qsec").p_value)
    assert "Wald test (robust)" in str(fit)
