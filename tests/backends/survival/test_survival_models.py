"""Kaplan-Meier, Cox and the conditional logit, against R's survival package and brute force."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import hypergeom

import formulae as fm

R = json.loads(Path(__file__).with_name("expected.json").read_text())
DATA = fm.datasets.load("veteran").assign(
    w=lambda d: 0.5 + d.age % 4 / 2,
    start=lambda d: d.time * (d.age % 3) // 4,
    id=lambda d: (d.index + 1) // 3,
)
TIMES = [20, 60, 110]
COX = {
    "efron": ("Surv(time, status) ~ karno + trt + offset(age / 100)", "efron"),
    "breslow": ("Surv(time, status) ~ karno + trt + strata(celltype)", "breslow"),
    "late": ("Surv(start, time, status) ~ karno + trt + strata(prior)", "efron"),
}


def cox(terms, data=DATA, **options):
    return fm.coxph(f"Surv(time, status) ~ {terms}", data, **options).fit()


@pytest.mark.parametrize("case", COX)
def test_cox_is_that_of_r(case):
    formula, ties = COX[case]
    model = fm.coxph(formula, DATA, ties=ties, weights="w")
    fit = model.fit("nonrobust").update()
    clustered = model.fit("cluster", groups="id")
    found = {
        "params": fit.params,
        "bse": fit.bse,
        "clustered": clustered.bse,
        "usual": model.fit().bse,
        "concordance_se": [fit.concordance_se, clustered.concordance_se],
        "tests": fit.global_tests["statistic"],
        "bic": fit.bic,
        "concordance": fit.concordance,
        "resid": fit.resid,
        "deviance": fit.augment()["deviance_resid"],
        "schoenfeld": np.sort(fit.schoenfeld_resid["karno"]),
        "proportional": fit.proportional_hazards().frame["statistic"],
        "survival": fit.survival(TIMES, DATA[4:5]).frame[["estimate", "se", "lower"]].T.stack(),
    }
    for name, values in found.items():
        assert_allclose(np.ravel(values), R[case][name], rtol=2e-6, atol=1e-8, err_msg=name)


def test_curves_are_those_of_r():
    late = fm.kaplan_meier("Surv(start, time, status) ~ trt", DATA).fit().survival(TIMES).frame
    assert_allclose(np.ravel(late[["estimate", "se", "upper"]].T), R["curves"])
    for (arm, time), count in late["at_risk"].items():
        assert count == ((DATA.trt == arm) & (DATA.start < time) & (DATA.time >= time)).sum()
    fit = fm.kaplan_meier("Surv(time, status) ~ trt", DATA).fit()
    assert_allclose(np.ravel(fit.quantile(0.25).frame.T), R["quantile"])
    assert_allclose(np.ravel(fit.restricted_mean(365).frame[["estimate", "se"]].T), R["means"])
    within = fm.kaplan_meier("Surv(time, status) ~ celltype + strata(trt)", DATA).fit()
    assert_allclose(within.logrank().statistic, R["logrank"])


def test_conditional_logit_is_exact_for_many_cases():
    fit = fm.conditional_logit("I(time > 80) ~ karno + age + strata(celltype)", DATA).fit()
    assert_allclose([*fit.params, *fit.bse, fit.llnull, fit.llf], R["matched"], rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_concordance_counts_every_pair(seed):
    rng = np.random.default_rng(seed)
    n = 90 if seed % 2 else 500
    start, length, x, g, w = rng.integers(1, [[6], [9], [5], [2 + 9 * seed], [4]], (5, n))
    event = rng.random(n) < 0.7
    stop = start + length
    data = {"start": start, "stop": stop, "event": event, "x": x, "g": g, "w": w}
    fit = fm.coxph("Surv(start, stop, event) ~ x + strata(g)", data, weights="w").fit()
    outlives = (stop > stop[:, None]) | ((stop == stop[:, None]) & ~event)
    pairs = outlives * (start < stop[:, None]) * (g == g[:, None]) * np.outer(w * event, w)
    order = np.sign((x[:, None] - x) * fit.params["x"])
    assert_allclose(fit.concordance, np.average((order + 1) / 2, weights=pairs))
    gaps = pairs * ((order + 1) / 2 - fit.concordance) / pairs.sum()
    assert_allclose(fit.concordance_se, np.linalg.norm(gaps.sum(axis=0) + gaps.sum(axis=1)))


def test_an_averaged_curve_is_the_mean_of_the_rows_curves():
    fit = cox("karno + trt + strata(celltype)")
    each = fit.survival(60, DATA.assign(trt="test")).frame
    assert_allclose(
        fit.average_survival(60, at={"trt": "test"}).frame.estimate, each.estimate.mean()
    )
    assert_allclose(fit.average_survival(60, at={"trt": "test"}, data=DATA[:1]).frame, each[:1])


def test_durations_rounding_frequencies_and_origins_change_nothing():
    expected = cox("karno * trt").tidy().iloc[[0, 2]]
    noise = 1 + 1e-13 * np.random.default_rng(0).random(len(DATA))
    for changed in (
        {"time": pd.to_timedelta(DATA.time, "D")},
        {"time": DATA.time * 1e-9 * noise},
        {"status": DATA.status + 1},
        {"karno": DATA.karno + 1e9},
    ):
        assert_allclose(
            cox("karno * trt", DATA.assign(**changed)).tidy().iloc[[0, 2]], expected, 1e-6
        )
    counted = DATA.assign(n=1 + DATA.age % 3)
    repeated = counted.loc[counted.index.repeat(counted.n)]
    curves = [
        fm.kaplan_meier("Surv(time, status) ~ trt", rows, freq_weights=n).fit()
        for rows, n in ((counted, "n"), (repeated, None))
    ]
    assert_allclose(*(each.survival(TIMES).frame for each in curves))
    assert_allclose(*(each.logrank().statistic for each in curves))
    assert_allclose(cox("karno", counted, freq_weights="n").tidy(), cox("karno", repeated).tidy())


@pytest.mark.parametrize("term", ["I((status == 0) & (age > 55))", "I(time < 30)", "I(-time)"])
def test_an_infinite_coefficient_is_named(term):
    with pytest.warns(fm.ModelWarning, match="rises without end"):
        fit = cox(f"karno + {term}")
    assert fit.terms[1] in fit.separated
    assert np.isnan(fit.bse.iloc[1])


def test_a_term_that_is_constant_within_strata_is_aliased():
    fit = cox("trt + karno + strata(trt)")
    alone = cox("karno + strata(trt)")
    assert_allclose(fit.params, [np.nan, *alone.params])
    assert_allclose(fit.survival(60, DATA[::40]).frame, alone.survival(60, DATA[::40]).frame, 1e-6)


def test_shared_analyses_agree_with_refits():
    small, large = cox("karno"), cox("karno + celltype")
    ratio = 2 * (large.llf - small.llf)
    assert_allclose(fm.anova(large, type=2).frame.loc["celltype", "deviance"], ratio)
    assert_allclose(fm.anova(small, large).frame["statistic"].iloc[1], ratio)
    assert fm.step(cox("karno + celltype + age")).terms == large.terms
    assert_allclose(large.score(DATA).frame["estimate"], large.concordance)
    table = fm.cross_validate(cox("age"), large).frame
    assert table["difference"].iloc[1] == 0 < table["difference"].iloc[0]
    upper = small.conf_int(method="profile")["upper"].iloc[0]
    assert_allclose(2 * (small.llf - cox(f"offset({upper} * karno)").llf), 3.841459, 1e-5)
    assert fm.diagnose(large).frame["status"].tolist() == ["problem"]
    with pytest.raises(fm.DataError, match="strata"):
        fm.compare(small, cox("karno + strata(celltype)"))


@pytest.mark.parametrize("backend", ["coxph", "kaplan_meier"])
def test_a_saved_fit_has_the_same_curves(backend, tmp_path):
    fit = fm.fit("Surv(time, status) ~ trt + strata(prior)", DATA, backend)
    fit.save(tmp_path / "fit.json")
    loaded = fm.load(tmp_path / "fit.json")
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.survival(TIMES).frame, fit.survival(TIMES).frame)


def test_a_logit_of_matched_pairs_warns_of_its_bias():
    pairs = {"y": [1, 0] * 20, "x": [1, 0] * 15 + [0, 1] * 5, "pair": np.arange(40) // 2}
    with pytest.warns(fm.ModelWarning, match=r"conditional_logit, with strata\(C\(pair\)\)"):
        assert_allclose(np.exp(fm.logit("y ~ x + C(pair)", pairs).fit().params["x"]), 9)
    assert_allclose(np.exp(fm.fit("y ~ x + strata(C(pair))", pairs).params), 3)


def test_averaged_curves_follow_weights_and_set_strata():
    fit = cox("karno + age + strata(celltype)", weights="w")
    at = {"celltype": "large", "age": "mean"}
    rows = DATA.assign(celltype="large", age=np.average(DATA.age, weights=DATA.w))
    expected = np.average(fit.survival(60, rows).frame.estimate, weights=DATA.w)
    for data in (None, DATA):
        assert_allclose(fit.average_survival(60, at=at, data=data).frame.estimate, expected)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("karno + strata(trt) + strata(prior)", "karno + strata(trt, prior)"),
        ("karno + karno:strata(trt)", "karno + karno:trt + strata(trt)"),
        ("prior * strata(trt) + age", "prior + age + prior:trt + strata(trt)"),
        ("karno * strata(age > 60)", "karno + karno:I(age > 60) + strata(I(age > 60))"),
        ("strata(trt) / karno", "karno %in% trt + strata(trt)"),
        ("(age + strata(trt))**2 - age:strata(trt)", "age + strata(trt)"),
        (
            "age * strata(trt) * strata(prior)",
            "age + age:trt + age:prior + age:trt:prior + strata(trt, prior)",
        ),
    ],
)
def test_strata_combine_and_interact(written, meant):
    fit = cox(written)
    expected = cox(meant)
    assert_allclose(np.sort(fit.params), np.sort(expected.params))
    assert_allclose(fit.update().llf, expected.llf)
    assert_allclose(fit.survival(60, DATA[::40]).frame, expected.survival(60, DATA[::40]).frame)


def test_matched_sets_are_scored_and_held_out_whole():
    data = DATA.assign(case=DATA.time > 80, set=DATA.index % 30)
    model = fm.conditional_logit("case ~ karno + strata(set)", data)
    fit = model.fit()
    assert_allclose(fit.score(data.assign(set=data.set + 100)).frame["estimate"], fit.concordance)
    # Every fold finds a positive slope, and so ranks its sets as the whole fit does.
    logit = fm.logit("case ~ karno", data)
    assert_allclose(fm.cross_validate(logit, model, folds=3).frame["concordance"], fit.concordance)


@pytest.mark.parametrize(
    ("case", "times", "options"),
    [
        ("weighted", "time", {}),
        ("clustered", "start, time", {"cov_type": "cluster", "groups": "id"}),
    ],
)
def test_robust_curves_are_those_of_r(case, times, options, tmp_path):
    formula = f"Surv({times}, status) ~ trt"
    fit = fm.kaplan_meier(formula, DATA, weights="w").fit(**options).update()
    fit.save(tmp_path / "fit.json")
    small = fm.kaplan_meier(formula, DATA, weights="w / 1000").fit(**options)
    for each in (fit, small, fm.load(tmp_path / "fit.json")):
        table = each.survival(TIMES).frame[["estimate", "se", "lower"]]
        assert_allclose([*np.ravel(table.T), each.logrank().statistic], R[case])


def test_the_robust_error_of_a_restricted_mean_is_the_infinitesimal_jackknife():
    def mean(weights):
        model = fm.kaplan_meier("Surv(start, time, status) ~ 1", rows, weights=weights)
        return model.fit("cluster", groups="prior").restricted_mean(200).frame.iloc[0]

    rows = DATA[:60]
    found = mean(rows.w)
    moved = [mean(rows.w * (1 + 1e-7 * (rows.prior == x))).estimate for x in ("no", "yes")]
    assert_allclose(found.se, np.linalg.norm(moved - found.estimate) / 1e-7, 1e-4)


def test_means_are_compared_within_strata():
    fit = cox("trt * strata(prior)")
    pairs = fm.emmeans(fit, "trt", by="prior").pairs().frame
    assert_allclose(-pairs["estimate"], fit.params.cumsum())


def test_long_rows_on_threads_are_their_own_copies():
    """Copies in strata of their own add up, which checks the routes that few rows do not take."""
    formula = "Surv(start, time, status) ~ karno + age + strata(copy)"
    few = fm.coxph(formula, DATA.assign(copy=0)).fit()
    copies = DATA.iloc[np.tile(DATA.index, 800)].assign(copy=np.arange(800).repeat(len(DATA)))
    many = fm.coxph(formula, copies).fit()
    assert_allclose([*many.params, many.concordance], [*few.params, few.concordance])
    errors = [*many.bse, many.concordance_se]
    assert_allclose(errors, np.divide([*few.bse, few.concordance_se], 800**0.5), 1e-6)


def test_a_large_matched_set_has_the_noncentral_hypergeometric_likelihood():
    cells = {"y": [1, 1, 0, 0], "x": [1, 0, 1, 0], "n": [900, 700, 1100, 1300], "g": 0}
    fit = fm.conditional_logit("y ~ x + strata(g)", pd.DataFrame(cells), freq_weights="n").fit()
    exposed = np.arange(1601)
    logs = hypergeom.logpmf(exposed, 4000, 2000, 1600) + fit.params["x"] * exposed
    shares = softmax(logs)
    assert_allclose([shares @ exposed, shares @ (exposed - 900) ** 2], [900, fit.bse["x"] ** -2])


def test_an_outlier_does_not_hide_a_level_likelihood():
    data = pd.DataFrame({"t": [1, 2, 4, 2, 2, 3, 3, 3], "e": [1] * 7 + [0], "g": [0] * 3 + [1] * 5})
    data = data.assign(x=[1.3, 0.2, -147, -0.8, 0.3, -2.4, -0.9, -1.3], k=[1, 0, 1, 1, 1, 1, 1, 0])
    with pytest.warns(fm.ModelWarning, match="no standard error or p-value, for k"):
        fit = fm.coxph("Surv(t, e) ~ x + k + strata(g)", data).fit("HC0")
    assert fit.pvalues.isna().tolist() == [False, True]


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_the_unit_of_sampling_weights_changes_no_robust_result(ties):
    def results(weights):
        model = fm.coxph(COX["late"][0], DATA, weights=weights, ties=ties)
        fit = model.fit("HC0")
        curves = fit.survival(TIMES, DATA[:2]).frame, fit.average_survival(60, data=DATA).frame
        return pd.concat(curves).to_numpy(), fit.proportional_hazards().frame

    for pair in (("w", "1000 * w"), (None, "0 * w + 1e-3")):
        for found, expected in zip(*map(results, pair), strict=True):
            assert_allclose(found, expected, 1e-6)


def test_a_robust_baseline_has_the_variance_of_a_weighted_sum():
    fit = cox("1", weights="w", ties="breslow")
    died = DATA[(DATA.status == 1) & (DATA.time <= 60)]
    steps = died.w / [DATA.w[DATA.time >= time].sum() for time in died.time]
    found = fit.survival(60).frame
    assert_allclose(found.se / found.estimate, np.linalg.norm(steps))


def test_those_who_enter_at_zero_are_at_risk_then():
    found = fm.kaplan_meier("Surv(start, time, status) ~ trt", DATA).fit().survival(0).frame
    assert found["at_risk"].tolist() == (DATA.start == 0).groupby(DATA.trt).sum().tolist()


def test_adjusted_curves_are_named_by_their_levels():
    ax = cox("trt + karno").average_survival(at={"trt": ["standard", "test"]}).plot()
    assert [x.get_text() for x in ax.get_legend().get_texts()] == ["trt = standard", "trt = test"]


def test_strata_are_never_compared():
    fit = cox("karno * strata(prior) + trt")
    assert list(fit.marginal_effects().frame.index.unique("variable")) == ["karno", "trt"]
    with pytest.raises(fm.DataError, match="by='prior'"):
        fm.emmeans(fit, "prior")
    slopes = fm.emtrends(fit, "prior", "karno").frame["estimate"]
    assert_allclose(slopes, fit.params.filter(like="karno").cumsum())
    means = str(fm.emmeans(cox("trt + strata(age % 3)"), "trt"))
    assert "Held at" not in means
    assert "on the log scale" in means
    assert len(cox("age + strata(age > 60)").marginal_effects().frame) == 1


def test_pooling_and_tables_count_events():
    fits = [cox("karno + trt", DATA.assign(karno=DATA.karno + DATA.age % k)) for k in (2, 7, 11)]
    between = 4 / 3 * np.var([x.params for x in fits], axis=0, ddof=1)
    share = between / (between + np.mean([x.bse**2 for x in fits], axis=0))
    complete = DATA.status.sum() - 2
    observed = (complete + 1) / (complete + 3) * complete * (1 - share)
    assert_allclose(fm.pool(fits).tidy()["df"], 1 / (share**2 / 2 + 1 / observed))
    assert ["Events", "128"] in map(str.split, str(fm.regression_table(fits[0])).splitlines())
