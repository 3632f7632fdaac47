import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import close

import formulae as fm

pytestmark = pytest.mark.filterwarnings("ignore::formulae.ExtrapolationWarning")
FOLDS = KFold(4, shuffle=True, random_state=0)


def unpenalised():
    none = {"alpha": 0} if "alpha" in LogisticRegression().get_params() else {"C": np.inf}
    return LogisticRegression(**none, solver="newton-cholesky", tol=1e-12)


def test_importing_formulae_imports_neither_scikit_learn_nor_matplotlib():
    code = "import formulae, sys; print({'sklearn', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_way_to_give_the_response_scores_alike(cars):
    X, y = cars[["wt", "hp"]], cars.mpg
    expected = cross_val_score(LinearRegression(), X, y, cv=FOLDS)
    for formula, *data in [
        ("mpg ~ wt + hp", cars),
        ("mpg ~ wt + hp", cars, y),
        ("mpg ~ .", X, y.to_numpy()),
        ("~ .", X, y.reset_index(drop=True)),
        ("~ .", cars[["wt", "hp", "mpg"]], y),
        ("y ~ x0 + x1", X.to_numpy(), y.tolist()),
    ]:
        close(cross_val_score(fm.Estimator(formula), *data, cv=FOLDS), expected)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_after_another_step_with_weights(cars, output):
    X, scaler = cars[["wt", "hp"]], StandardScaler().set_output(transform=output)
    pipeline = make_pipeline(scaler, fm.Estimator("mpg ~ .", "ols"))
    pipeline.fit(X, cars.mpg, estimator__sample_weight=cars.disp)
    expected = LinearRegression().fit(X, cars.mpg, cars.disp).predict(X)
    close(pickle.loads(pickle.dumps(pipeline)).predict(X), expected)


def test_a_logged_response_is_predicted_on_the_scale_of_y(cars):
    estimator = fm.Estimator("log(mpg) ~ wt").fit(cars[["wt"]], cars.mpg)
    close(estimator.predict(cars), np.exp(fm.ols("log(mpg) ~ wt", cars).fit().fittedvalues))
    close(estimator.score(cars), estimator.score(cars, cars.mpg))
    with pytest.raises(fm.DataError, match="Pass y untransformed"):
        estimator.fit(cars, np.log(cars.mpg))
    with pytest.raises(fm.DataError, match="cannot stand in"):
        fm.Estimator("I(1 / mpg) ~ wt").fit(cars, cars.mpg)


@pytest.mark.parametrize(
    "coded",
    [
        lambda am: am,
        lambda am: am == 1,
        lambda am: 2.0 * am - 1,
        lambda am: am.map({0: "b", 1: "a"}),
        lambda am: am.map({0: " b", 1: "a "}),
        lambda am: am.map({0: "b", 1: "a"}).astype(pd.CategoricalDtype(["b", "a"])),
    ],
)
def test_classes_in_any_coding_match_scikit_learn(cars, coded):
    X, y, ours = cars[["drat"]], coded(cars.vs), fm.Estimator("~ drat", "logit")
    assert is_classifier(ours)
    for scoring in (None, "roc_auc", "neg_log_loss"):
        expected = cross_val_score(unpenalised(), X, y, cv=3, scoring=scoring)
        close(cross_val_score(ours, X, y, cv=3, scoring=scoring), expected, rtol=1e-6)
    assert ours.fit(X, y).predict(X).tolist() == unpenalised().fit(X, y).predict(X).tolist()


def test_three_classes():
    iris = fm.datasets.load("iris")
    X, y = iris[["Sepal.Width"]], iris.Species
    found = cross_val_predict(fm.Estimator("Species ~ .", "mnlogit"), X, y, method="predict_proba")
    close(found, cross_val_predict(unpenalised(), X, y, method="predict_proba"), rtol=1e-5)


def test_a_learner_classifies_when_told_or_given_labels(cars):
    assert is_regressor(fm.Estimator("am ~ wt", "tree").fit(cars))
    assert is_classifier(fm.Estimator("C(am) ~ wt", "tree"))
    assert is_classifier(fm.Estimator("~ wt", "tree").fit(cars, np.where(cars.am, "a", "b")))
    told = fm.Estimator("am ~ wt", "tree", task="classification").fit(cars)
    close(told.score(cars), (told.predict(cars) == cars.am).mean())


def test_options_are_tuned_whether_or_not_they_were_given(cars):
    estimator = fm.Estimator("mpg ~ wt + hp", "elastic_net", l1_ratio=0.3)
    search = GridSearchCV(estimator, {"penalty": [100.0, 0.1]}, cv=FOLDS).fit(cars)
    direct = fm.elastic_net("mpg ~ wt + hp", cars, penalty=0.1, l1_ratio=0.3).fit()
    close(search.best_estimator_.fit_.params, direct.params)
    assert "penalty" not in clone(estimator).get_params()


def test_refusals(cars):
    with pytest.raises(NotFittedError):
        fm.Estimator("mpg ~ wt").predict(cars)
    with pytest.raises(TypeError, match="penalti"):
        fm.Estimator("mpg ~ wt", "ridge", penalti=1).fit(cars)
    with pytest.raises(fm.DataError, match="no response"):
        fm.Estimator("~ wt").fit(cars)
    with pytest.raises(fm.DataError, match="expecting 2 features"):
        fm.Estimator().fit(cars[["wt", "hp"]].to_numpy(), cars.mpg).predict(np.ones((2, 3)))


def test_a_row_that_cannot_be_predicted_has_no_class_and_is_not_scored(cars):
    estimator = fm.Estimator("am ~ wt", "logit").fit(cars)
    holed = cars.assign(wt=cars.wt.mask(cars.index == cars.index[0]))
    with pytest.warns(fm.ModelWarning, match="NaN in 1 row"):
        close(estimator.predict(holed), [np.nan, *estimator.predict(cars[1:])])
    with pytest.warns(fm.ModelWarning):
        close(estimator.score(holed), estimator.score(cars[1:]))


@pytest.mark.parametrize("formula", ["~ .", "~ wt + hp"])
def test_a_predictor_with_the_name_of_y_is_kept(cars, formula):
    X = cars[["wt", "hp"]]
    found = fm.Estimator(formula).fit(X, cars.mpg.rename("wt")).predict(X)
    close(found, LinearRegression().fit(X, cars.mpg).predict(X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("backend", [None, "ols", "logit", "mnlogit"])
def test_passes_the_checks_of_scikit_learn(backend):
    check_estimator(fm.Estimator(backend=backend))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("task", [None, "classification"])
@pytest.mark.parametrize("backend", ["tree", "knn"])
def test_a_learner_passes_the_checks_of_scikit_learn(backend, task):
    check_estimator(fm.Estimator(backend=backend, task=task))


@pytest.mark.parametrize("backend", ["boosting", "svm", "neural_net", "loess", "kernel_ridge"])
def test_small_whole_weights_repeat_rows(cars, backend):
    X = cars[["wt"]]
    rows = np.arange(32).repeat(counts := np.arange(32) % 3)
    weighted = fm.Estimator(backend=backend).fit(X, cars.mpg, counts)
    repeated = fm.Estimator(backend=backend).fit(X.iloc[rows], cars.mpg.iloc[rows])
    close(weighted.predict(X), repeated.predict(X))


def test_other_weights_add_no_rows(cars):
    for backend, weights in [("tree", cars.hp), ("tree", cars.wt), ("ols", cars.carb)]:
        assert fm.Estimator("mpg ~ wt", backend).fit(cars, cars.mpg, weights).fit_.nobs == 32


@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
@pytest.mark.parametrize("backend", ["lda", "qda", "naive_bayes", "ordinal"])
def test_every_model_of_classes_gets_stratified_folds(backend):
    iris = fm.datasets.load("iris")
    codes = pd.factorize(iris["Species"])[0]  # sorted, so that a plain fold lacks its own class
    estimator = fm.Estimator("~ Petal.Width", backend)
    assert cross_val_score(estimator, iris, codes, cv=3).min() > 0.9


@pytest.mark.parametrize("backend", ["coxph", "survreg"])
def test_censored_times_are_scored_by_their_concordance(cars, backend):
    estimator = fm.Estimator("Surv(qsec, am) ~ wt", backend).fit(cars)
    assert estimator.score(cars) == pytest.approx(
        fm.coxph(estimator.formula, cars).fit().concordance
    )
