"""Each message about judging predictions, and the call that follows its advice."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, PredefinedSplit

import formulae as fm
from formulae.errors import muted

CARS = fm.datasets.load("mtcars").assign(day=pd.date_range("2020", periods=32).astype(str))
GAPS = CARS.assign(wt=CARS.wt.where(CARS.carb != 1))
LINE = fm.ols("mpg ~ wt", CARS)
LOGIT = fm.logit("vs ~ mpg + C(am)", CARS).fit()
UNSEEN = CARS.assign(am=np.arange(32) % 3)
BREAKS = fm.datasets.load("warpbreaks")


def by_thirds(data):
    splitter = PredefinedSplit(np.arange(len(data)) % 3)
    return fm.cross_validate(fm.ols("mpg ~ wt", data), folds=splitter)


def on_boundary(**options):
    models = (fm.poisson, fm.negativebinomial)
    return fm.anova(*(model("breaks ~ wool", BREAKS).fit(**options) for model in models))


CASES = {
    "use predict": (lambda: LOGIT.score(CARS[["mpg", "am"]]), lambda: LOGIT.predict(CARS)),
    'unseen="average"': (lambda: LOGIT.auc(UNSEEN), lambda: LOGIT.auc(UNSEEN, unseen="average")),
    'unseen="nan"': (lambda: LOGIT.score(UNSEEN), lambda: LOGIT.score(UNSEEN, unseen="nan")),
    "pd.to_datetime": (
        lambda: fm.cross_validate(LINE, time="day", folds=3),
        lambda: fm.cross_validate(LINE, time=pd.to_datetime(CARS.day), folds=3),
    ),
    "Leave out repeats=": (
        lambda: fm.cross_validate(LINE, folds=KFold(), repeats=2),
        lambda: fm.cross_validate(LINE, folds=KFold()),
    ),
    "give folds= as a number": (
        lambda: fm.cross_validate(LINE, time="qsec", folds=KFold()),
        lambda: fm.cross_validate(LINE, time="qsec", folds=5),
    ),
    "Lower folds=": (
        lambda: fm.cross_validate(LINE, time="gear"),
        lambda: fm.cross_validate(LINE, time="gear", folds=2),
    ),
    "Drop the rows with missing": (lambda: by_thirds(GAPS), lambda: by_thirds(GAPS.dropna())),
    "without cov_type=": (lambda: on_boundary(cov_type="HC1"), on_boundary),
}


@pytest.mark.parametrize("advice", CASES)
def test_the_advice_works(advice):
    wrong, right = CASES[advice]
    with muted():
        with pytest.raises(ValueError, match=advice):
            wrong()
        assert "nan" not in str(right())
