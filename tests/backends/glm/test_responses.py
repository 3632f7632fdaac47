"""What a GLM's response may be, and what is derived from a fit."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("gear ~ wt", "binomial", "from 0 to 1, but `gear` has 4"),
        ("I(carb - 2) ~ wt", "poisson", "has -1"),
        ("am ~ wt", "gamma", "positive numbers, but `am` has 0"),
        ("cbind(carb, 3 - carb) ~ wt", "binomial", "has -1"),
        ("C(gear) ~ wt", "binomial", "3 classes.*mnlogit"),
        ("I(0 * am) ~ wt", "binomial", "only one value, 0"),
        ("cbind(am, vs) ~ wt", "poisson", "several columns"),
    ],
)
def test_a_response_outside_the_family_is_refused(cars, formula, family, message):
    with pytest.raises(fm.DataError, match=message):
        fm.glm(formula, cars, family=family).fit()


@pytest.mark.parametrize("options", [{"family": "normal"}, {"link": "logit"}, {"firth": True}])
def test_options_are_checked(cars, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fm.glm("mpg ~ wt", cars, **options)


def test_fractional_counts_draw_a_warning(cars):
    with pytest.warns(fm.ModelWarning, match="quasipoisson"):
        fm.poisson("mpg ~ wt", cars).fit()
    assert not any("whole" in note for note in fm.poisson("mpg ~ wt", cars).fit("HC0").notes)


def test_grouped_and_single_trials_agree(cars):
    groups = cars.groupby("cyl").am.agg(yes="sum", n="size").reset_index()
    groups.loc[3] = 5, 0, 0
    grouped, single = (
        fm.logit("cbind(yes, n - yes) ~ cyl", groups).fit(),
        fm.logit("am ~ cyl", cars).fit(),
    )
    assert (grouped.nobs, grouped.df_resid) == (3, 1)
    close(grouped.tidy(), single.tidy())
    close(grouped.marginal_effects().frame, single.marginal_effects().frame, rtol=1e-7)
    close([grouped.llr, grouped.auc()], [single.llr, single.auc()])
    close(grouped.confusion_matrix(), single.confusion_matrix())


def test_gaussian_is_least_squares(cars):
    general, linear = (
        make("mpg ~ wt * hp", cars, weights="cyl").fit() for make in (fm.glm, fm.ols)
    )
    close(general.tidy(), linear.tidy())
    close(general.predict(cars, "prediction"), linear.predict(cars, "prediction"))
    close(general.aic, linear.aic)


def test_intervals_are_made_on_the_link_scale(cars):
    fit = fm.logit("am ~ I(wt - 4)", cars).fit()
    ends = fit.predict({"wt": [4]}, "confidence")[["lower", "upper"]].iloc[0]
    close(np.log(ends / (1 - ends)), fit.conf_int().iloc[0])
    few = fm.glm("y ~ 1", {"y": [1.0, 9.0]}, family="gamma").fit()
    assert few.predict(interval="confidence")["upper"].tolist() == [np.inf] * 2


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_many_rows_solve_the_score_equations(family):
    rng, n = np.random.default_rng(0), 130_000
    x, g = rng.normal(size=n), np.where(np.arange(n) % 9973 == 1, 3, rng.integers(3, size=n))
    mean = 1 / (2.5 + np.tanh(x) + g / 3)
    draws = {
        "binomial": 1.0 * (rng.random(n) < mean),
        "poisson": rng.poisson(mean),
        "gamma": rng.gamma(3, mean),
    }
    fit = fm.glm("y ~ x + C(g)", {"x": x, "g": g, "y": draws[family]}, family=family).fit()
    design, mu = fit.model.rows.design.dense(), fit.fittedvalues.to_numpy()
    close(design.T @ (draws[family] - mu), np.zeros(5), atol=1e-7)
    variance = {"binomial": mu * (1 - mu), "poisson": mu, "gamma": mu**2}[family]
    covariance = fit.dispersion * np.linalg.inv(design.T * variance @ design)
    close(fit.bse, np.sqrt(covariance.diagonal()), rtol=1e-9)


def test_marginal_effects_follow_transforms_and_interactions(cars):
    fit = fm.poisson("carb ~ log(hp) * C(am) + wt + I(wt**2) + offset(log(wt))", cars).fit()

    def effects(b):
        def mean(am):
            slope = b[1] + b[5] * am
            return cars.wt * np.exp(
                b[0] + slope * np.log(cars.hp) + b[2] * am + b[3] * cars.wt + b[4] * cars.wt**2
            )

        by_hp, by_wt = (b[1] + b[5] * cars.am) / cars.hp, b[3] + 2 * b[4] * cars.wt
        return np.mean([mean(cars.am) * by_hp, mean(1) - mean(0), mean(cars.am) * by_wt], axis=1)

    coef, found = fit.params.to_numpy(), fit.marginal_effects().frame
    assert found.index.tolist() == [("hp", "slope"), ("am", "1 - 0"), ("wt", "slope")]
    close(found["estimate"], effects(coef), rtol=1e-7)
    gradient = np.array([effects(coef + h) - effects(coef - h) for h in 1e-6 * np.eye(6)]) / 2e-6
    close(
        found["se"],
        np.sqrt(np.diag(gradient.T @ fit.cov_params().to_numpy() @ gradient)),
        rtol=1e-6,
    )


def test_a_factor_made_from_a_number_gets_contrasts(cars):
    found = fm.logit("am ~ I(hp > 110)", cars).fit().marginal_effects().frame
    close(found["estimate"], [cars.am[cars.hp > 110].mean() - cars.am[cars.hp <= 110].mean()])


def test_classes_keep_their_labels(cars):
    cars = cars.assign(box=cars.am.map({0: "auto", 1: "manual"}))
    fit = fm.logit("box ~ cyl", cars).fit()
    assert "The event is box = manual, against auto." in fit.notes
    chosen = fit.predict(kind="class", threshold=0.3)
    assert chosen.tolist() == np.where(fit.fittedvalues > 0.3, "manual", "auto").tolist()
    close(fit.confusion_matrix(threshold=0.3), pd.crosstab(cars.box, chosen))
    assert fit.predict({"cyl": [4, np.nan]}, kind="class").isna().tolist() == [False, True]
    events, others = (fit.fittedvalues[cars.am == k].to_numpy() for k in (1, 0))
    close(fit.auc(), np.mean(np.sign(events[:, None] - others) + 1) / 2)
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)


def test_a_classifier_is_judged_on_other_rows(cars):
    fit, test = fm.logit("am ~ wt", cars).fit(), cars[:12].copy()
    test.loc[test.index[0], "am"] = test.loc[test.index[1], "wt"] = np.nan
    close(fit.confusion_matrix(test), fit.confusion_matrix(data=cars[2:12]))
    assert fit.auc(cars) == fit.auc()
    with pytest.raises(fm.DataError, match="not one of the fit's classes"):
        fit.auc(cars.assign(am=2))
    with pytest.raises(AttributeError, match="regression"):
        fm.poisson("carb ~ wt", cars).fit().auc()


def test_roc_curves_share_axes(cars):
    first, second = (fm.logit(f"am ~ {x}", cars).fit() for x in ("wt", "hp"))
    ax = second.plot_roc(ax=first.plot_roc())
    close(ax.lines[-1].get_xydata(), second.roc()[["fpr", "tpr"]])
    assert len(ax.get_legend().get_texts()) == 2
    plt.close("all")


def test_filled_values_have_no_slope(cars):
    data = cars.assign(x=cars.wt.where(cars.carb != 4))
    fit = fm.logit("am ~ x.fillna(0) + x.isna()", data).fit()
    slopes = fit.params.iloc[1] * fit.fittedvalues * (1 - fit.fittedvalues) * data.x.notna()
    close(fit.marginal_effects().frame["estimate"].iloc[0], slopes.mean(), rtol=1e-7)


def test_a_tiny_response_does_not_strand_the_inverse_gaussian():
    # Its deviance is flat for large means, and a full step from this start lands there.
    y, t = np.array([0.001, 3, 5, 2, 8, 4]), np.array([1, 2, 1, 2, 1, 2.0])
    model = fm.glm("y ~ offset(log(t))", {"y": y, "t": t}, family="inverse_gaussian", link="log")
    close(np.exp(model.fit().params), [(y / t**2).sum() / (1 / t).sum()])


@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
@pytest.mark.parametrize(
    ("backend", "formula", "options"),
    [
        ("logit", "am ~ qsec + I(gear == 5)", {}),
        ("logit", "am ~ C(gear)", {"firth": True}),
        ("probit", "vs ~ wt", {"cov_type": "cluster", "groups": "carb"}),
        ("negativebinomial", "hp ~ wt", {}),
        ("mnlogit", "cyl ~ wt", {}),
    ],
)
def test_partitions_do_not_matter_even_if_empty(cars, backend, formula, options):
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    cars = cars.reset_index(drop=True)
    whole = fm.fit(formula, cars.drop(range(8, 16)), backend, **options)
    data = frames.from_pandas(cars.assign(row=cars.index), npartitions=4)
    with dask.config.set(scheduler="synchronous"):
        parts = fm.fit(formula, data[data.row // 8 != 1], backend, **options)
        for name in ("params", "bse", "llf", "llr"):
            close(getattr(parts, name), getattr(whole, name), rtol=1e-9)
        assert parts.notes == whole.notes
        if whole.classes:
            labels = parts.predict(kind="class").compute()
            assert labels.tolist() == whole.predict(kind="class").tolist()


def test_the_linear_predictor(cars):
    fit = fm.poisson("carb ~ wt + offset(log(cyl))", cars).fit()
    link, mean = (fit.predict(cars, "confidence", kind=kind) for kind in ("link", "response"))
    close(np.exp(link[["fit", "lower", "upper"]]), mean[["fit", "lower", "upper"]])
    close(link["se"], mean["se"] / mean["fit"])
    close(fit.predict(kind="link"), link["fit"])


def test_a_continuous_response_has_no_share_that_depends_on_its_units(cars):
    miles, metres = (fm.glm(f"I({x} * mpg) ~ wt", cars, family="gamma").fit() for x in (1, 1609))
    assert np.isnan(miles.prsquared)
    assert "McFadden" not in str(miles)
    close(miles.deviance_explained, metres.deviance_explained)


def test_groups_without_trials_do_not_count_in_robust_errors(cars):
    cars = cars.assign(wins=cars.am * cars.vs, losses=cars.carb - 1)
    used = cars[cars.wins + cars.losses > 0]
    close(*(fm.logit("cbind(wins, losses) ~ wt", rows).fit("HC1").bse for rows in (cars, used)))


def test_a_gamma_likelihood_keeps_its_digits_when_the_noise_is_tiny(cars):
    """With so little noise the distribution is normal."""
    cars = cars.assign(y=1 + 1e-6 * np.sin(cars.mpg))
    close(*(fm.glm("y ~ 1", cars, family=x).fit().llf for x in ("gamma", "gaussian")), rtol=1e-5)
