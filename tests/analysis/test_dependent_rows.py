"""Resampling and checks keep to the units that a fit declares: clusters, time, trials, subjects."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm
from formulae.backends.linear import LinearModel
from formulae.errors import muted

pytestmark = pytest.mark.filterwarnings("ignore:The interval of")

DOSES = pd.DataFrame({"dose": range(6), "dead": [1, 5, 8, 15, 16, 19], "n": 20})
TRIALS = pd.DataFrame(
    [(x, int(k < dead)) for x, dead, n in DOSES.to_numpy() for k in range(n)], columns=["dose", "y"]
)
GROUPED = {
    "cbind": lambda d=DOSES: fm.logit("cbind(dead, n - dead) ~ dose", d).fit(),
    "shares": lambda d=DOSES: fm.logit("I(dead / n) ~ dose", d, weights="n").fit(),
}
grouped = pytest.mark.parametrize("make", GROUPED.values(), ids=GROUPED)


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(72), 12)
    x = rng.normal(size=6)[firm] + rng.normal(size=72)
    y = x + rng.normal(size=6)[firm] + rng.normal(size=72)
    return pd.DataFrame({"firm": firm, "year": year, "region": firm // 2, "x": x, "y": y})


def test_the_clusters_of_any_compared_fit_are_held_out_whole(panel):
    plain = fm.ols("y ~ 1", panel)
    table = fm.cross_validate(plain, fm.ols("y ~ x", panel).fit("cluster", groups="firm"))
    close(table.frame, fm.cross_validate(plain, fm.ols("y ~ x", panel), folds="firm").frame)
    assert "6 clusters of firm are held out whole" in str(table)


def test_nested_clusters_are_resampled_by_the_outer_one(panel):
    model = fm.ols("y ~ x", panel)
    with muted():
        fit = model.fit("cluster", groups="firm + region")
    close(fm.cross_validate(fit).frame, fm.cross_validate(model, folds="region").frame)
    close(fm.bootstrap(fit, 20).draws, fm.bootstrap(model.fit(), 20, groups="region").draws)
    assert "optimistic" in str(fm.cross_validate(fit, folds="year"))


def test_a_hac_fit_gets_contiguous_blocks(panel):
    model = fm.ols("y ~ x", panel)
    table = fm.cross_validate(model.fit("HAC", maxlags=2), folds=4)
    close(table.frame, fm.cross_validate(model, folds=np.arange(72) // 18).frame)
    assert "contiguous" in str(table)


def test_a_cluster_that_is_drawn_twice_is_two_clusters(panel):
    fit = fm.ols("y ~ x", panel).fit("cluster", groups="firm")
    found = fm.bootstrap(fit, 10, statistic=lambda x: [x.estimates.df, x.params["x"]]).draws
    close(found[0], [5] * 10)
    close(found[1], fm.bootstrap(fit, 10).draws["x"])


def test_order_lists_columns_and_never_adds_them(panel):
    expected = fm.durbin_watson(fm.ols("y ~ x", panel).fit()).statistic
    shuffled = fm.ols("y ~ x", panel.sample(frac=1, random_state=0)).fit()
    for order in ("firm + year", "~firm + year", ["firm", "year"], "12 * firm + year"):
        close(fm.durbin_watson(shuffled, order=order).statistic, expected)


def test_a_choice_that_cannot_be_repeated_is_called_optimistic(cars):
    chosen = fm.step(fm.ols("mpg ~ wt + hp + drat", cars).fit())
    assert "error is optimistic" not in " ".join(str(fm.cross_validate(chosen)).split())
    assert "error is optimistic" in " ".join(str(fm.cross_validate(chosen.update())).split())


@grouped
def test_binomial_counts_equal_their_trials(make):
    fit = make()
    single = fm.logit("y ~ dose", TRIALS).fit()
    close(fm.bootstrap(fit, 50).frame, fm.bootstrap(single, 50).frame, 1e-5)
    close(*(fm.bootstrap(x, 5, statistic=lambda y: y.llf).frame for x in (fit, single)), 1e-5)
    close(fm.cross_validate(fit).frame, fm.cross_validate(single).frame, 1e-6)
    checks = ["linearity", "outliers", "influence"]
    close(*(fm.diagnose(x).frame.loc[checks, "statistic"] for x in (fit, single)), 1e-5)
    assert "120" in str(fm.regression_table(fit, statistics="nobs"))


@grouped
def test_billions_of_trials_are_never_laid_out(make):
    fit = make(DOSES * [1, 10**8, 10**8])
    close(fm.bootstrap(fit).frame["se"], fit.bse, 0.1)
    close(*fm.cross_validate(fit).frame[["log_loss", "train_log_loss"]].iloc[0], 1e-6)
    assert fm.diagnose(fit).frame.loc["dispersion", "status"] == "problem"


@pytest.mark.parametrize(("backend", "right"), [("gam", "dose"), ("ridge", "dose + I(dose**2)")])
def test_other_back_ends_take_billions_of_trials(backend, right):
    data = DOSES * [1, 10**8, 10**8]
    options = {"penalty": 0} if backend == "ridge" else {}
    formula = f"cbind(dead, n - dead) ~ {right}"
    fit = fm.fit(formula, data, backend, family="binomial", **options)
    plain = fm.logit(formula, data).fit()
    close(*fm.cross_validate(fit, plain, folds=3).frame["log_loss"], 1e-6)
    close(fm.bootstrap(fit, 5).draws, fm.bootstrap(plain, 5).draws, 1e-5)


def test_quasi_binomial_rows_stay_the_units():
    fit = fm.glm("cbind(dead, n - dead) ~ dose", DOSES, family="quasibinomial").fit()
    assert "6 rows" in str(fm.cross_validate(fit, folds=3))


def figures(result):
    return result.frame.select_dtypes("number").drop_duplicates()


@pytest.mark.parametrize(
    "analysis",
    [
        *(fm.breusch_pagan, fm.reset, fm.normality, fm.durbin_watson, fm.outliers, fm.diagnose),
        lambda fit: fm.breusch_pagan(fit, on="fitted", studentize=False),
        lambda fit: fm.normality(fit, "jarque_bera"),
        lambda fit: fm.durbin_watson(fit, "less", order="qsec"),
        lambda fit: fm.bootstrap(fit, 40),
        lambda fit: fm.bootstrap(fit, 5, statistic=lambda refit: refit.bse),
        lambda fit: fm.bootstrap(fit, 40, groups="cyl"),
        lambda fit: fm.cross_validate(fit, repeats=2),
        lambda fit: fm.cross_validate(fit, folds="loo"),
        lambda fit: fm.cross_validate(fit, folds="gear"),
    ],
)
@pytest.mark.parametrize(("counts", "weights"), [("carb", None), ("cyl", "drat")])
def test_frequencies_equal_repeated_rows(cars, analysis, counts, weights):
    repeated = cars.loc[cars.index.repeat(cars[counts])]
    short = fm.ols("mpg ~ wt + hp", cars, weights=weights, freq_weights=counts).fit()
    long = fm.ols("mpg ~ wt + hp", repeated, weights=weights).fit()
    close(figures(analysis(short)), figures(analysis(long)), 1e-6)


@pytest.mark.parametrize(
    "table",
    [
        *(fm.breusch_pagan, fm.reset, fm.normality, fm.durbin_watson, fm.outliers, fm.diagnose),
        *(fm.bootstrap, fm.cross_validate, fm.compare, fm.regression_table),
    ],
)
def test_caveats_reach_every_table(cars, table):
    with muted():
        assert "Aliased" in str(table(fm.ols("mpg ~ wt + I(2 * wt)", cars).fit()))


def test_a_back_end_that_repeats_its_rows_is_compared_with_one_that_does_not(cars):
    short = [make("mpg ~ wt", cars, freq_weights="carb") for make in (fm.ols, fm.loess)]
    long = [make("mpg ~ wt", cars.loc[cars.index.repeat(cars.carb)]) for make in (fm.ols, fm.loess)]
    with muted():
        close(fm.cross_validate(short).frame, fm.cross_validate(long).frame, 1e-6)


@dataclass(frozen=True, eq=False, repr=False)
class Trimmed(LinearModel):
    """Least squares that gives the row with the largest response next to no weight."""

    def fit(self):
        seen = self.sample.observations
        weights = np.where(seen.rows.response == seen.rows.response.max(), 1e-9, 1)
        sample = replace(self.sample)
        vars(sample)["observations"] = replace(seen, rows=replace(seen.rows, weights=weights))
        return replace(LinearModel("ols", sample).fit(), model=self)


def test_shortcuts_are_not_taken_for_a_model_that_learns_more(cars):
    fit = Trimmed("trimmed", fm.ols("mpg ~ wt", cars).sample).fit()
    close(*(fm.cross_validate(fit, folds=x).frame for x in ("loo", np.arange(32))))
    close(*(fm.bootstrap(fit, 20, statistic=x).frame for x in (None, lambda y: y.params)))


@grouped
def test_a_penalty_is_chosen_on_folds_of_trials(make):
    sample = make().sample
    right = "dose + I(dose**2)"
    formula = f"{sample.blueprint.response.label} ~ {right}"
    options = {"family": "binomial", "weights": sample.blueprint.weights}
    fit = fm.ridge(formula, DOSES, **options).fit()
    close(fit.penalty, fm.ridge(f"y ~ {right}", TRIALS, family="binomial").fit().penalty)
    close(fit.deviance, fm.ridge(formula, DOSES, penalty=fit.penalty, **options).fit().deviance)


def test_the_folds_of_a_penalty_are_never_a_sum_of_ids(cars):
    with pytest.raises(ValueError, match='folds="gear"'):
        fm.lasso("mpg ~ wt + hp", cars, folds="gear + am").fit()
