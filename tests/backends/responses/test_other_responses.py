"""The models of censored, ordered, zero-heavy and bounded responses, against R and brute force."""

import json
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
from support import close

import formulae as fm
from formulae.analysis.checks.responses import excess_zeros
from formulae.numerics.likelihood import derivatives

R = json.loads(Path(__file__).with_name("responses_expected.json").read_text())
DATA = pd.DataFrame(R["data"])
COUNTS = "count ~ x + g + offset(o)"
NEGATIVE_BINOMIAL = {"zero": "~ z", "family": "negativebinomial"}
TWEEDIE = {"family": "tweedie"}
CASES = {
    **{
        dist: (fm.survreg, "Surv(time, died) ~ x + g", {"dist": dist})
        for dist in ("weibull", "exponential", "lognormal", "loglogistic")
    },
    **{
        link: (fm.ordinal, "grade ~ x + g + offset(o)", {"link": link})
        for link in ("logit", "probit", "cloglog")
    },
    "zip": (fm.zeroinflated, COUNTS, {"zero": "~ z"}),
    "zinb": (fm.zeroinflated, COUNTS, NEGATIVE_BINOMIAL),
    "hurdle": (fm.hurdle, COUNTS, {"zero": "~ z"}),
    "hurdle_nb": (fm.hurdle, COUNTS, NEGATIVE_BINOMIAL),
    "tobit": (fm.tobit, "y ~ x + g", {"left": -0.5, "right": 1}),
    "beta": (fm.betareg, "share ~ x + g", {"precision": "~ z"}),
}
each_kind = pytest.mark.parametrize("name", ["weibull", "logit", "zinb", "hurdle_nb", "beta"])


def model(name, data=DATA, **more):
    make, formula, options = CASES[name]
    return make(formula, data, **options | more)


@cache
def fitted(name):
    return model(name, weights="w").fit()


@pytest.mark.parametrize("name", CASES)
def test_equals_r(name):
    fit = fitted(name)
    r = R["fits"][name]
    close(fit.llf, r["llf"], rtol=1e-9)
    close(fit.params, r["params"], rtol=1e-5, atol=1e-6)
    close(fit.bse, r["bse"], rtol=1e-4)
    for kind in r.keys() & {"response", "count", "prob_zero"}:
        close(fit.predict(DATA.head(3), kind=kind), r[kind], rtol=1e-5)
    if "quantile" in r:
        found = fit.predict_quantile(0.3, DATA.head(3))
        close([found["estimate"], found["se"]], [r["quantile"], r["quantile_se"]], rtol=1e-6)
        curve = fit.survival([0, *found.loc[0, ["estimate", "lower", "upper"]]], DATA.head(1)).frame
        close(curve["estimate"][:2], [1, 0.7])
        assert curve["lower"].iloc[1] < 0.7 < curve["upper"].iloc[1]


@each_kind
def test_tests_of_terms_are_those_of_refits(name):
    fit = fitted(name)
    smaller = fit.update("~ . - g")
    drop = 2 * (fit.llf - smaller.llf)
    for kind in (1, 2, 3):
        close(fm.anova(fit, type=kind).frame.loc["g", ["df", "deviance"]], [2, drop], rtol=1e-6)
    close(fm.anova(smaller, fit).frame["p_value"][1:], [scipy.stats.chi2.sf(drop, 2)], rtol=1e-6)
    robust = fit.model.fit(cov_type="HC0")
    own = robust.estimates.terms["g"]
    coef = robust.params.to_numpy()[own]
    wald = coef @ np.linalg.solve(robust.cov_params().iloc[own, own], coef)
    for kind in (2, 3):
        close(fm.anova(robust, type=kind).frame.loc["g", "statistic"], wald, rtol=1e-6)


@pytest.mark.parametrize("name", ["logit", "zinb"])
def test_a_profile_is_a_refit_with_an_offset(name):
    fit = fitted(name)
    end = fit.conf_int(method="profile")["upper"].iloc[fit.estimates.terms["x"][0]]
    held = fit.update(f"~ . - x + offset({end:.15f} * x)")
    close(2 * (fit.llf - held.llf), scipy.stats.chi2.ppf(0.95, 1), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("cloglog", "response"),
        ("zinb", "response"),
        ("hurdle_nb", "response"),
        ("zinb", "prob_zero"),
    ],
)
def test_errors_of_predictions_are_those_of_differences(name, kind):
    fit = fitted(name)
    new = DATA.head(3)
    own = fit.estimates.centred

    def at(coef):
        moved = replace(fit.estimates, of_centred=replace(own, coef=coef))
        return np.ravel(replace(fit, estimates=moved).predict(new, kind=kind))

    slopes = [(at(own.coef + 1e-4 * x) - at(own.coef - 1e-4 * x)) / 2e-4 for x in own.root.T]
    found = fit.predict(new, "confidence", kind=kind)["se"]
    close(np.ravel(found), np.linalg.norm(slopes, axis=0), rtol=1e-6)


@each_kind
def test_many_rows_equal_their_frequencies(name):
    few = model(name, freq_weights="100 * w").fit()
    many = model(name, DATA.loc[DATA.index.repeat(100 * DATA["w"])]).fit()
    close([many.params, many.bse], [few.params, few.bse], rtol=1e-6)
    close(many.llnull, few.llnull)


def test_a_second_equation_has_its_own_origin_aliasing_and_levels():
    usual = fm.hurdle("count ~ x", DATA, zero="~ z * g").fit()
    far = fm.hurdle("count ~ x", DATA.assign(z=DATA["z"] + 1e6), zero="~ z * g").fit()
    close(far.tvalues["zero"][-2:], usual.tvalues["zero"][-2:], rtol=1e-6)
    logit = fm.logit("I(count > 0) ~ z * g", DATA).fit()
    close(usual.params["zero"], logit.params, rtol=1e-6)
    new = DATA.head(2).assign(g="new")
    close(usual.predict(new, kind="zero", unseen="average"), logit.predict(new, unseen="average"))
    twice = fm.hurdle("count ~ x", DATA.assign(v=2 * DATA["z"]), zero="~ z + v").fit()
    assert twice.estimates.aliased == ["zero:v"]
    assert twice.predict({"x": [0, 0], "z": [1, 1], "v": [2, 1]}).isna().tolist() == [False, True]


def test_means_over_a_factor_of_the_second_equation():
    fit = fm.hurdle("count ~ 1", DATA, zero="~ C(w)").fit()
    close(fm.emmeans(fit, "w").frame["estimate"], fit.predict({"w": [1, 2, 3]}))


def test_separation_that_fits_no_row_perfectly():
    data = DATA.assign(high=DATA["grade"] > 1)
    with pytest.warns(fm.ModelWarning, match="separation by `high`"):
        fit = fm.ordinal("grade ~ x + high", data).fit()
    assert fit.bse.isna().tolist() == [False, True, False, True, True]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("weibull", {"died": 0}),
        ("tobit", {"y": -1}),
        ("hurdle", {"count": 0}),
        ("zip", {"count": 0}),
    ],
)
def test_a_level_without_information_is_named(name, change):
    data = DATA.assign(**{x: DATA[x].mask(DATA["g"] == "c", y) for x, y in change.items()})
    with pytest.warns(fm.ModelWarning, match="separation by `g`"):
        fit = model(name, data).fit()
    assert np.flatnonzero(fit.bse.isna()).tolist() == [3]
    close(fit.bse[:3], model(name, data[data["g"] != "c"]).fit().bse[:3], rtol=1e-4)


def test_a_zero_part_vanishes_and_theta_is_infinite():
    data = DATA.assign(count=np.random.default_rng(0).binomial(4, 0.5, len(DATA)))
    with pytest.warns(fm.ModelWarning, match="zero part vanishes"):
        fit = fm.zeroinflated("count ~ x", data, zero="~ 1").fit()
    close(fit.tidy().loc["count"], fm.poisson("count ~ x", data).fit().tidy(), 1e-4, 1e-7)
    wide, plain = (
        fm.hurdle("count ~ x", data, family=x).fit() for x in ("negativebinomial", "poisson")
    )
    assert wide.theta == np.inf
    close(wide.tidy(), plain.tidy(), 1e-4, 1e-7)
    close(*(fit.conf_int(method="profile") for fit in (wide, plain)), rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_no_other_start_finds_a_higher_peak(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=120)
    y = rng.poisson(np.exp(0.5 + x)) * (rng.random(120) > 0.3)

    def loss(b):
        excess = scipy.special.expit(b[2] + b[3] * x)
        counts = scipy.stats.poisson.pmf(y, np.exp(b[0] + b[1] * x))
        return -np.log(excess * (y == 0) + (1 - excess) * counts + 1e-300).sum()

    bounds = [(-3, 3)] * 2 + [(-8, 8)] * 2
    best = min(scipy.optimize.minimize(loss, b, bounds=bounds).fun for b in rng.normal(size=(3, 4)))
    assert fm.zeroinflated("y ~ x", {"x": x, "y": y}).fit().llf >= -best - 1e-6


def test_proportional_odds_by_brute_force():
    fit = fm.ordinal("grade ~ x", DATA).fit()
    x = DATA["x"].to_numpy()[:, None]

    def log_probabilities(b):
        return np.log(np.diff(scipy.special.expit(b[:3] - x * b[3:]), prepend=0, append=1))

    at = np.r_[fit.params[1:], [fit.params["x"]] * 3]
    steps = 1e-4 * np.eye(6)
    slopes = np.array([log_probabilities(at + h) - log_probabilities(at - h) for h in steps]) / 2e-4
    score = slopes[:, DATA.index, DATA["grade"]].sum(axis=1)
    information = np.einsum("aik,bik,ik->ab", slopes, slopes, np.exp(log_probabilities(at)))
    expected = [score @ np.linalg.solve(information, score), 2]
    close(fit.proportional_odds().frame[["statistic", "df"]], [expected] * 2, rtol=1e-4)
    close(fm.diagnose(fit).frame.loc["proportional odds", "statistic"], expected[0], rtol=1e-4)


def test_excess_zeros_are_seen():
    plain = fm.poisson(COUNTS, DATA).fit()
    assert fm.diagnose(plain).frame.loc["zeros", "status"] == "problem"
    assert fm.diagnose(fitted("zinb")).frame.loc["zeros", "status"] == "ok"
    expected = scipy.stats.poisson.pmf(np.arange(5)[:, None], plain.fittedvalues).sum(axis=1)
    close(plain.plot("rootogram").lines[0].get_ydata()[:5] ** 2, expected)


def test_the_check_of_zeros_keeps_its_level():
    rng = np.random.default_rng(1)
    draws = (DATA.assign(y=rng.poisson(np.exp(1 + DATA["x"] / 2))) for _ in range(100))
    found = [excess_zeros(fm.poisson("y ~ x", each).fit(), 0.05).status for each in draws]
    assert found.count("ok") >= 95


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_tweedie_equals_r_in_any_unit(unit, tmp_path):
    theirs = R["fits"]["tweedie"]
    data = DATA.assign(amount=unit * DATA["amount"])
    ours = fm.glm("amount ~ x + g", data, family=fm.families.Tweedie(var_power=1.7)).fit()
    close([ours.params[1:], ours.bse[1:]], [theirs["params"][1:], theirs["bse"][1:]], rtol=1e-5)
    close(ours.deviance / unit**0.3, theirs["deviance"])
    ours.save(tmp_path / "fit.json")
    assert str(fm.load(tmp_path / "fit.json")) == str(ours)


def test_fit_names_ordinal_for_ordered_classes():
    data = DATA.assign(ranked=pd.Categorical(DATA["grade"], ordered=True))
    assert "see fm.ordinal" in " ".join(fm.fit("ranked ~ x", data).notes)
    assert "ordinal" not in " ".join(fm.fit("g ~ x", data).notes)
    close(fm.ordinal("ranked ~ x", data).fit().llf, fm.ordinal("grade ~ x", data).fit().llf)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
@pytest.mark.parametrize("shift", [0, 1e6])
def test_the_terms_of_a_second_equation_are_tested(cov_type, shift):
    data = DATA.assign(z=DATA["z"] + shift)
    fit = fm.hurdle("count ~ x", data, zero="~ z * g").fit(cov_type)
    logit = fm.logit("I(count > 0) ~ z * g", data).fit(cov_type)
    tables = [*(partial(fm.anova, type=kind) for kind in (1, 2, 3)), fm.drop1]
    for table in tables:
        expected = table(logit).frame[["df", "p_value"]].dropna()
        close(table(fit).frame.loc["zero:" + expected.index, ["df", "p_value"]], expected, 1e-5)
    smaller = fm.hurdle("count ~ x", data, zero="~ z + g").fit()
    nested = fm.anova(smaller, fit)
    close(nested.frame["p_value"][1:], expected["p_value"], 1e-5)
    assert "Model 1: count ~ x, zero = ~ z + g" in str(nested)
    with pytest.raises(fm.DataError, match="not nested"):
        fm.anova(fm.hurdle("count ~ x", data, zero="~ x").fit(), fit)


def test_step_chooses_in_each_equation():
    data = DATA.assign(noise=np.cos(DATA.index**2))
    fit = fm.hurdle("count ~ x + noise", data, zero="~ z + noise").fit()
    chosen = fm.step(fit, criterion="bic")
    assert set(chosen.steps.moves[1:]) == {"- noise", "- zero:noise"}
    close(chosen.llf, fm.hurdle("count ~ x", data, zero="~ z").fit().llf)
    assert dict(chosen.search.equations) == {"zero": "~ z + noise"}
    kept = fm.step(fit, "forward", "bic", keep="x + zero:noise")
    assert kept.steps.moves[1:] == ("+ zero:z",)


def test_a_theta_that_tends_to_zero_gives_the_logarithmic_series():
    y = np.repeat([0, 1, 2, 3, 40], [50, 60, 8, 3, 2])
    data = pd.DataFrame({"y": y, "x": np.cos(np.arange(len(y)))})
    with pytest.warns(fm.ModelWarning, match="Theta tends to 0.*count:Intercept,.*negativebin"):
        fit = fm.hurdle("y ~ x", data, zero="~ 1", family="negativebinomial").fit()
    x = data["x"][y > 0]

    def loss(b):
        return -scipy.stats.logser.logpmf(y[y > 0], scipy.special.expit(b[0] + b[1] * x)).sum()

    whole, null = (scipy.optimize.minimize(f, [0, 0]) for f in (loss, lambda b: loss(b * [1, 0])))
    close(fit.params["count", "x"], whole.x[1], 1e-4)
    assert fit.bse.isna().tolist() == [True, False, False]
    close(fm.anova(fit).frame.loc["x", "deviance"], 2 * (null.fun - whole.fun), 1e-5)
    mean = scipy.stats.logser.mean(scipy.special.expit(whole.x[0])) * np.mean(y > 0)
    predicted = fit.predict({"x": [0]}, "confidence")
    close(predicted["fit"], [mean], 1e-4)
    assert predicted["se"][0] > 0
    assert fm.negativebinomial("y ~ 1", data).fit().converged


@pytest.mark.parametrize("name", ["weibull", "logit", "zinb", "beta", "mnlogit"])
def test_a_wide_factor_is_its_own_dense_columns(name, monkeypatch):
    make, formula, options = CASES.get(name, (fm.mnlogit, "g ~ x", {}))
    data = pd.concat([DATA] * 3, ignore_index=True)
    data["level"] = np.random.default_rng(0).integers(0, 22, len(data))
    wide = make(f"{formula} + C(level) * z", data, weights="w", **options)
    sparse = wide.fit("HC0")
    monkeypatch.setattr(derivatives, "_WIDE", np.inf)
    close(sparse.tidy(), wide.fit("HC0").tidy(), 1e-6, 1e-9)


def test_robust_errors_allow_for_theta():
    fit = fm.hurdle("count ~ 1", DATA, family="negativebinomial").fit("HC0")
    y = DATA["count"][DATA["count"] > 0].to_numpy()

    def logs(b):
        counts = scipy.stats.nbinom(np.exp(b[1]), scipy.special.expit(b[1] - b[0]))
        return counts.logpmf(y) - counts.logsf(0)

    def slopes(function, b):
        return np.array([function(b + h) - function(b - h) for h in 1e-3 * np.eye(2)]) / 2e-3

    at = np.array([fit.params.iloc[0], np.log(fit.theta)])
    hessian = slopes(lambda b: slopes(logs, b).sum(axis=1), at)
    close(fit.bse.iloc[0], np.linalg.norm(np.linalg.solve(hessian, slopes(logs, at))[0]), rtol=1e-4)


@pytest.mark.parametrize(("power", "unit"), [(1.1, 1), (1.5, 1e6), (1.9, 1e-3)])
def test_the_tweedie_likelihood_is_that_of_a_poisson_number_of_gamma_amounts(power, unit):
    data = DATA.assign(amount=unit * DATA["amount"])
    fit = fm.glm("amount ~ x + g", data, family="tweedie", var_power=power, weights="w").fit()
    y = data["amount"].to_numpy()
    mean = fit.fittedvalues.to_numpy()
    counts = np.arange(1, 150)[:, None]

    def loss(log_dispersion):
        dispersion = np.exp(log_dispersion) * fit.dispersion / data["w"].to_numpy()
        rate = mean ** (2 - power) / (2 - power) / dispersion
        shape = (2 - power) / (power - 1)
        amounts = scipy.stats.gamma.pdf(y + (y == 0), counts * shape, scale=mean / rate / shape)
        density = (scipy.stats.poisson.pmf(counts, rate) * amounts).sum(axis=0)
        return -np.where(y > 0, np.log(density + 1e-300), -rate).sum()

    best = scipy.optimize.minimize_scalar(loss, bounds=(-1.5, 3))
    close([fit.llf, fit.aic], [-best.fun, 2 * best.fun + 10], 1e-8)
    close(fm.drop1(fit).frame.loc["g", "aic"], fit.update("~ . - g").aic)


def test_a_probability_of_zero_is_not_ranked_against_a_density():
    fits = [fm.fit("amount ~ x", DATA, x, **y) for x, y in [("glm", TWEEDIE), ("tobit", {})]]
    assert fm.compare(*fits).frame["delta_aic"].notna().all()
    for fit in fits:
        with pytest.warns(fm.ModelWarning, match="probabilities and others densities"):
            fm.compare(fit, fm.ols("amount ~ x", DATA).fit())


def test_diagnose_finds_what_a_beta_regression_lacks():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 400)
    mean = scipy.special.expit(x**2 / 2 - 1 + x)
    data = pd.DataFrame({"x": x, "y": rng.beta(mean * np.exp(4 + x), (1 - mean) * np.exp(4 + x))})

    def checks(formula, precision):
        fit = fm.betareg(formula, data, precision=precision).fit()
        return fit, fm.diagnose(fit).frame

    straight, found = checks("y ~ x", "~ x")
    assert found.loc["linearity", "status"] == "problem"
    close(
        found.loc["linearity", "statistic"],
        2 * (straight.update("~ poly(x, 3)").llf - straight.llf),
        1e-6,
    )
    even, found = checks("y ~ x + I(x**2)", "~ 1")
    assert found.loc["precision", "advice"] == 'Write precision="~ x + I(x ** 2)".'
    right, mended = checks("y ~ x + I(x**2)", "~ x + I(x**2)")
    close(found.loc["precision", "statistic"], 2 * (right.llf - even.llf), 1e-6)
    assert set(mended["status"]) == {"ok", "skipped"}
    data.loc[7, "y"] = 1e-9
    assert "1 row (7)" in checks("y ~ x + I(x**2)", "~ 1")[1].loc["outliers", "finding"]


@pytest.mark.parametrize("name", ["zip", "zinb", "hurdle", "hurdle_nb"])
def test_the_tails_of_a_count_are_sums_of_its_probabilities(name):
    fit = fitted(name)
    rows = fit.sample.observations
    counts = np.arange(DATA["count"].max() + 1)[:, None]
    each = np.array([fit.count_probability(rows, x) for (x,) in counts])
    y = DATA["count"].to_numpy()
    close(fit.tails(rows), [(each * (counts <= y)).sum(0), 1 - (each * (counts < y)).sum(0)])


def test_huge_counts_have_the_limit_of_a_gamma_distribution():
    data = DATA.assign(count=np.rint(DATA["amount"] * 1e12))
    fit = fm.hurdle("count ~ x", data, family="negativebinomial").fit()
    gamma = fm.glm("count ~ x", data, family="gamma", link="log", subset="count > 0").fit()
    assert fit.iterations < 12
    close(fit.params["count"], gamma.params, 1e-6)


def test_tweedie_counts_near_a_power_of_one_find_the_dispersion_of_their_lattice():
    fit = fm.glm("count ~ x", DATA, family="tweedie", var_power=1.01).fit()
    # Each event is then an amount near 1, so a count's density is a multiple of its probability.
    sds = np.sqrt(DATA["count"][DATA["count"] > 0] / 99)
    lattice = fm.poisson("count ~ x", DATA).fit().llf + scipy.stats.norm.logpdf(0, 0, sds).sum()
    close(fit.llf, lattice, 0.02)


@pytest.mark.parametrize("log_mean", [-16, -22, -30])
def test_rare_shares_have_the_fit_of_gamma_amounts(log_mean):
    rng = np.random.default_rng(0)
    data = {"y": rng.gamma(10, np.exp(log_mean) / 10, 500)}
    shape, _, scale = scipy.stats.gamma.fit(data["y"], floc=0)
    fit = fm.betareg("y ~ 1", data).fit()
    assert fit.converged
    close(fit.params, np.log([shape * scale, 1 / scale]), rtol=1e-7)
    close(fit.llf, scipy.stats.gamma.logpdf(data["y"], shape, scale=scale).sum(), rtol=1e-9)


def with_a_lone_level():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=60), "g": ["lone", *["a"] * 59]})
    data["z"] = rng.normal(size=60)
    mean = scipy.special.expit(data["x"])
    data["y"] = rng.beta(20 * mean, 20 * (1 - mean))
    data.loc[0, ["x", "y"]] = 3, data["y"].mean()
    return data


def test_an_endless_precision_is_not_blamed_on_the_mean():
    data = with_a_lone_level()
    with pytest.warns(fm.ModelWarning, match="leave their terms out of precision="):
        fit = fm.betareg("y ~ x + g", data, precision="~ g").fit()
    assert not fit.separated
    assert fit.bse.isna().all()
    assert fm.betareg("y ~ x + g", data).fit().converged


def test_a_refit_without_a_maximum_is_neither_tested_nor_chosen():
    fit = fm.betareg("y ~ x + z", with_a_lone_level(), precision="~ g").fit()
    with pytest.warns(fm.ModelWarning, match="no deviance for x"):
        table = fm.drop1(fit)
    assert table.frame["p_value"].isna().tolist() == [True, True, False, False]
    assert "no deviance for x" in str(table)
    for criterion in ("aic", "p_value"):
        with pytest.warns(fm.ModelWarning, match="passed over"):
            assert fm.step(fit, criterion=criterion, keep="precision:g").terms == ["x"]


@pytest.mark.parametrize("name", ["logit", "weibull"])
def test_thresholds_and_scales_are_plotted_with_the_intercept(name):
    fit = fitted(name)
    slopes = fit.plot_coefficients(exponentiate=True).get_yticklabels()
    assert [x.get_text()[0] for x in slopes] == ["x", "g", "g"]
    assert len(fit.plot_coefficients(intercept=True).get_yticklabels()) == len(fit.params)


def test_a_robust_sequential_table_has_its_statistics():
    fit = model("logit").fit(cov_type="HC1")
    close(fm.anova(fit).frame.loc["g", "statistic"], fm.anova(fit, type=2).frame["statistic"]["g"])


def test_a_hypothesis_is_pointed_to_both_equations():
    with pytest.raises(fm.FormulaError, match="count:x and zero:x"):
        fm.hurdle("count ~ x", DATA).fit().wald_test("x = 0")


@pytest.mark.parametrize("make", [fm.ordinal, fm.mnlogit, fm.lda])
def test_used_and_new_rows_have_the_same_probabilities(make):
    fit = make("grade ~ x", DATA).fit()
    close(fit.augment().filter(like="p_"), fit.augment(DATA).filter(like="p_"))


@pytest.mark.parametrize("name", ["zip", "beta"])
def test_a_variable_of_the_second_equation_alone_is_read_on_dask(name):
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=2)
    close(model(name, frame, weights="w").fit().params, fitted(name).params)
