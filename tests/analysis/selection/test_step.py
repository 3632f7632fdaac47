import pickle

import numpy as np
import pandas as pd
import pytest
from support import close, stored

import formulae as fm
from formulae.numerics.data.folds import RandomFolds

R = stored(__file__, "by_r")
models = pytest.mark.parametrize("case", R["models"], ids=lambda case: case["formula"])


def fit_of(case):
    data, weights = fm.datasets.load(case["data"]), case.get("weights")
    if "family" in case:
        return fm.glm(case["formula"], data, family=case["family"]).fit()
    return fm.ols(case["formula"], data, weights=weights).fit()


def keys(labels):
    return {frozenset(label.split(":")) for label in labels}


@models
def test_step_takes_the_path_of_r(case):
    full = fit_of(case)
    for way in case["steps"]:
        chosen = fm.step(full, way["direction"], way["criterion"])
        assert keys(chosen.terms) == keys(way["terms"])
        assert chosen.nobs == full.nobs
        close(chosen.aic, way["aic"])
        close(chosen.steps.frame["df_resid"], way["df_resid"])
        close(chosen.steps.frame[way["criterion"]].iloc[-1], getattr(chosen, way["criterion"]))


@models
def test_drop1_equals_r(case):
    frame = fm.drop1(fit_of(case)).frame
    assert list(frame.index) == case["dropped"]
    expected = np.array(case["drop1"], float)
    expected[expected[:, 0] == 0, -2:] = np.nan
    close(frame, expected, rtol=1e-7, atol=1e-7)


def test_add1_equals_r(cars):
    line = fm.ols("mpg ~ wt + qsec", cars).fit()
    for terms in (".^2 + hp + C(cyl)", "~ .^2 + hp + C(cyl)", ["hp", "C(cyl)", "wt:qsec"]):
        close(fm.add1(line, terms).frame, R["add1"])
    assert str(fm.drop1(line)).split() == _words(R["drop1_text"])


def test_tables_of_glms_equal_r():
    looms = fm.datasets.load("warpbreaks")
    table = fm.add1(fm.poisson("breaks ~ wool", looms).fit(), "tension")
    close(table.frame, R["add1_counts"])
    assert str(table).split() == _words(R["add1_text"])
    quasi = fm.glm("breaks ~ wool + tension", looms, family="quasipoisson").fit()
    close(fm.drop1(quasi).frame.drop(columns="aic"), R["drop1_quasi"])
    with pytest.raises(ValueError, match="no likelihood"):
        fm.step(quasi)
    assert fm.step(quasi, criterion="p_value").terms == ["tension"]


def _words(lines):
    return " ".join(lines).replace("‘", "'").replace("’", "'").split()


def test_add1_holds_all_models_to_the_same_rows():
    air = fm.datasets.load("airquality")
    with pytest.warns(fm.ModelWarning, match="111 of the fit's 116 rows"):
        table = fm.add1(fm.ols("Ozone ~ Wind", air).fit(), "Solar.R + Temp")
    close(table.frame, fm.add1(fm.ols("Ozone ~ Wind", air.dropna()).fit(), "Solar.R + Temp").frame)


def test_single_terms_keep_the_hierarchy(cars):
    fit = fm.ols("mpg ~ poly(wt, 2) + hp + wt:hp + qsec + I(qsec**2)", cars).fit()
    assert list(fm.drop1(fit).frame.index) == ["<none>", "I(qsec ** 2)", "wt:hp"]
    with pytest.raises(fm.FormulaError, match="need hp"):
        fm.drop1(fit, "hp")


@pytest.mark.parametrize(
    "right", ["C(cyl):C(am) + C(cyl):C(vs) + wt", "C(cyl):wt + C(am):wt", "0 + C(am) + C(cyl)"]
)
@pytest.mark.parametrize(("make", "misfit"), [(fm.ols, "rss"), (fm.poisson, "deviance")])
def test_dropping_a_term_recodes_the_others(cars, right, make, misfit):
    fit = make(f"carb ~ {right}", cars, hierarchy="off").fit()
    for term, row in fm.drop1(fit).frame.iloc[1:].iterrows():
        smaller = fit.update(f". ~ . - {term}")
        close([row["df"], row[misfit]], [fit.rank - smaller.rank, getattr(smaller, misfit)], 1e-7)


def test_without_an_intercept_the_path_is_that_of_refitting(cars):
    fit = full = fm.ols("mpg ~ 0 + C(gear) + C(cyl) + wt + drat", cars).fit()
    while (best := min((fit.update(f". ~ . - {x}") for x in fit.terms), key=_aic)).aic < fit.aic:
        fit = best
    assert fm.step(full, "backward").terms == fit.terms


def _aic(fit):
    return fit.aic


@pytest.mark.parametrize("criterion", ["aic", "cv"])
@pytest.mark.parametrize("formula", ["Sales ~ 0 + Urban + US + Price", "US ~ Advertising + Urban"])
def test_partitions_change_nothing(formula, criterion):
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    seats, options = fm.datasets.load("Carseats"), {"folds": 2} if criterion == "cv" else {}
    make = fm.logit if formula.startswith("US") else fm.ols
    with dask.config.set(scheduler="synchronous"):
        found, expected = (
            fm.step(make(formula, data).fit(), criterion=criterion, **options)
            for data in (dd.from_pandas(seats, npartitions=3), seats)
        )
    assert found.terms == expected.terms
    close(found.steps.frame, expected.steps.frame)


def test_a_robust_fit_gets_robust_tests(cars):
    fit = fm.ols("mpg ~ wt + hp + qsec", cars).fit(cov_type="HC3")
    close(fm.drop1(fit).frame["p_value"].iloc[1:], fit.pvalues.iloc[1:])
    assert fm.step(fit).options == {"cov_type": "HC3"}


@pytest.mark.parametrize(("firth", "cov_type"), [(True, "nonrobust"), (False, "HC0")])
def test_a_glm_keeps_its_own_kind_of_test(cars, firth, cov_type):
    fit = fm.logit("vs ~ wt + hp", cars, firth=firth).fit(cov_type)
    expected = fm.anova(fit, type=2).frame["p_value"] if firth else fit.pvalues
    close(fm.drop1(fit).frame["p_value"].iloc[1:], expected[["wt", "hp"]], rtol=1e-6)
    close(fm.add1(fit.update(". ~ wt"), "hp").frame.loc["hp", "p_value"], expected["hp"], 1e-6)


def test_known_noise_is_not_estimated(cars):
    fit = fm.wls("mpg ~ wt + hp + qsec + drat", cars, sd=np.full(32, 2.5)).fit()
    close(fm.drop1(fit).frame["p_value"].iloc[1:], fit.pvalues.iloc[1:])
    chosen = fm.step(fit)
    close(chosen.steps.frame["aic"].iloc[-1], chosen.aic)


def test_p_values_eliminate_as_by_hand(cars):
    fit = full = fm.ols("mpg ~ .", cars).fit()
    while fit.pvalues.iloc[1:].max() > 0.1:
        fit = fit.update(f". ~ . - {fit.pvalues.iloc[1:].idxmax()}")
    assert fm.step(full, "backward", "p_value", alpha=0.1).terms == fit.terms
    forward = fm.step(full, "forward", "p_value")
    assert list(forward.steps.frame.index) == ["<start>", "+ wt", "+ cyl"]
    close(forward.steps.frame["p_value"].iloc[-1], forward.pvalues["cyl"])


def test_adjusted_r2_ends_at_a_local_maximum(cars):
    full = fm.ols("mpg ~ .", cars).fit()
    chosen = fm.step(full, criterion="adj_r2")
    close(chosen.steps.frame["rsquared_adj"].iloc[-1], chosen.rsquared_adj)
    for term in full.terms:
        other = chosen.update(f". ~ . {'-' if term in chosen.terms else '+'} {term}")
        assert other.rsquared_adj < chosen.rsquared_adj


def test_the_cv_criterion_is_that_of_refitting():
    seats = fm.datasets.load("Carseats")
    full = fm.ols("Sales ~ Price + ShelveLoc * US + Urban + Education", seats, weights="Age").fit()
    chosen = fm.step(full, criterion="cv", folds=5, seed=3)
    errors = fm.cross_validate(full, chosen.model, folds=5, seed=3).frame["rmse"]
    close(chosen.steps.frame["cv_error"].iloc[[0, -1]], errors)
    assert errors.iloc[1] < errors.iloc[0]

    chosen = fm.step(fm.logit("US ~ Advertising + Age + Price", seats).fit(), "both", "cv", folds=3)
    table = fm.cross_validate(chosen.model, folds=RandomFolds(400, 3).labels())
    loss = table.frame["log_loss"].iloc[0]
    close(chosen.steps.frame["cv_error"].iloc[-1], 2 * loss, rtol=1e-6)


@pytest.mark.parametrize("direction", ["both", "backward", "forward"])
def test_kept_terms_stay_with_their_margins(cars, direction):
    full = fm.ols("mpg ~ wt + drat * vs + qsec + carb", cars).fit()
    for keep in ("vs:drat + carb", ["drat:vs", "carb"]):
        assert {"drat", "vs", "drat:vs", "carb"} < set(fm.step(full, direction, keep=keep).terms)


def test_forward_copes_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(30, 60))).add_prefix("x")
    data["y"] = 3 * data.x41 - 4 * data.x57 + 0.1 * rng.normal(size=30)
    with pytest.warns(fm.ModelWarning):
        full = fm.ols("y ~ .", data).fit()
    chosen = fm.step(full, "forward")
    assert set(chosen.steps.moves[1:3]) == {"+ x41", "+ x57"}
    assert chosen.df_resid > 0
    with pytest.raises(fm.DataError, match='direction="forward"'):
        fm.step(full)


def test_other_likelihoods_are_refitted():
    looms = fm.datasets.load("warpbreaks").assign(noise=np.random.default_rng(1).normal(size=54))
    fit = fm.negativebinomial("breaks ~ tension + noise", looms).fit()
    smaller = fit.update(". ~ . - noise")
    row = fm.drop1(fit).frame.loc["noise"]
    close(row[["aic", "statistic"]], [smaller.aic, 2 * (fit.llf - smaller.llf)])
    assert fm.step(fit, criterion="bic").terms == ["tension"]


def test_the_result_shows_its_path_and_pickles(cars):
    chosen = pickle.loads(pickle.dumps(fm.step(fm.ols("mpg ~ .", cars).fit())))
    text = str(chosen.summary())
    assert "Stepwise selection (both) by AIC" in text
    assert "- cyl" in text
    assert "optimistic" in text
    assert chosen.update(". ~ . - am").steps is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "up"}, "direction="),
        ({"criterion": "AIC"}, "criterion="),
        ({"alpha": 0.1}, "goes with"),
        ({"criterion": "p_value", "alpha": 5}, "between 0 and 1"),
        ({"criterion": "cv", "folds": 33}, "cannot fill"),
        ({"keep": "qsc"}, "Did you mean `qsec`"),
    ],
)
def test_bad_options_are_refused(cars, options, message):
    with pytest.raises(ValueError, match=message):
        fm.step(fm.ols("mpg ~ wt + qsec", cars).fit(), **options)


def test_what_has_no_submodels_is_refused(cars):
    with pytest.raises(TypeError, match=r"call \.fit\(\)"):
        fm.step(fm.ols("mpg ~ wt", cars))
    with pytest.raises(TypeError, match="cross_validate"):
        fm.step(fm.ridge("mpg ~ wt + hp", cars, penalty=1).fit())
