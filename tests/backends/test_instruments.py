"""Two-stage least squares, against fixest, estimatr and dense algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from support import close, stored

import formulae as fm

R = stored(__file__, "instruments")
DATA = pd.DataFrame(R["data"])
FORMULA = "y ~ x | d ~ z1 + z2"
COVARIANCES = [
    {},
    {"cov_type": "HC3"},
    {"cov_type": "HAC"},
    {"cov_type": "CR2", "groups": "firm"},
    {"cov_type": "cluster", "groups": "firm + year"},
]


def statistics(fit):
    return fit.instrument_tests().frame["statistic"].to_numpy()


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["formula"])
def test_against_fixest(case):
    fit = fm.iv(case["formula"], DATA, weights=case["weights"]).fit(**case["options"] or {})
    close(fit.params, case["params"])
    close(fit.bse, case["bse"])
    close(fit.pvalues, case["p"], rtol=1e-6)
    close(fit.predict(DATA[:5].drop(columns=["z1", "z2", "z3"])), case["fitted"])
    close(statistics(fit)[:-2], case["first"])
    if "others" in case:
        close(statistics(fit)[-2:], case["others"])


@pytest.mark.parametrize("cov_type", R["estimatr"])
def test_against_estimatr(cov_type):
    fit = fm.iv(FORMULA, DATA).fit(cov_type, groups="firm" if cov_type == "CR2" else None)
    close(fit.bse, R["estimatr"][cov_type])


@pytest.mark.parametrize("groups", [np.arange(140), DATA.firm])
def test_hansens_j_is_the_least_gmm_objective(groups):
    fit = fm.iv(FORMULA, DATA).fit("cluster", groups=groups)
    x, z = (np.c_[np.ones(140), DATA[names]] for names in (["d", "x"], ["x", "z1", "z2"]))
    sums = pd.DataFrame(z * fit.resid.to_numpy()[:, None]).groupby(groups).sum().to_numpy()
    whitened = np.linalg.solve(np.linalg.cholesky(sums.T @ sums), z.T)
    close(statistics(fit)[-1:], np.linalg.lstsq(whitened @ x, whitened @ DATA.y)[1])


@pytest.mark.parametrize("options", COVARIANCES)
def test_the_tests_and_the_interval_are_those_of_regressions_by_hand(options):
    fit = fm.iv(FORMULA, DATA, weights="w").fit(**options)
    first = fit.first_stages["d"]
    control = fm.ols("y ~ d + x + v", DATA.assign(v=first.resid), weights="w").fit(**options)
    close(statistics(fit)[:2], [first.f_test("z1, z2").statistic, control.tvalues["v"] ** 2])
    for end in fit.conf_int(0.1, "anderson-rubin").loc["d"]:
        reduced = fm.ols(f"I(y - {end!r} * d) ~ x + z1 + z2", DATA, weights="w").fit(**options)
        close(reduced.f_test("z1, z2").p_value, 0.1, rtol=1e-6)


def test_each_end_of_a_joint_interval_touches_the_set():
    data = DATA.assign(d2=DATA.z3 + DATA.v)
    limits = fm.iv("y ~ x | d + d2 ~ z1 + z2 + z3", data).fit("HC1").conf_int(0.1, "anderson-rubin")

    def p_value(b, b2):
        reduced = fm.ols("y ~ x + z1 + z2 + z3", data.assign(y=data.y - b * data.d - b2 * data.d2))
        return reduced.fit("HC1").f_test("z1, z2, z3").p_value

    for end in limits.loc["d"]:
        best = minimize_scalar(lambda b2, b=end: -p_value(b, b2), bounds=limits.loc["d2"])
        close(-best.fun, 0.1, rtol=1e-6)


def test_a_useless_instrument_leaves_the_interval_unbounded():
    with pytest.warns(fm.ModelWarning, match="weak.*anderson-rubin"):
        fit = fm.iv("y ~ x | d ~ z3", DATA).fit()
    with pytest.warns(fm.ModelWarning, match="from -inf to .* to inf"):
        assert np.isinf(fit.conf_int(method="anderson-rubin").loc["d"]).all()


def test_instruments_that_contradict_each_other_leave_no_interval():
    fit = fm.iv(FORMULA, DATA.assign(y=DATA.y + 5 * DATA.z1)).fit()
    with pytest.warns(fm.ModelWarning, match="every value"):
        assert fit.conf_int(method="anderson-rubin").isna().all(axis=None)


def test_strong_instruments_that_cannot_tell_two_columns_apart_are_weak():
    with pytest.warns(fm.ModelWarning, match="conditional first-stage F"):
        fit = fm.iv("y ~ x | d + d2 ~ z1 + z2", DATA.assign(d2=DATA.d + DATA.v)).fit()
    assert statistics(fit)[:2].min() > 20
    assert np.isinf(fit.conf_int(method="anderson-rubin").loc[["d", "d2"]]).all(axis=None)


def test_interactions_do_not_depend_on_origins_or_frequencies():
    formula = "y ~ x | d + d:x ~ z1 + z2 + z1:x + z2:x"
    counts = np.arange(140) % 3 + 1
    fit = fm.iv(formula, DATA, freq_weights=counts).fit("HC1")
    moved = DATA.loc[DATA.index.repeat(counts)].reset_index()
    moved[["x", "d", "z1", "y"]] += 1e6
    other = fm.iv(formula, moved).fit("HC1")
    close(other.tidy().loc["d:x"], fit.tidy().loc["d:x"], rtol=1e-6)
    close(statistics(other)[[0, 2, 3]], statistics(fit)[[0, 2, 3]], rtol=1e-6)
    close(fit.first_stages["d:x"].fittedvalues + fit.first_stages["d:x"].resid, DATA.d * DATA.x)


def test_an_offset_and_an_aliased_column():
    with pytest.warns(fm.ModelWarning, match="Left out"):
        fit = fm.iv("y ~ x + I(2 * x) + offset(e) | d ~ z1 + z2 + I(z1 - z2)", DATA).fit()
    plain = fm.iv("I(y - e) ~ x | d ~ z1 + z2", DATA).fit()
    close(fit.bse, [*plain.bse, None])
    close(statistics(fit), statistics(plain))


def test_without_an_intercept_a_factor_instruments_by_all_its_levels():
    means = DATA.groupby("g").d.transform("mean")
    close(fm.iv("y ~ 0 | d ~ g", DATA).fit().params, [means @ DATA.y / (means @ DATA.d)])


def test_a_fit_is_chosen_updated_and_saved(tmp_path):
    fit = fm.fit(FORMULA, DATA).update("~ . + g")
    assert fit.terms == ["d", "x", "g"]
    fit.save(tmp_path / "fit.json")
    assert str(fm.load(tmp_path / "fit.json")) == str(fit)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + d", "needs instruments"),
        ("y ~ x | d + d2 ~ z1", "too few instruments"),
        ("y ~ x | d ~ I(2 * x)", "too few instruments"),
        ("y ~ x | d + I(2 * d) ~ z1 + z2", "cannot tell"),
        ("y ~ x + I(d**2) | d ~ z1", "cannot be exogenous"),
        ("y ~ x | d ~ z1 + d:x", "cannot be exogenous"),
        ("y ~ 0 + x | g ~ z1 + z2 + z3", "Keep the intercept"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(ValueError, match=message):
        fm.iv(formula, DATA).fit()


@pytest.mark.filterwarnings("ignore:There is no robust standard error")
@pytest.mark.parametrize("options", COVARIANCES[:4])
def test_absorbing_is_dummies(options, tmp_path):
    fit = fm.iv("y ~ x | firm + year | d ~ z1 + z2", DATA, weights="w").fit(**options)
    dummies = fm.iv("y ~ x + C(firm) + C(year) | d ~ z1 + z2", DATA, weights="w").fit(**options)
    close(fit.tidy(), dummies.tidy().loc[["d", "x"]], rtol=1e-7)
    close(statistics(fit), statistics(dummies))
    close(*(x.conf_int(method="anderson-rubin").loc["d"] for x in (fit, dummies)))
    close(fit.first_stages["d"].fittedvalues, dummies.first_stages["d"].fittedvalues)
    fit.save(tmp_path / "fit.json")
    close(fm.load(tmp_path / "fit.json").predict(DATA), dummies.fittedvalues)
    if not options:
        close(*(x.predict(DATA[:3], interval="confidence") for x in (fit, dummies)))


def test_what_the_factors_absorb_is_named():
    data = DATA.assign(size=np.sqrt(DATA.firm), trend=np.log(DATA.year))
    with (
        pytest.warns(fm.ModelWarning, match="Left out"),
        pytest.warns(fm.ModelWarning, match="size"),
    ):
        fit = fm.iv("y ~ size + x | firm + year | d ~ z1 + trend", data).fit()
    d, x = fm.iv("y ~ x | firm + year | d ~ z1", data).fit().bse
    close(fit.bse, [d, None, x])
    assert fit.instrument_tests().frame["df"].iloc[0] == 1
    with pytest.raises(ValueError, match="absorbed"):
        fm.iv("y ~ x | firm | size ~ z1", data).fit()


@pytest.mark.parametrize("bar", ["", "| firm"])
def test_a_redundant_instrument_is_named(bar):
    with pytest.warns(fm.ModelWarning, match=r"Left out of the instruments.*: `twice`\.$"):
        fit = fm.iv(f"y ~ x {bar} | d ~ z1 + twice + z2", DATA.assign(twice=2 * DATA.z1)).fit()
    assert "`twice`" in str(fit.summary())
    close(statistics(fit), statistics(fm.iv(f"y ~ x {bar} | d ~ z1 + z2", DATA).fit()))


def test_an_instrument_times_a_far_off_number_counts_beside_absorbed_factors():
    near, far = (
        fm.iv("y ~ t | firm | d ~ z1 + z1:t", DATA.assign(t=(4 * DATA.x).round() + origin)).fit()
        for origin in (0, 1.7e9)
    )
    close(far.params, near.params)
    close(statistics(far), statistics(near), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + C(firm) + I(2 * x) | d ~ z1 + z2",
        "y ~ x + sqrt(firm) | firm | d ~ z1 + z2",
        "y ~ x | firm | d ~ z1 + I(2 * z1) + z2",
    ],
)
def test_an_aliased_column_leaves_the_anderson_rubin_interval_as_it_is(formula):
    fits = (fm.iv(x, DATA).fit("HC1") for x in (formula, "y ~ x | firm | d ~ z1 + z2"))
    close(*(fit.conf_int(method="anderson-rubin").loc["d"] for fit in fits))
