import numpy as np
import pandas as pd
import pytest

import formulae as fm

CARS = fm.datasets.load("mtcars")
X = CARS[["wt", "hp"]]
RARE = CARS.assign(kind=["lone", *"ab" * 15, "a"])
STRANGER = CARS.assign(cyl=CARS.cyl.replace(8, 12))
TRIANGLE = {"a": [0, 2, 1], "b": [0, 0, 1.8]}


def fit(backend, formula="mpg ~ wt", data=CARS, **options):
    return lambda: fm.fit(formula, data, backend, **options)


def estimator(formula, X, y=None, backend=None, **options):
    return lambda: fm.Estimator(formula, backend, **options).fit(X, y).predict(X)


def centroid(**cut):
    return lambda: fm.hclust("~ .", TRIANGLE, linkage="centroid", scale=False).fit().cut(**cut)


# The advice, a call that gets it, and the call that follows it.
CASES = [
    ("make it numeric", fit("tree", "C(mpg) ~ wt"), fit("tree")),
    ("an ordinary term", fit("knn", "mpg ~ wt + offset(hp)"), fit("knn", "mpg ~ wt + hp")),
    ("such as fm.forest", fit("knn", weights="hp"), fit("forest", weights="hp", trees=9)),
    ("use fm.forest", fit("svm", "kind ~ wt", RARE), fit("forest", "kind ~ wt", RARE, trees=9)),
    ("Give one", fit("tree", leaves=2, complexity=0.1), fit("tree", leaves=2)),
    ("goes with kernel", fit("svm", degree=2), fit("svm", degree=2, kernel="polynomial")),
    ("Lower learning_rate", fit("neural_net", learning_rate=1e9), fit("neural_net", epochs=9)),
    ("Start the formula", fit("kmeans", k=2), fit("kmeans", "~ wt", k=2)),
    ("leave it out", fit("kmeans", "~ wt", k=2, init="random"), fit("kmeans", "~ wt", k=2)),
    ("see fm.elbow", fit("kmeans", "~ wt"), lambda: fm.elbow("~ wt", CARS, 2)),
    (
        "leave out starts",
        fit("kmeans", "~ wt", init=[2, 4], starts=3),
        fit("kmeans", "~ wt", init=[2, 4]),
    ),
    ("distinct centres", fit("kmeans", "~ wt", init=[2, 2]), fit("kmeans", "~ wt", init=[2, 3])),
    (
        'Use "average"',
        fit("hclust", "~ wt", linkage="ward", distance="manhattan"),
        fit("hclust", "~ wt", linkage="average", distance="manhattan"),
    ),
    ("Cut by k", centroid(height=1.9), centroid(k=2)),
    ("Pass y", estimator("~ wt", X), estimator("~ wt", X, CARS.mpg)),
    ("Compute that", estimator("I(1 / mpg) ~ wt", X, CARS.mpg), estimator("~ wt", X, 1 / CARS.mpg)),
    (
        "y untransformed",
        estimator("log(mpg) ~ wt", CARS, np.log(CARS.mpg)),
        estimator("log(mpg) ~ wt", CARS, CARS.mpg),
    ),
    ("keep it as a predictor", estimator("wt ~ .", X, CARS.mpg), estimator("~ .", X, CARS.mpg)),
    (
        'backend="mnlogit"',
        estimator("~ qsec", CARS, CARS.gear, "logit"),
        estimator("~ qsec", CARS, CARS.gear, "mnlogit"),
    ),
    (
        'unseen="nan"',
        lambda: fm.Estimator("mpg ~ C(cyl)").fit(CARS).predict(STRANGER),
        lambda: fm.Estimator("mpg ~ C(cyl)", unseen="nan").fit(CARS).predict(STRANGER),
    ),
    ("see `error`", lambda: fit("knn")().rsquared, lambda: fit("knn")().error),
    ("See importance", lambda: fit("knn")().params, lambda: fit("knn")().importance()),
]


@pytest.mark.parametrize(("advice", "refused", "followed"), CASES, ids=[c[0] for c in CASES])
def test_advice_works(advice, refused, followed):
    with pytest.raises((ValueError, TypeError, AttributeError), match=advice):
        refused()
    assert followed() is not None


def test_an_unseen_level_has_no_class():
    fitted = fm.Estimator("am ~ C(cyl)", "logit", unseen="nan").fit(CARS)
    with pytest.warns(fm.ModelWarning, match="NaN in 14 rows"):
        assert (pd.isna(fitted.predict(STRANGER)) == (CARS.cyl == 8)).all()


def test_a_response_of_0_and_1_becomes_classes():
    assert "write C(am)" in fit("knn", "am ~ wt")().notes[-1]
    assert fit("knn", "C(am) ~ wt")().classes == (0, 1)
