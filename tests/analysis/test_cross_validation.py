import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from support import close

import formulae as fm

FOLDS = np.arange(32) % 4


def by_hand(make, data, folds):
    """Each row's prediction by a model of the other folds' rows."""
    parts = [make(data[folds != k]).fit().predict(data[folds == k]) for k in np.unique(folds)]
    return pd.concat(parts).loc[data.index]


def test_every_figure_equals_refitting_by_hand(cars):
    formulas = ["mpg ~ ns(wt, df=3)", "mpg ~ wt + hp"]
    frame = fm.cross_validate([fm.ols(x, cars) for x in formulas], folds=FOLDS).frame
    errors = [cars.mpg - by_hand(lambda d, x=x: fm.ols(x, d), cars, FOLDS) for x in formulas]
    rmse = np.array([np.sqrt(np.mean(e**2)) for e in errors])
    by_fold = [(e**2).groupby(FOLDS).mean() / (2 * r) for e, r in zip(errors, rmse, strict=True)]
    close(frame["rmse"], rmse)
    close(frame["se"], [own.sem() for own in by_fold])
    close(frame["mae"], [e.abs().mean() for e in errors])
    close(frame["rsquared"], 1 - rmse**2 / cars.mpg.var(ddof=0))
    close(frame["difference"], rmse - rmse.min())
    close(frame["difference_se"], [(own - by_fold[rmse.argmin()]).sem() for own in by_fold])
    close(frame["train_rmse"], [fm.ols(x, cars).fit().rmse for x in formulas])


@pytest.mark.filterwarnings("ignore::formulae.ExtrapolationWarning")
@pytest.mark.parametrize(
    "right",
    [
        "wt + C(cyl) + offset(log(hp))",
        "poly(wt, 2) * scale(hp)",
        "0 + center(wt)",
        "ns(wt, df=3)",
        "I((wt - wt.mean())**2)",
    ],
)
def test_leave_one_out_equals_refitting(cars, right):
    def make(data):
        return fm.ols(f"mpg ~ {right}", data, weights="carb")

    errors = cars.mpg - by_hand(make, cars, np.arange(32))
    found = fm.cross_validate(make(cars), folds="loo").frame["rmse"]
    close(found, [np.sqrt(np.average(errors**2, weights=cars.carb))])


def test_leave_one_out_of_many_rows_needs_no_refits():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(100_000, 2)), columns=["x", "y"])
    fit = fm.ols("y ~ poly(x, 2)", data).fit()
    press = np.mean((fit.resid / (1 - fit.augment()["leverage"])) ** 2)
    close(fm.cross_validate(fit, folds="loo").frame["rmse"], [np.sqrt(press)])


@pytest.mark.parametrize("folds", ["loo", FOLDS])
def test_a_level_that_a_fold_lacks_is_scored_for_no_model(cars, folds):
    models = fm.ols("mpg ~ wt", cars), fm.ols("mpg ~ wt + C(carb)", cars)
    with pytest.warns(fm.ModelWarning, match=r"2 rows .* C\(carb\) = 6"):
        table = fm.cross_validate(*models, folds=folds)
    labels = np.arange(32) if isinstance(folds, str) else folds
    errors = (cars.mpg - by_hand(lambda d: fm.ols("mpg ~ wt", d), cars, labels))[cars.carb < 6]
    close(table.frame["rmse"].iloc[0], np.sqrt(np.mean(errors**2)))
    assert "left out" in str(table)
    with pytest.raises(fm.DataError, match="No held-out row"):
        fm.cross_validate(fm.ols("mpg ~ C(gear)", cars), folds="gear")


def test_two_classes_are_scored_by_their_probabilities():
    seats, folds = fm.datasets.load("Carseats"), np.arange(400) % 3
    found = by_hand(lambda d: fm.logit("US ~ Advertising", d), seats, folds)
    y = seats.US == "Yes"
    frame = fm.cross_validate(fm.logit("US ~ Advertising", seats), folds=folds).frame
    expected = [log_loss(y, found), accuracy_score(y, found > 0.5), roc_auc_score(y, found)]
    close(frame[["log_loss", "accuracy", "auc"]].iloc[0], expected)


def test_many_classes_are_scored_by_their_probabilities():
    iris, folds = fm.datasets.load("iris"), np.arange(150) % 3
    found = by_hand(lambda d: fm.mnlogit("Species ~ Sepal.Length", d), iris, folds)
    frame = fm.cross_validate(fm.mnlogit("Species ~ Sepal.Length", iris), folds=folds).frame
    y = iris.Species.astype(str)
    expected = [log_loss(y, found), roc_auc_score(y, found, multi_class="ovr")]
    close(frame[["log_loss", "auc"]].iloc[0], expected)


def test_classes_are_stratified():
    """Every training set then has the same share of events, which is the null model's guess."""
    data = pd.DataFrame({"y": [1] * 5 + [0] * 45})
    frame = fm.cross_validate(fm.logit("y ~ 1", data), folds=5, repeats=2).frame
    close(frame["log_loss"], [-(0.1 * np.log(0.1) + 0.9 * np.log(0.9))])


def test_grouped_counts_equal_their_single_trials():
    counts = pd.DataFrame({"x": range(6), "s": [1, 2, 2, 4, 3, 6], "f": [5, 5, 3, 3, 1, 1]})
    trials = pd.DataFrame(
        [(x, y) for x, s, f in counts.to_numpy() for y in [1] * s + [0] * f], columns=["x", "y"]
    )
    for folds in ("x", "loo", 5):
        grouped = fm.cross_validate(fm.logit("cbind(s, f) ~ x", counts), folds=folds)
        single = fm.cross_validate(fm.logit("y ~ x", trials), folds=folds)
        close(grouped.frame, single.frame, 1e-6)


def test_groups_are_held_out_together(cars):
    model = fm.ols("mpg ~ wt", cars)
    expected = fm.cross_validate(model, folds=cars.carb).frame
    close(fm.cross_validate(model, folds=6, groups="carb").frame, expected)
    close(fm.cross_validate(model, folds="loo", groups="carb").frame, expected)


def test_seeds_and_repeats(cars):
    def rmse(**options):
        return fm.cross_validate(fm.ols("mpg ~ wt", cars), folds=4, **options).frame["rmse"].iloc[0]

    assert rmse() == rmse(seed=0)
    assert len({rmse(), rmse(seed=1), rmse(repeats=3)}) == 3


def test_models_are_held_to_the_rows_that_all_have():
    air = fm.datasets.load("airquality")
    formulas = ["Ozone ~ Wind", "Ozone ~ Solar.R"]
    with pytest.warns(fm.ModelWarning, match="111 rows"):
        found = fm.cross_validate([fm.ols(x, air).fit() for x in formulas])
    close(found.frame, fm.cross_validate([fm.ols(x, air.dropna()) for x in formulas]).frame)


@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
@pytest.mark.parametrize("backend", ["lasso", "knn", "loess", "poisson"])
def test_any_back_end_is_tuned_inside_its_folds(cars, backend):
    def make(data):
        return getattr(fm, backend)("carb ~ wt + hp", data)

    errors = (cars.carb - by_hand(make, cars, FOLDS)).dropna()
    close(fm.cross_validate(make(cars), folds=FOLDS).frame["rmse"], [np.sqrt(np.mean(errors**2))])


def test_the_plot_shows_overfitting(cars):
    table = fm.cross_validate([fm.ols(f"mpg ~ poly(hp, {d})", cars) for d in range(1, 7)])
    ax = pickle.loads(pickle.dumps(table)).plot()
    assert [tick.get_text() for tick in ax.get_xticklabels()] == list("123456")
    assert (np.diff(ax.lines[0].get_ydata()) < 0).all()
    assert table.frame["rmse"].iloc[-1] > table.frame["rmse"].iloc[1]
    named = {"_$a$": fm.ols("mpg ~ wt", cars), "b": fm.ols("mpg ~ hp", cars)}
    assert fm.cross_validate(named).plot().get_yticklabels()[0].get_text() == r"_\$a\$"
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "from 2 up"),
        ({"folds": 2.5}, "whole number"),
        ({"folds": 33}, "32 rows cannot fill"),
        ({"groups": "cyl"}, "3 groups cannot fill"),
        ({"folds": "loo", "repeats": 2}, "random folds"),
        ({"folds": FOLDS, "groups": "cyl"}, "groups="),
        ({"folds": FOLDS[1:]}, "32 rows"),
        ({"folds": FOLDS * 0}, "one value"),
    ],
)
def test_bad_folds_are_refused(cars, options, message):
    with pytest.raises(ValueError, match=message):
        fm.cross_validate(fm.ols("mpg ~ wt", cars), **options)


def test_responses_must_be_the_same_and_fixed(cars):
    with pytest.raises(fm.DataError, match="different response"):
        fm.cross_validate(fm.ols("mpg ~ wt", cars), fm.ols("log(mpg) ~ wt", cars))
    with pytest.raises(fm.DataError, match="as a column first"):
        fm.cross_validate(fm.ols("scale(mpg) ~ wt", cars))
    with pytest.raises(TypeError, match="options by name"):
        fm.cross_validate(fm.ols("mpg ~ wt", cars), 5)


SEARCHES = {
    "step": lambda d: fm.step(fm.ols("mpg ~ .", d).fit(), "forward", "bic", keep="drat"),
    "subsets": lambda d: fm.best_subsets(fm.ols("mpg ~ .", d).fit(), 4).best("cp"),
    "lasso": lambda d: fm.lasso("mpg ~ .", d, folds=3).fit().refit(),
    "both": lambda d: fm.step(fm.lasso("mpg ~ .", d, penalty=0.1).fit().refit()),
}


@pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)
def test_terms_are_chosen_again_in_each_fold(search, cars):
    parts = [search(cars[k != FOLDS]).predict(cars[k == FOLDS]) for k in range(4)]
    expected = np.sqrt(np.mean((cars["mpg"] - pd.concat(parts)) ** 2))
    close(fm.cross_validate(search(cars), folds=FOLDS).frame["rmse"], [expected])


@pytest.mark.parametrize("folds", [5, "loo"])
def test_terms_chosen_from_noise_predict_nothing(folds):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 21))).add_prefix("x")
    chosen = fm.best_subsets(fm.ols("x0 ~ .", noise).fit(), 3).best(3)
    shares = fm.cross_validate(chosen, chosen.model, folds=folds).frame["rsquared"]
    assert shares.iloc[0] < 0 < shares.iloc[1]


def test_a_pickled_search_has_lost_its_candidates(cars):
    with pytest.raises(fm.DataError, match="chosen again"):
        fm.cross_validate(pickle.loads(pickle.dumps(SEARCHES["step"](cars))))


@pytest.mark.filterwarnings("ignore:.*could not be predicted")
def test_a_fold_may_lack_the_chosen_baseline(cars):
    models = [fm.ols(f"mpg ~ wt + C(carb{option})", cars) for option in ("", ", baseline=8")]
    close(*fm.cross_validate(models).frame["rmse"])


def test_the_plot_rings_the_highest_concordance(cars):
    models = [fm.coxph(f"Surv(qsec, am) ~ {x}", cars) for x in ("I(carb % 2)", "wt")]
    result = fm.cross_validate(*models, folds=2)
    (ring,) = (line for line in result.plot().lines if line.get_markersize() == 12)
    assert ring.get_xdata()[0] == result.frame["concordance"].max()
