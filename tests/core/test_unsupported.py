"""An error that the data cannot support is missing by every route that leads to one."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm
from formulae.errors import muted


@pytest.fixture
def panel():
    rng = np.random.default_rng(5)
    firm = np.arange(12).repeat(8)
    x, noise = rng.normal(size=(2, len(firm)))
    return pd.DataFrame(
        {
            "firm": [f"f{k:02}" for k in firm],
            "sector": np.where(firm < 6, "mining", "retail"),
            "late": np.tile(["no", "yes"], len(firm) // 2),
            "treated": 1.0 * (firm == 3),
            "x": x,
            "y": x + rng.normal(size=12)[firm] + noise,
        }
    )


def without_errors(errors):
    return errors.index[errors.isna()].tolist()


@pytest.mark.parametrize("make", [fm.ols, fm.poisson])
@pytest.mark.parametrize("options", [{"cov_type": "HC0"}, {"cov_type": "HAC", "maxlags": 1}])
def test_a_small_level_of_tied_counts_has_no_robust_error(make, options):
    data = pd.DataFrame({"y": [3, 3, 1, 2, 5, 4, 2, 6, 3, 1], "g": list("aabbbbbbbb")})
    with pytest.warns(fm.ModelWarning, match="too few"):
        fit = make("y ~ 0 + g", data).fit(**options)
    assert without_errors(fit.bse) == ["g[a]"]


def test_copies_of_a_lone_row_show_no_more_of_its_noise(panel):
    data = panel.assign(lone=panel.index == 0, n=np.where(panel.index == 0, 3, 1))
    with muted():
        short = fm.ols("y ~ x + lone", data, freq_weights="n").fit("HC1")
        long = fm.ols("y ~ x + lone", data.loc[data.index.repeat(data.n)]).fit("HC1")
    assert without_errors(short.bse) == without_errors(long.bse) == ["lone[T.True]"]


def test_a_large_level_without_events_keeps_the_error_of_its_contrast():
    events = np.arange(40) % 4 == 0
    data = {"y": np.r_[events, np.zeros(30)], "g": ["a"] * 40 + ["b"] * 30}
    close(fm.ols("y ~ g", data).fit("HC0").bse, [events.std() / np.sqrt(40)] * 2)


@pytest.mark.parametrize("cov_type", ["cluster", "nonrobust"])
def test_the_bootstrap_has_no_interval_for_one_treated_cluster(panel, cov_type):
    with muted():
        groups = "firm" if cov_type == "cluster" else None
        fit = fm.ols("y ~ x + treated", panel).fit(cov_type, groups=groups)
    with pytest.warns(fm.ModelWarning, match="no standard error or interval for treated"):
        table = fm.bootstrap(fit, 99, groups="firm", method="percentile").frame
    assert without_errors(table["se"]) == without_errors(table["lower"]) == ["treated"]
    close(table["estimate"], fit.params)


def test_a_confounded_term_has_no_error_in_resamples_and_a_caveat_in_means(panel):
    with muted():
        fit = fm.ols("y ~ sector + late + firm", panel).fit()
        assert np.isnan(fm.bootstrap(fit, 49).frame.loc["sector[T.retail]", "se"])
    assert "these levels of firm alone" in " ".join(str(fm.emmeans(fit, "sector").pairs()).split())


def test_the_slopes_of_a_confounded_term_are_confounded_too(panel):
    with pytest.warns(fm.ModelWarning, match="`sector` and `sector:x`"):
        fit = fm.ols("y ~ sector * x + firm * x", panel).fit()
    assert np.isnan(fit.bse["sector[T.retail]:x"])
    with muted():
        assert fm.ols("y ~ sector * x + firm", panel).fit().bse["sector[T.retail]:x"] > 0


def test_a_cluster_without_trials_is_not_counted(panel):
    trials = np.where(panel.firm == "f00", 0, 5)
    data = panel.assign(yes=np.minimum(trials, panel.y.abs().round()), n=trials)
    every, used = (
        fm.logit("cbind(yes, n - yes) ~ x", rows).fit("cluster", groups="firm")
        for rows in (data, data[trials > 0])
    )
    close(every.bse, used.bse)
    assert "11 groups" in str(every)


def test_groups_that_compute_a_gap_are_refused(panel):
    with pytest.raises(fm.DataError, match="groups= is missing in row"):
        fm.ols("y ~ x", panel).fit("cluster", groups="I(np.floor(np.log(x)))")


def test_tables_say_why_a_robust_test_is_missing(panel):
    with muted():
        fit = fm.ols("y ~ x + treated", panel).fit("cluster", groups="firm")
        few = fm.logit("I(y > 0) ~ x + late + I(x**2)", panel).fit("cluster", groups="sector")
    assert "type=2" in str(fm.anova(fit))
    assert fm.anova(fit, type=2).frame.loc["x", "p_value"] < 0.05
    assert "Wald test (robust): none" in str(few)


def awkward_panel():
    """Twenty firms over six years, and two with two rows, of which the last has tied counts."""
    rng = np.random.default_rng(0)
    firm = np.r_[np.arange(20).repeat(6), 20, 20, 21, 21]
    row = np.arange(len(firm))
    return pd.DataFrame(
        {
            "firm": firm,
            "year": row % 6,
            "market": np.where(firm >= 19, firm % 3, rng.integers(15, size=len(row))),
            "x": np.where(firm == 21, 1, rng.normal(size=len(row))),
            "z": rng.normal(size=len(row)),
            "y": np.where(firm == 21, 3, 1 + rng.poisson(4, len(row))),
            "lone": 1 * (row == 3),
            "one_treated": 1 * ((firm == 0) & (row % 6 > 2)),
            "one_control": 1 * ((firm > 0) & (row % 6 > 2)),
        }
    )


@pytest.mark.parametrize("make", [fm.ols, fm.poisson])
@pytest.mark.parametrize("groups", [None, "firm", "market"])
@pytest.mark.parametrize(
    ("terms", "factors", "dummies"),
    [
        ("x", "firm", "C(firm)"),
        ("x", "firm[z]", "C(firm) * z"),
        ("x + lone", "firm + year", "C(firm) + C(year)"),
        ("x + one_treated", "firm + year", "C(firm) + C(year)"),
        ("x + one_control", "firm + year", "C(firm) + C(year)"),
    ],
)
def test_absorbed_factors_lack_the_errors_that_dummies_lack(make, groups, terms, factors, dummies):
    data = awkward_panel()
    new = data.iloc[[0, 3, 10, 115, 120]]
    new = new if groups else pd.concat([new, data[-1:]])
    with muted():
        fit, expected = (
            make(f"y ~ {x}", data).fit("cluster" if groups else "HC1", groups=groups)
            for x in (f"{terms} | {factors}", f"{dummies} + {terms}")
        )
        assert without_errors(fit.bse) == without_errors(expected.bse[fit.bse.index])
        errors = [x.predict(new, "confidence").se for x in (fit, expected)]
    assert without_errors(errors[0]) == without_errors(errors[1])
    if groups is None:
        close(*errors, rtol=1e-6)


def test_an_average_over_several_clusters_keeps_its_error():
    fit = fm.poisson("y ~ x | firm", awkward_panel()).fit("cluster", groups="firm")
    assert fit.marginal_effects("x").frame.se.notna().all()
    with pytest.warns(fm.ModelWarning, match="within one cluster"):
        assert fit.average_predictions(by="firm").frame.se.isna().all()


def test_one_treated_cluster_is_found_with_instruments_and_on_dask():
    data = awkward_panel().eval("x = x + 3 * z")
    models = (
        fm.iv("y ~ one_treated | firm + year | x ~ z", data),
        fm.ols("y ~ x + one_treated | firm + year", dd.from_pandas(data, npartitions=3)),
    )
    for model in models:
        with pytest.warns(fm.ModelWarning, match="single cluster"):
            fit = model.fit("cluster", groups="firm")
        assert without_errors(fit.bse) == ["one_treated"]


@pytest.mark.parametrize("n_firms", [4, 10_000])
def test_one_treated_cluster_is_found_in_long_data(n_firms):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60_000, 2)), columns=["x", "y"])
    data = data.assign(firm=data.index * n_firms // len(data), year=data.index % 6)
    with pytest.warns(fm.ModelWarning) as caught:
        fit = fm.ols("y ~ x + I((firm == 1) * (year > 2)) | firm + year", data).fit(
            "cluster", groups="firm"
        )
    assert "single cluster" in str(caught[-1].message)
    assert fit.bse.isna().tolist() == [False, True]
