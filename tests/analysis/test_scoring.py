"""Scores on other rows, against R, scikit-learn and repeated rows."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2
from sklearn import metrics, model_selection

import formulae as fm
from formulae.errors import muted

R = json.loads(Path(__file__).with_name("judged_by_r.json").read_text())
CARS = fm.datasets.load("mtcars")
BREAKS = fm.datasets.load("warpbreaks")


def rows(seed, n=150):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, n)
    noisy = x + rng.logistic(size=n)
    columns = {"x": x, "y": noisy, "event": noisy > 0, "kind": np.digitize(noisy, [-1, 1])}
    return pd.DataFrame(columns | {"n": rng.integers(1, 4, n), "day": rng.integers(0, 12, n)})


@pytest.mark.parametrize(
    ("case", "formula", "data"),
    [("cars", "vs ~ mpg", CARS), ("tied", "I(breaks > 25) ~ wool + tension", BREAKS)],
)
def test_intervals_are_those_of_r(case, formula, data):
    with muted():
        found = fm.logit(formula, data[::2]).fit().score(data[1::2], alpha=0.1).frame
    assert_allclose(found.loc[list(R[case])], list(R[case].values()), rtol=1e-5, atol=1e-9)


def test_scores_of_numbers_are_weighted_and_skip_gaps():
    fit = fm.ols("y ~ x", rows(0), weights="n").fit()
    test = rows(1)
    test.loc[:2, "y"] = test.loc[5, "x"] = np.nan
    whole = test.dropna()
    given = {"y_true": whole.y, "y_pred": fit.predict(whole), "sample_weight": whole.n}
    errors = (metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
    assert_allclose(fit.score(test).frame["estimate"], [error(**given) for error in errors])
    assert "4 rows" in str(fit.score(test))
    with pytest.warns(UserWarning, match="lack the columns of weights="):
        fit.score(test.drop(columns="n"))


def test_scores_of_classes():
    test = rows(1)
    fit = fm.logit("event ~ x", rows(0)).fit()
    p = fit.predict(test)
    found = fit.score(test, threshold=0.3).frame["estimate"]
    assert_allclose(found["brier"], metrics.brier_score_loss(test.event, p))
    assert_allclose(found["log_loss"], metrics.log_loss(test.event, p))
    assert_allclose(found["sensitivity"], metrics.recall_score(test.event, p > 0.3))
    several = fm.mnlogit("C(kind) ~ x", rows(0)).fit()
    p = several.predict(test).to_numpy()
    found = several.score(test).frame["estimate"]
    assert_allclose(found["brier"], ((p - np.eye(3)[test.kind]) ** 2).sum(axis=1).mean())
    assert_allclose(found["sensitivity"], metrics.balanced_accuracy_score(test.kind, p.argmax(1)))


def test_frequencies_and_trials_score_as_repeated_rows(tmp_path):
    train, test = (x.assign(k=x.n * x.event) for x in (rows(0), rows(1)))
    long_train, long_test = (x.loc[x.index.repeat(x.n)] for x in (train, test))
    expected = fm.logit("event ~ x", long_train).fit().score(long_test).frame
    counted = fm.logit("event ~ x", train, freq_weights="n").fit()
    counted.save(tmp_path / "fit.json")
    trials = fm.logit("cbind(k, n - k) ~ x", train).fit()
    for fit in (counted, trials, fm.load(tmp_path / "fit.json")):
        assert_allclose(fit.score(test).frame, expected, rtol=1e-6)
    assert_allclose(counted.score(train).frame, counted.score().frame)
    with pytest.warns(UserWarning, match="lack the columns of freq_weights="):
        counted.score(test.drop(columns="n"))


def test_rows_of_one_class_have_no_auc():
    with pytest.warns(UserWarning, match="cannot give auc, specificity and calibration_slope"):
        fm.logit("event ~ x", rows(0)).fit().score(rows(1).query("event"))


@pytest.mark.parametrize("formula", ["y ~ x", "event ~ x"])
def test_a_learners_error_is_its_score(formula):
    fit = fm.knn(formula, rows(0), k=15).fit()
    assert_allclose(fit.score().frame["estimate"][fit.error.index], fit.error)


def test_the_calibration_plot_has_intervals_and_the_slope():
    fit = fm.logit("event ~ x", rows(0)).fit()
    ax = fit.plot_calibration(rows(1))
    slope = fit.score(rows(1)).frame.loc["calibration_slope", "estimate"]
    assert f"slope {slope:.2f}" in ax.get_legend().get_texts()[0].get_text()
    lower, upper = np.array(ax.collections[0].get_segments())[:, :, 1].T
    assert ((lower <= ax.lines[1].get_ydata() + 1e-12) & (lower < upper)).all()
    plt.close("all")


def test_augment_on_new_rows():
    fit = fm.ols("log(mpg) ~ wt", CARS).fit()
    new = pd.DataFrame({"wt": [3, 3, np.nan], "mpg": [20, np.nan, 20]}, list("abc"))
    assert_allclose(fit.augment(new)["resid"], np.log(new.mpg) - fit.predict(new))
    assert list(fit.augment(new[["wt"]])) == ["fitted", "extrapolated"]
    several = fm.mnlogit("C(kind) ~ x", rows(0)).fit()
    shared = ["fitted", "resid", "p_0", "p_2"]
    assert_allclose(several.augment(rows(0))[shared], several.augment()[shared])


@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.TimeSeriesSplit(3, gap=5),
        model_selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        model_selection.ShuffleSplit(2, test_size=0.4, random_state=0),
        model_selection.StratifiedGroupKFold(3),
    ],
)
def test_a_splitter_gives_the_training_and_test_rows(splitter):
    data = rows(0)
    groups = data.day if "Group" in type(splitter).__name__ else None
    found = fm.cross_validate({"m": fm.logit("event ~ x", data)}, folds=splitter, groups=groups)
    for fold, held in found.predictions.groupby("fold"):
        assert held["observed"].tolist() == data.event[held.index].tolist()
        train = data.index.difference(held.index)
        if groups is None:
            train, test = list(splitter.split(data))[fold - 1]
            assert sorted(test) == held.index.tolist()
        else:
            assert set(data.day[train]).isdisjoint(data.day[held.index])
        fit = fm.logit("event ~ x", data.loc[train]).fit()
        assert_allclose(held["m"], fit.predict(data.loc[held.index]))


@pytest.mark.parametrize("folds", [3, "loo"])
@pytest.mark.parametrize("time", ["day", "date", "day / 7"])
def test_ordered_folds_train_on_the_past_alone(folds, time):
    data = rows(0).assign(date=lambda x: pd.to_datetime(x.day, unit="D"))
    with muted():
        found = fm.cross_validate({"m": fm.ols("y ~ x", data)}, folds=folds, time=time)
        for _, held in found.predictions.groupby("fold"):
            past = data[data.day < data.day[held.index].min()]
            assert_allclose(held["m"], fm.ols("y ~ x", past).fit().predict(data.loc[held.index]))
    held = found.predictions
    assert held["fold"].max() == (11 if folds == "loo" else 3)
    assert_allclose(found.frame["rmse"], metrics.root_mean_squared_error(held.observed, held.m))


def test_aicc_and_akaike_weights():
    found = fm.compare(fm.ols(f"mpg ~ {x}", CARS).fit() for x in ("wt + hp", "wt + hp + am")).frame
    assert_allclose(found["aicc"], -2 * found.llf + 2 * found.df * 32 / (32 - found.df - 1))
    for name in ("aic", "aicc"):
        likelihoods = np.exp(-found[name] / 2)
        assert_allclose(found[f"{name}_weight"], likelihoods / likelihoods.sum())


def test_poisson_against_negative_binomial():
    poisson = fm.poisson("breaks ~ tension", BREAKS).fit()
    same, more = (
        fm.negativebinomial(f"breaks ~ {x}", BREAKS).fit() for x in ("tension", "tension + wool")
    )
    first, second = R["ratios"]
    assert_allclose(fm.anova(same, poisson).frame["p_value"].iloc[1], chi2.sf(first, 1) / 2, 1e-5)
    mixture = chi2.sf(second, [1, 2]).mean()
    assert_allclose(fm.anova(poisson, more).frame["p_value"].iloc[1], mixture, 1e-5)
    inside = fm.anova(poisson, same, more).frame["p_value"].iloc[2]
    assert_allclose(inside, chi2.sf(second - first, 1), 1e-5)
    with pytest.raises(fm.DataError, match="not nested"):
        fm.anova(same, fm.poisson("breaks ~ tension + wool", BREAKS).fit())
    with muted():
        narrow = [model("gear ~ wt", CARS).fit() for model in (fm.poisson, fm.negativebinomial)]
    assert fm.anova(*narrow).frame["p_value"].iloc[1] == 1


def test_a_confusion_matrix_is_shown_with_the_caveats_and_the_rows_left_out(cars):
    fit = fm.step(fm.logit("vs ~ mpg + drat", cars).fit())
    counts = fit.confusion_matrix(cars.assign(mpg=cars.mpg.where(cars.mpg > 11)))
    for shown in (repr(counts), counts._repr_html_()):
        assert "The terms were chosen" in shown
        assert "2 rows" in shown
    assert counts.to_numpy().sum() == 30
    assert "chosen" not in repr(counts / 30)


def test_the_scores_of_a_mixed_model_say_that_their_intervals_ignore_its_groups(cars):
    with muted():
        fit = fm.mixedglm("vs ~ wt + (1 | gear)", cars, family="binomial").fit()
    assert "take the rows as independent" in " ".join(str(fit.score()).split())
