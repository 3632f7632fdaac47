"""Absorbing factors gives the fit with their dummies."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy
from support import close

import formulae as fm
from formulae.design.partitions.source import PartitionedRows
from formulae.numerics.absorbed import system, tables

pytestmark = pytest.mark.filterwarnings("ignore::formulae.ModelWarning")


def panel(seed=0, n=400):
    rng = np.random.default_rng(seed)
    sizes = {"a": 20, "b": 5, "c": 3, "t": 9}
    data = pd.DataFrame({name: rng.integers(size, size=n) for name, size in sizes.items()})
    x, z = rng.normal(size=(2, n))
    mean = np.exp(0.4 * x + data.a / 20)
    return data.assign(
        x=x,
        z=z,
        g=rng.choice(list("uvw"), n),
        w=rng.integers(1, 4, n),
        y=rng.gamma(5, mean),
        k=rng.poisson(mean),
        e=rng.binomial(1, mean / (1.5 + mean)),
    )


DATA = panel()
FACTORS = {
    "a": "C(a)",
    "a + b + c": "C(a) + C(b) + C(c)",
    "a + b^c + c": "C(a) + C(b) * C(c)",
    "a[t] + t": "C(a) * t + C(t)",
    "a + b[t + z]": "C(a) + C(b) * (t + z)",
}
MODELS = {
    "ols": ("ols", "y", {}),
    "weights": ("wls", "y", {"weights": "w"}),
    "frequencies": ("ols", "y", {"freq_weights": "w"}),
    "poisson": ("poisson", "k", {"weights": "w"}),
    "probit": ("probit", "e", {}),
    "gamma": ("glm", "y", {"family": "gamma", "link": "log"}),
}


def both(model="ols", factors="a + b + c", terms="x + g", data=DATA, **fitting):
    backend, response, options = MODELS[model]
    formulas = f"{terms} | {factors}", f"{FACTORS[factors]} + {terms}"
    return [fm.fit(f"{response} ~ {x}", data, backend, **options, **fitting) for x in formulas]


@pytest.mark.parametrize("factors", FACTORS)
@pytest.mark.parametrize("model", MODELS)
def test_the_fit_is_that_with_dummies(model, factors):
    fit, dummies = both(model, factors, "x + g + offset(z / 10)")
    assert fit.df_resid == dummies.df_resid
    close(fit.params, dummies.params[fit.params.index], rtol=1e-7)
    close(fit.bse, dummies.bse[fit.params.index], rtol=1e-7)
    close(fit.aic, dummies.aic)
    close(fit.predict(DATA), dummies.fittedvalues, rtol=1e-6)


@pytest.mark.parametrize("model", ["weights", "poisson"])
def test_effects_and_intervals_allow_for_the_noise_of_the_absorbed_effects(model):
    for found in (
        lambda fit: fit.marginal_effects(["x", "g", "t"], by="c").frame,
        lambda fit: fit.average_predictions(at={"x": [0, 1]}).frame,
        lambda fit: fit.predict(DATA[:4], interval="confidence").iloc[:, :4],
    ):
        close(*map(found, both(model, "a + b[t + z]")), rtol=1e-5)


@pytest.mark.parametrize("model", ["ols", "poisson"])
@pytest.mark.parametrize("kind", [1, 2, 3])
def test_anova_of_terms(model, kind):
    fit, dummies = (fm.anova(x, type=kind).frame for x in both(model, terms="x * g"))
    columns = ["df", "p_value", fit.columns[1]]
    close(*(x.loc[["x", "g", "x:g"], columns] for x in (fit, dummies)), rtol=1e-6)


@pytest.mark.parametrize(("backend", "y"), [("ols", "y"), ("poisson", "k")])
def test_anova_tests_the_factors_themselves(backend, y):
    def table(*rights, **options):
        return fm.anova(*(fm.fit(f"{y} ~ {x}", DATA, backend, **options) for x in rights)).frame

    close(table("x", "x | a", "x + z | a + b"), table("x", "x + C(a)", "x + z + C(a) + C(b)"), 1e-6)
    with pytest.raises(fm.DataError, match="not nested"):
        table("x | b", "x | a")
    with pytest.raises(ValueError, match="same factors"):
        table("x | a", "x | a + b", cov_type="HC1")
    robust = table("x | a", "x + z | a", cov_type="HC1")
    larger = fm.fit(f"{y} ~ x + z | a", DATA, backend, cov_type="HC1")
    close(robust.p_value.iloc[1], larger.pvalues.z)


def test_nested_effects_are_left_out_of_the_cluster_correction():
    fit, dummies = both(cov_type="cluster", groups="a")
    close(fit.bse.x**2 * (fit.df_resid + 19), dummies.bse.x**2 * fit.df_resid)


def chain(n_firms=600):
    rng = np.random.default_rng(0)
    worker = np.arange(2 * n_firms).repeat(3)
    firm = worker // 2 + (np.arange(len(worker)) % 6 == 5) * (worker != n_firms - 1)
    x = rng.normal(size=len(worker)) + firm / 10
    return pd.DataFrame({"worker": worker, "firm": firm, "x": x, "y": rng.normal(x + firm)})[:-1]


def test_a_thin_graph_in_two_parts():
    # Each firm has one link to the next, which is fitted exactly and so tells nothing.
    data = chain()
    fit = fm.ols("y ~ x | worker + firm", data).fit()
    spells = fm.ols("y ~ x | worker^firm", data).fit()
    close([fit.params.x, fit.bse.x, fit.df_resid], [spells.params.x, spells.bse.x, spells.df_resid])
    found = fit.predict({"x": [0, 0], "worker": [0, 0], "firm": [299, 300]})
    assert found.isna().tolist() == [False, True]
    assert (fit.fixed_effects().frame.loc["firm", "estimate"][[0, 300]] == 0).all()


def test_a_solve_that_does_not_settle_is_an_error(monkeypatch):
    monkeypatch.setattr(system, "_MAX_ITERATIONS", 1)
    with pytest.raises(fm.DataError, match="did not settle"):
        fm.ols("y ~ x | worker + firm", chain()).fit()


def test_fixed_effects_are_the_coefficients_of_dummies():
    found = fm.ols("y ~ x | a + b", DATA).fit().fixed_effects().frame.estimate
    params = fm.ols("y ~ 0 + C(a) + C(b) + x", DATA).fit().params
    close(found.drop(("b", 0)), params.drop("x"))


def test_origins_and_units_do_not_matter():
    moved = DATA.assign(t=DATA.t + 1e9, x=DATA.x * 1e-6 + 1, y=DATA.y + 1e6)
    fit, far = (fm.ols("y ~ x + g | a[t] + b", data).fit() for data in (DATA, moved))
    close(far.tvalues, fit.tvalues, rtol=1e-7)


def test_columns_that_are_absorbed_alone_or_together():
    data = DATA.assign(level=np.sqrt(DATA.a) + DATA.b / 3, twin=DATA.x + np.log1p(DATA.a))
    with pytest.warns(fm.ModelWarning, match="no estimate for, level"):
        fit = fm.ols("y ~ level + x + twin | a + b", data).fit()
    close(fit.params, [np.nan, fm.ols("y ~ x | a + b", data).fit().params.x, np.nan])
    close(fit.predict(data), fit.fittedvalues)
    assert fit.predict(data.assign(twin=data.twin + 1)).isna().all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("hierarchy", ["add", "raise"])
def test_absorbed_main_effects_count_as_present(hierarchy):
    data = DATA.assign(treat=DATA.a < 9, post=1 * (DATA.t > 4))
    fit = fm.ols("y ~ treat:post | a + t", data, hierarchy=hierarchy).fit()
    close(fit.params, fm.ols("y ~ I(treat * post) | a + t", data).fit().params)
    with pytest.raises(fm.FormulaError, match="needs post,"):
        fm.ols("y ~ treat:post | a", data, hierarchy="raise")


def test_singletons_are_dropped_until_none_is_left():
    data = pd.concat([DATA, DATA[:2].assign(a=[50, 0], b=9)], ignore_index=True)
    fit = fm.ols("y ~ x | a + b", data).fit("HC1")
    close(fit.bse, fm.ols("y ~ x | a + b", DATA).fit("HC1").bse)
    assert "2 observations dropped" in str(fit.summary())
    assert fit.predict(data[-2:]).isna().all()


def test_poisson_separation_by_a_column_and_the_effects_together():
    is_zero = (DATA.k == 0) & (DATA.z > 0.5)
    data = DATA.assign(s=is_zero + DATA.a / 7)
    with pytest.warns(fm.ModelWarning, match="separation by `s`"):
        fit = fm.poisson("k ~ x + s | a + b", data).fit()
    rest = fm.poisson("k ~ x | a + b", data[~is_zero]).fit()
    close([*fit.params, fit.bse.x, fit.nobs], [rest.params.x, np.nan, rest.bse.x, rest.nobs])


@pytest.mark.parametrize(("backend", "seed"), [("probit", 17), ("logit", 28), ("probit", 62)])
def test_rows_that_separate_at_different_rates(backend, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.integers(12, size=60), "b": rng.integers(7, size=60)})
    data = data.assign(x=rng.normal(size=60), u=1 * (rng.random(60) < 0.1))
    data["e"] = rng.poisson(np.exp(data.x - 1 + 2 * rng.normal(size=12)[data.a])) > 0
    fit, dummies = (
        fm.fit(x, data, backend) for x in ("e ~ x + u | a + b", "e ~ C(a) + C(b) + x + u")
    )
    close(fit.bse, dummies.bse[-2:], rtol=1e-5)


def test_a_logit_with_short_groups_warns():
    with pytest.warns(fm.ModelWarning, match=r"conditional_logit with strata\(a, b\)"):
        fm.logit("e ~ x | a^b", DATA).fit()
    with pytest.raises(fm.DataError, match=r"Complete separation|No rows"):
        fm.logit("I(x > 0) ~ x | a", DATA).fit()


def test_dask_gives_the_same_fit():
    data = pd.concat([DATA, DATA[:1].assign(a=50)], ignore_index=True).eval("treat = a % 2")
    fit, lazy = (
        fm.wls("y ~ x:treat | a + b[t]", x, weights="w").fit("cluster", groups="a")
        for x in (data, dd.from_pandas(data, 3))
    )
    close(lazy.tidy(), fit.tidy())
    close(lazy.glance(), fit.glance())
    close(lazy.resid.compute(), fit.resid, atol=1e-9)
    close(pickle.loads(pickle.dumps(lazy)).predict(data), fit.predict(data))


@pytest.mark.parametrize("model", ["weights", "poisson"])
def test_saving(model, tmp_path):
    fit = both(model, "a + b^c + c", cov_type="cluster", groups="a")[0]
    fit.save(tmp_path / "fit.json")
    loaded = fm.load(tmp_path / "fit.json")
    assert str(loaded) == str(fit)
    close(loaded.predict(DATA), fit.fittedvalues)
    close(loaded.fixed_effects().frame, fit.fixed_effects().frame)


def test_a_group_that_is_drawn_twice_is_two_groups():
    fit = fm.ols("y ~ x | a + b", DATA).fit("cluster", groups="a")
    found = fm.bootstrap(
        fit, 5, statistic=lambda x: [x.df_model, x.bse.x > 0], method="percentile"
    ).draws
    assert (found == [fit.df_model, 1]).all(axis=None)


def test_cross_validation():
    close(*(fm.cross_validate(fit).frame.select_dtypes("number") for fit in both()))


def test_a_table_has_a_row_for_each_factor():
    fits = (fm.ols(f"y ~ {right}", DATA).fit() for right in ("x", "x | a", "1 | a + b[t]"))
    lines = [x.split() for x in str(fm.regression_table(*fits, labels={"a": "Firm"})).splitlines()]
    assert ["Absorbed:", "Firm", "No", "Yes", "Yes"] in lines
    assert ["Absorbed:", "b[t]", "No", "No", "Yes"] in lines


@pytest.mark.parametrize("n_rows", [100, 400])
def test_seeded_groups_do_not_depend_on_how_their_labels_are_stored(n_rows):
    def seeded(labels):
        fit = fm.ols("y ~ x | b", DATA.assign(a=labels)[:n_rows]).fit("cluster", groups="a")
        scores = fm.cross_validate(fit, folds=3).frame.select_dtypes("number")
        return np.append(scores, fm.bootstrap(fit, 3, method="percentile").draws)

    expected = seeded(DATA.a)
    for labels in (DATA.a + 10**6, *map(DATA.a.astype, (float, str, "category"))):
        close(seeded(labels), expected)


def test_a_clustered_fit_is_cross_validated_within_its_levels():
    fit = fm.ols("y ~ x | a + b", DATA).fit("cluster", groups="a")
    found = fm.cross_validate(fit)
    close(*(x.frame.select_dtypes("number") for x in (found, fm.cross_validate(fit.model))))
    assert "The folds split the 20 clusters of a" in str(found)


@pytest.mark.parametrize("model", ["ols", "poisson"])
@pytest.mark.parametrize("terms", ["t * x", "t * g + t:half", "x:t + x:z + g"])
def test_products_do_not_depend_on_origins(model, terms, tmp_path):
    backend, y, _ = MODELS[model]
    near = DATA.assign(half=DATA.a % 2)
    far = near.assign(t=near.t + 1.7e9)
    factors = "a + t" if terms.endswith("g") else "a + b"
    expected, fit = (fm.fit(f"{y} ~ {terms} | {factors}", x, backend) for x in (near, far))
    products = [name for name in fit.params.index if ":" in name]
    close(fit.tvalues[products], expected.tvalues[products], rtol=1e-5)
    close(*(fm.anova(x, type=2).frame.statistic for x in (fit, expected)), rtol=1e-5)
    close(*(x.predict(d[:3], "confidence").se for x, d in ((fit, far), (expected, near))), 1e-5)
    fit.save(tmp_path / "fit.json")
    close(fm.load(tmp_path / "fit.json").predict(far), expected.fittedvalues, rtol=1e-5)


def test_effects_go_with_the_coefficients_of_the_formulas_own_columns():
    data = DATA.assign(t=DATA.t + 1e5)
    fit = fm.ols("y ~ t * x | a", data).fit()
    dummies = fm.ols("y ~ 0 + C(a) + t * x", data).fit()
    close([*fit.fixed_effects().frame.estimate, *fit.params], dummies.params, rtol=1e-7)


@pytest.mark.parametrize("model", ["weights", "frequencies", "poisson"])
def test_influence_and_robust_intervals_are_those_with_dummies(model):
    fit, dummies = both(model, "a + b[t + z]", cov_type="HC0")
    close(fit.augment(), dummies.augment()[fit.augment().columns], rtol=1e-6)
    assert "cooks_d" in fit.augment()
    for found in (
        lambda fit: fit.marginal_effects(["x", "t"]).frame,
        lambda fit: fit.predict(DATA[:2], interval="confidence").iloc[:, :4],
    ):
        close(found(fit), found(dummies), rtol=1e-5)


def test_clusters_that_hide_the_noise_of_their_levels_fall_back_on_the_model():
    fit = fm.ols("y ~ x | a", DATA).fit("cluster", groups="a")
    close(fit.average_predictions().frame.se, [fit.sigma / 20])


@pytest.mark.parametrize("options", [{}, {"groups": "a"}, {"groups": "t"}])
def test_leverage_corrections_are_those_with_dummies(options):
    fit, dummies = both(cov_type="CR2" if options else "HC3", **options)
    close(fit.tidy(), dummies.tidy().loc[fit.params.index], rtol=1e-7)


def test_leverages_of_many_levels():
    data = panel(n=8_000).assign(a=np.arange(8_000) // 2)
    changes = data[["x", "y"]].diff()[1::2]
    fit = fm.ols("y ~ x | a", data).fit("CR2", groups="a")
    close(fit.bse, fm.ols("y ~ 0 + x", changes).fit("HC2").bse)


def test_selection_keeps_the_factors():
    fit, dummies = both(factors="a", terms="x * g + z")
    close(fm.drop1(fit).frame, fm.drop1(dummies).frame.drop("C(a)"))
    close(*(fm.add1(x, "t + x:z").frame for x in (fit, dummies)))
    for criterion in ("bic", "adj_r2"):
        chosen = fm.step(fit, criterion=criterion)
        close(chosen.steps.frame, fm.step(dummies, criterion=criterion, keep="C(a)").steps.frame)
        assert chosen.formula.endswith("| a")


@pytest.mark.parametrize("model", ["ols", "poisson"])
def test_marginal_means_average_the_effects_over_the_rows(model):
    fit, dummies = both(model, terms="x * g")
    means, expected = (fm.emmeans(x, "g", weights="proportional") for x in (fit, dummies))
    close(means.frame, expected.frame, rtol=1e-6)
    weights = {"first": [1, 0, 0], "rest": [0.3, 0.3, 0.4], "gap": [1, -1, 0]}
    close(*(x.contrast(weights, adjust="mvt").frame for x in (means, expected)), rtol=1e-5)
    close(means.pairs().frame, expected.pairs().frame, rtol=1e-5)
    close(*(fm.emtrends(x, "g", "x").frame for x in (fit, dummies)), rtol=1e-6)


def test_negative_binomial(tmp_path):
    data = DATA.assign(k=np.round(DATA.y**2 / 20))
    fit = fm.negativebinomial("k ~ x + g | a + b", data).fit()
    dummies = fm.negativebinomial("k ~ C(a) + C(b) + x + g", data).fit()
    close(fit.tidy(), dummies.tidy().loc[fit.params.index], rtol=1e-5)
    for name in ("theta", "theta_se", "aic", "llnull", "deviance"):
        close(getattr(fit, name), getattr(dummies, name), rtol=1e-6)
    fit.save(tmp_path / "fit.json")
    assert str(fm.load(tmp_path / "fit.json")) == str(fit)


def test_a_long_chain_of_singletons_takes_no_more_passes(monkeypatch):
    links = pd.DataFrame({"a": 100 + np.arange(60) // 2, "b": 100 + np.arange(1, 61) // 2})
    data = pd.concat([DATA, DATA[:60].assign(**links)], ignore_index=True)
    passes = []
    total = PartitionedRows.total
    monkeypatch.setattr(PartitionedRows, "total", lambda *x: passes.append(1) or total(*x))
    counts = []
    for rows in (data[:403], data):
        fit = fm.ols("y ~ x | a + b", dd.from_pandas(rows, 2)).fit()
        counts.append(len(passes) - sum(counts))
        close(fit.bse, fm.ols("y ~ x | a + b", DATA).fit().bse)
    assert counts[0] == counts[1]


@pytest.mark.parametrize(("backend", "y"), [("ols", "y"), ("poisson", "k")])
def test_an_iterative_solve_does_not_hide_aliasing(backend, y):
    data = panel(n=1_500).assign(a=np.arange(1_500) // 5, b=lambda d: d.b + d.a // 2)
    fit = fm.fit(f"{y} ~ x + I(x + sqrt(b)) | a + b", data, backend)
    close(fit.params, [fm.fit(f"{y} ~ x | a + b", data, backend).params.x, np.nan])


def test_an_outcome_that_is_all_but_impossible_does_not_end_the_search():
    data = panel(n=1_500).assign(a=np.arange(1_500) // 10, b=lambda d: d.b + d.a, w=1.0)
    data.loc[0, ["x", "k", "w"]] = -200, 1, 1e-3
    fit = fm.poisson("k ~ x | a + b", data, weights="w").fit()
    scores = (data.w * fit.resid).dropna()
    assert np.abs([scores @ data.x[scores.index], *scores.groupby(data.b).sum()]).max() < 1e-6


@pytest.mark.parametrize("model", ["weights", "poisson"])
def test_the_route_for_long_data_gives_the_same_fit(model, monkeypatch):
    backend, y, options = MODELS[model]
    data = panel(n=1_500).assign(a=np.arange(1_500) % 300, b=lambda d: (d.z * 1e4) // 1 % 110)
    expected = fm.fit(f"{y} ~ x | a + b + c[t]", data, backend, **options)
    monkeypatch.setattr(tables, "_FEW_ROWS", 0)
    monkeypatch.setattr(tables, "threads_for_rows", lambda _: 2)
    monkeypatch.setattr("formulae.numerics.data.absorbed._BLOCK_ROWS", 64)
    close(expected.model.fit().tidy(), expected.tidy(), rtol=1e-7)


def test_a_no_break_space_makes_no_new_level():
    names = "firm " + DATA.a.astype(str)
    data = DATA.assign(a=names.mask(DATA.index < 9, names.str.replace(" ", "\xa0")))
    fit = fm.ols("y ~ x | a", data).fit()
    close(fit.bse, fm.ols("y ~ x | a", DATA).fit().bse)


def test_a_tweedie_fit_keeps_its_power(tmp_path):
    def tweedie(formula, power=1.2):
        return fm.glm(formula, DATA, family="tweedie", var_power=power).fit()

    fit = tweedie("k ~ x | a")
    dummies = tweedie("k ~ x + C(a)")
    fit.save(tmp_path / "fit.json")
    for own in (fit, fm.load(tmp_path / "fit.json")):
        close([own.aic, own.llr], [dummies.aic, dummies.llr])
    close(*(fm.anova(tweedie("k ~ x"), x).frame["p_value"][1:] for x in (fit, dummies)), rtol=1e-6)
    with pytest.raises(fm.DataError, match="different distributions"):
        fm.anova(fit, tweedie("k ~ x + z | a", 1.8))


@pytest.mark.parametrize("terms", ["t", "x * t"])
def test_a_slope_that_a_term_shares_with_absorbed_slopes_has_its_effect(terms):
    fit = fm.poisson(f"k ~ {terms} | b[t] + c", DATA).fit()
    dummies = fm.poisson(f"k ~ {terms} + C(b) * t + C(c)", DATA).fit()
    close(fit.marginal_effects("t").frame, dummies.marginal_effects("t").frame, rtol=1e-6)


def test_a_slope_that_another_factor_spans_has_no_effect():
    assert fm.ols("y ~ x | a[t] + t", DATA).fit().marginal_effects("t").frame.isna().all(axis=None)


@pytest.mark.parametrize("terms", ["1", "I(a / 2)"])
@pytest.mark.parametrize(
    ("cov_type", "groups"), [("cluster", ["b", "t"]), ("DK", "b"), ("CR2", "b")]
)
def test_a_fit_without_coefficients_has_its_clusters_degrees_of_freedom(terms, cov_type, groups):
    fit = fm.ols(f"y ~ {terms} | a", DATA).fit(cov_type, groups=groups)
    found = fit.average_predictions().frame
    close((found.upper - found.estimate) / found.se, [scipy.stats.t.isf(0.025, 4)])


def test_a_loaded_glm_has_marginal_effects_without_their_errors(tmp_path):
    fit = both("poisson")[0]
    fit.save(tmp_path / "fit.json")
    with pytest.warns(fm.ModelWarning, match="no standard error"):
        found = fm.load(tmp_path / "fit.json").marginal_effects(data=DATA).frame
    close(found.estimate, fit.marginal_effects().frame.estimate)
    assert found.se.isna().all()


def test_a_table_says_that_slopes_come_with_their_intercepts():
    fits = [fm.ols(f"y ~ x | {factors}", DATA).fit() for factors in ("a", "a[t]")]
    lines = [line.split() for line in str(fm.regression_table(*fits)).splitlines()]
    assert ["Absorbed:", "a", "Yes", "Yes"] in lines
    assert ["Absorbed:", "a[t]", "No", "Yes"] in lines
