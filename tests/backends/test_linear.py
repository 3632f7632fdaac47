import itertools

import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm

R = stored(__file__, "linear")
each_case = pytest.mark.parametrize("r", R["cases"], ids=lambda r: r["formula"])
full_rank = pytest.mark.parametrize("r", [r for r in R["cases"] if "robust" in r])
TESTS = ["df", "sum_sq", "statistic", "p_value"]


def fit_of(r, data, **how):
    return fm.ols(r["formula"], data, weights=r.get("weights")).fit(**how)


def ols(formula, data, **options):
    return fm.ols(formula, data, **options).fit()


@each_case
def test_estimates(cars, r):
    fit = fit_of(r, cars)
    close(fit.params, r["params"])
    close(fit.cov_params(), r["cov"])
    close(fit.conf_int(0.1), r["conf_int"])
    close(fit.glance().loc[0, list(r["figures"])], list(r["figures"].values()))
    close(fit.tidy()[["estimate", "se", "p_value"]].T, [fit.params, fit.bse, fit.pvalues])
    close(fit.augment().iloc[[0, 1, 4]], r["rows"])
    for kind in ("confidence", "prediction"):
        close(fit.predict(cars[:3], kind, alpha=0.1)[["fit", "lower", "upper"]], r[kind])


@each_case
def test_the_summary_prints_rs_numbers(cars, r):
    def without_labels(lines):
        words = " ".join(line for line in lines if not line.startswith("Signif")).split()
        return [word for word in words if word.lstrip("-<")[:1].isdigit() and ")" not in word]

    printed = str(fit_of(r, cars).summary()).split("\n\nNotes")[0].replace(" ** 2)", "^2)")
    assert without_labels(printed.splitlines()[3:]) == without_labels(r["printed"])


@each_case
def test_anova_by_term(cars, r):
    for kind, expected in enumerate(r["anova"], 1):
        close(
            fm.anova(fit_of(r, cars), type=kind).frame[TESTS],
            [row for row in expected if row[0]],
            1e-7,
        )


@full_rank
def test_robust_errors_reach_every_test(cars, r):
    extras = {"cluster": {"groups": "carb"}, "HAC": {"maxlags": 3}}
    for cov_type, expected in r["robust"].items():
        close(fit_of(r, cars, cov_type=cov_type, **extras.get(cov_type, {})).bse, expected, 1e-7)
    fit = fit_of(r, cars, cov_type="HC1")
    close(fit.fvalue, r["robust_f"], 1e-7)
    close(fm.anova(fit, type=2).frame["statistic"][:-1], r["robust_terms"], 1e-7)
    row = fm.design_matrix(r["formula"], cars).frame.iloc[0]
    close(fit.predict(cars[:1], "confidence")["se"] ** 2, [row @ fit.cov_params() @ row])


def test_robust_errors_with_wide_factors_over_many_blocks():
    rng, n = np.random.default_rng(0), 40_000
    data = pd.DataFrame(
        {"x": rng.normal(size=n), "y": rng.normal(size=n), "w": rng.uniform(1, 2, n)}
    )
    data[["g", "h", "firm"]] = rng.integers(0, [8, 6, 300], (n, 3))
    formula = "y ~ C(g) * x + C(h, Sum)"
    model, x = fm.wls(formula, data, weights="w"), np.asarray(fm.design_matrix(formula, data))
    bread = np.linalg.inv(x.T * data.w.to_numpy() @ x)
    scores = x * (data.w * model.fit().resid).to_numpy()[:, None]
    hat = data.w.to_numpy() * ((x @ bread) * x).sum(axis=1)
    sums, lagged = (
        pd.DataFrame(scores).groupby(data.firm).sum().to_numpy(),
        scores[1:].T @ scores[:-1],
    )
    for options, meat in [
        ({"cov_type": "HC3"}, scores.T / (1 - hat) ** 2 @ scores),
        (
            {"cov_type": "cluster", "groups": data.firm},
            sums.T @ sums * 300 / 299 * (n - 1) / (n - 21),
        ),
        ({"cov_type": "HAC", "maxlags": 1}, scores.T @ scores + (lagged + lagged.T) / 2),
    ]:
        close(model.fit(**options).cov_params(), bread @ meat @ bread)


def test_robust_errors_survive_ill_conditioning(cars):
    data = cars.assign(year=2000 + cars.qsec)
    for options in ({"cov_type": "HC3"}, {"cov_type": "cluster", "groups": "carb"}):
        raw, centred = (
            fm.ols(f"mpg ~ poly(year, 3, raw={raw})", data).fit(**options) for raw in (True, False)
        )
        close([raw.tvalues.iloc[3], raw.fvalue], [centred.tvalues.iloc[3], centred.fvalue], 1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "hc9"}, "HC3"),
        ({"cov_type": "cluster"}, "go together"),
        ({"groups": "cyl"}, "go together"),
        ({"cov_type": "HAC", "maxlags": -1}, "whole number"),
        ({"cov_type": "cluster", "groups": "cyl * 0"}, "two groups"),
        ({"cov_type": "cluster", "groups": [None, *range(31)]}, "missing in row 'Mazda RX4'"),
    ],
)
def test_impossible_covariances(cars, options, message):
    with pytest.raises(ValueError, match=message):
        fm.ols("mpg ~ C(carb)", cars).fit(**options)


def test_clustered_tests_count_the_groups(cars):
    fit = fm.ols("mpg ~ wt", cars).fit("cluster", groups="carb")
    assert "on 1 and 5 DF" in str(fit.summary())
    close(fit.f_pvalue, fit.pvalues["wt"])
    close(fit.update(". ~ .").bse, fit.bse)


def test_nested_fits(cars):
    formulas = ["mpg ~ wt", "mpg ~ poly(wt, 2)", "mpg ~ wt + I(wt^2) + hp + C(cyl)"]
    for order in itertools.permutations(formulas):
        table = fm.anova(*(ols(formula, cars) for formula in order)).frame
        close(table[["df_resid", "rss", *TESTS]], R["nested"])
    close(table["partial_r2"], -table["rss"].pct_change())
    robust = fm.anova(*(fm.ols(formula, cars).fit("HC3") for formula in formulas))
    close(robust.frame["statistic"].iloc[2], R["nested_hc3"], 1e-7)


def test_a_fixed_slope_is_nested_in_a_free_one(cars):
    fixed, free = ols("mpg ~ offset(-5 * wt)", cars), ols("mpg ~ wt", cars)
    expected = ((free.params["wt"] + 5) / free.bse["wt"]) ** 2
    close(fm.anova(fixed, free).frame["statistic"].iloc[1], expected)
    close(fixed.predict({"wt": [2.0]}), [fixed.params.iloc[0] - 10])


def test_incomparable_fits_are_refused(cars):
    small = ols("mpg ~ wt", cars[:30])
    for other, cause in [
        (ols("mpg ~ wt + hp", cars), "different rows"),
        (ols("mpg ~ wt + hp", cars[2:]), "different rows"),
        (ols("log(mpg) ~ wt + hp", cars[:30]), "different response"),
        (ols("mpg ~ wt + hp", cars[:30], weights="hp"), "different weights"),
        (ols("mpg ~ log(wt) + hp", cars[:30]), "not nested"),
        (ols("mpg ~ wt + hp", cars[:30].assign(wt=cars.qsec)), "not nested"),
        (ols("mpg ~ wt + hp + offset(qsec)", cars[:30]), "not nested"),
    ]:
        with pytest.raises(fm.DataError, match=cause):
            fm.anova(small, other)


def test_type_three_names_the_empty_cell(cars):
    with pytest.raises(fm.DataError, match=r"\(C\(cyl\) = 8, C\(gear\) = 4\).*type=2"):
        fm.anova(ols("mpg ~ C(cyl) * C(gear)", cars), type=3)


@pytest.mark.parametrize("seed", range(8))
def test_the_fit_depends_on_neither_order_units_nor_coding(cars, seed):
    rng = np.random.default_rng(seed)
    coding = rng.choice(["Sum", "Helmert", "Poly", "Diff", "baseline=8"])
    data = cars.sample(frac=1, random_state=seed).assign(
        wt=lambda d: d.wt * 10.0 ** rng.integers(-9, 9)
    )
    fit = ols(f"mpg ~ C(cyl, {coding}) * (C(am) + wt)", data, weights="hp")
    expected = ols("mpg ~ C(cyl) * (C(am) + wt)", cars, weights="hp")
    close(fit.fittedvalues[cars.index], expected.fittedvalues)
    for kind in (1, 2, 3):
        close(fm.anova(fit, type=kind).frame, fm.anova(expected, type=kind).frame, 1e-7)
    close(fm.anova(fit).frame["sum_sq"].sum(), fit.tss)


@pytest.mark.parametrize("right", ["0 + C(am) + wt", "0 + am + I(1 - am) + wt"])
def test_any_constant_centres_r_squared(cars, right):
    figures = ["rsquared", "rsquared_adj", "fvalue", "df_model"]
    close(
        ols(f"mpg ~ {right}", cars).glance()[figures], ols("mpg ~ am + wt", cars).glance()[figures]
    )


def test_an_intercept_alone(cars):
    fit = ols("mpg ~ 1", cars)
    close([*fit.params, *fit.bse, fit.rsquared], [cars.mpg.mean(), cars.mpg.sem(), 0])
    assert "F-statistic" not in str(fit.summary())
    assert list(fm.anova(fit).frame.index) == ["Residuals"]
    close(fit.predict(cars[:2]), [cars.mpg.mean()] * 2)


@pytest.mark.parametrize(
    ("response", "params", "rsquared"),
    [
        ("I(0.1 + 0.3 * wt)", [0.1, 0.3, 0], 1),
        ("I(0 * mpg + 0.1)", [0.1, 0, 0], None),
        ("I(0 * mpg)", [0, 0, 0], None),
    ],
)
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_a_perfect_fit_has_no_tests(cars, response, params, rsquared, cov_type):
    with pytest.warns(fm.ModelWarning, match="perfect"):
        fit = fm.ols(f"{response} ~ wt + hp", cars).fit(cov_type)
    close([*fit.params, fit.rsquared, fit.sigma, fit.f_pvalue], [*params, rsquared, 0, None])
    assert fit.pvalues.isna().all()
    assert fm.anova(fit).frame["p_value"].isna().all()
    assert fit.augment()["cooks_d"].isna().all()
    assert "perfect" in str(fit.summary())


@pytest.mark.parametrize("n", [1, 4])
def test_no_more_rows_than_columns(cars, n):
    with pytest.warns(fm.ModelWarning, match="as many coefficients as rows"):
        fit = ols("mpg ~ .", cars[2 : 2 + n])
    assert (fit.rank, fit.df_resid) == (n, 0)
    close(fit.fittedvalues, cars.mpg[2 : 2 + n])
    assert fit.bse.isna().all()
    assert "on 0 degrees of freedom" in str(fit.summary())
    assert fit.predict(cars[2:3], "prediction")["upper"].isna().all()
    assert fm.anova(fit).frame["p_value"].isna().all()


def test_what_cannot_be_fitted(cars):
    for formula, data, message in [
        ("mpg ~ wt", cars[:0], "no rows"),
        ("mpg ~ wt", cars.assign(wt=np.nan), "no rows.*32 in wt"),
        ("mpg ~ 0", cars, "nothing to estimate"),
        ("~ wt", cars, "needs a response"),
        ("C(cyl) ~ wt", cars, "mnlogit"),
        ("cbind(mpg, hp) ~ wt", cars, "one response"),
    ]:
        with pytest.raises(ValueError, match=message):
            ols(formula, data)


def test_a_boolean_response_is_zero_or_one(cars):
    close(ols("I(am == 1) ~ wt", cars).params, ols("am ~ wt", cars).params)


def test_predictions_that_cannot_be_made_are_nan(cars):
    fit = ols("mpg ~ C(cyl) * C(gear) + wt + kg", cars.assign(kg=454 * cars.wt))
    new = pd.DataFrame(
        {"cyl": [4, 8, 4, 5, None], "gear": 4, "wt": 3, "kg": [1362, 1362, 1000, 1362, 1362]},
        index=list("aabcd"),
    )
    found = fit.predict(new, "confidence", unseen="nan")
    assert list(found.index) == list("aabcd")
    assert found["upper"].notna().tolist() == [True, False, False, False, False]
    assert found["extrapolated"].dtype == bool
    with pytest.raises(fm.DataError, match="has not seen: 5"):
        fit.predict(new)
    assert fit.predict(new[:0]).empty
    assert fit.predict(new.assign(wt=None)).isna().all()


def test_extrapolation_is_marked_and_when_far_announced(cars):
    fit = ols("mpg ~ log(wt)", cars)
    assert fit.predict({"wt": [3, 5.5]}, "confidence")["extrapolated"].tolist() == [False, True]
    with pytest.warns(fm.ExtrapolationWarning, match="`wt` = 3000"):
        fit.predict({"wt": 3000})


def test_prediction_intervals_after_an_array_of_weights(cars):
    by_array = ols("mpg ~ wt", cars, weights=cars.hp.to_numpy())
    with pytest.raises(fm.DataError, match="weights="):
        by_array.predict(cars, "prediction")
    expected = ols("mpg ~ wt", cars, weights="hp").predict(cars, "prediction")
    close(by_array.predict(cars, "prediction", weights=cars.hp), expected)
    close(by_array.predict(cars[:1], "prediction", weights=110), expected[:1])
    close(by_array.predict(interval="prediction"), expected)


def test_the_notes_follow_the_table(cars):
    data = cars.assign(qsec=cars.qsec.where(cars.hp < 300), tons=cars.wt / 2)
    with pytest.warns(fm.HierarchyWarning) as caught:
        fit = ols("mpg ~ wt + tons + C(cyl) + wt:qsec", data)
    assert len(caught) == 1
    assert fit.notes == [
        "Added by the hierarchy principle: qsec.",
        "1 observation deleted due to missingness (1 in qsec).",
        "Baseline: C(cyl) = 4.",
        "Aliased, being zero or a combination of earlier columns: tons.",
    ]
    assert repr(fit) == str(fit.summary())


@pytest.mark.parametrize(
    ("formula", "options", "backend"),
    [
        ("am ~ wt", {}, "ols"),
        ("C(am) ~ wt", {}, "logit"),
        ("cbind(gear, carb) ~ wt", {}, "logit"),
        ("C(gear) ~ wt", {}, "mnlogit"),
        ("carb ~ s(wt, k=4)", {"family": "poisson"}, "gam"),
        ("carb ~ wt", {"family": "poisson"}, "glm"),
        ("mpg ~ a / wt", {"start": {"a": 1}}, "nls"),
    ],
)
def test_fit_chooses_a_back_end(cars, formula, options, backend):
    assert f"Fitted by {backend}, since" in str(fm.fit(formula, cars, **options).summary())


def test_fit_dispatches_and_says_so(cars):
    assert "Fitted by ols, since the response is numeric." in fm.fit("mpg ~ wt", cars).notes
    expected = fm.wls("mpg ~ wt", cars, weights="hp").fit("HC0")
    close(fm.fit("mpg ~ wt", cars, "wls", weights="hp", cov_type="HC0").bse, expected.bse)
    with pytest.raises(TypeError, match="covtype"):
        fm.fit("mpg ~ wt", cars, covtype="HC0")
    with pytest.raises(ValueError, match="'ols'"):
        fm.fit("mpg ~ wt", cars, "lm")
