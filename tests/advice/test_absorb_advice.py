"""What fits with absorbed factors refuse, and the calls that their messages suggest."""

import numpy as np
import pytest

import formulae as fm

pytestmark = pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
CARS = fm.datasets.load("mtcars").assign(row=range(32))
ROWS = np.arange(40_000)
WIDE = {"y": np.sin(ROWS), "g": ROWS % 6_000, "h": ROWS % 7}
NEW = {"wt": [3], "cyl": [5]}


def fit(right="wt + C(am) | cyl", cov_type="nonrobust"):
    return fm.ols(f"mpg ~ {right}", CARS).fit(cov_type)


@pytest.mark.parametrize(
    ("refused", "advice", "followed"),
    [
        (lambda: fit("wt | row"), "fewer levels", lambda: fit("wt | cyl")),
        (
            lambda: fm.emmeans(fit("C(am) | cyl[wt]"), "am"),
            "average_predictions",
            lambda: fit("C(am) | cyl[wt]").average_predictions(at={"am": [0, 1]}),
        ),
        (
            lambda: fm.emmeans(fit("wt:C(cyl) | cyl"), "cyl"),
            "average_predictions",
            lambda: fit("wt:C(cyl) | cyl").average_predictions(by="cyl"),
        ),
        (lambda: fit("wt | cyl[C(hp)]"), "absorb a:b", lambda: fit("wt | cyl:am")),
        (
            lambda: fit().model.fit("cluster", groups="vs + am + cyl + gear + carb + hp + wt"),
            "write a:b",
            lambda: fit().model.fit("cluster", groups="vs:am:cyl:gear:carb"),
        ),
        (
            lambda: fm.ols("y ~ C(g) | h", WIDE).fit(),
            "after the bar",
            lambda: fm.ols("y ~ 1 | g + h", WIDE).fit(),
        ),
        (lambda: fm.diagnose(fit()), "as terms", lambda: fm.diagnose(fit("wt + C(cyl)"))),
        (
            lambda: fit("wt | cyl").predict(NEW, unseen="average"),
            'unseen="nan"',
            lambda: fit("wt | cyl").predict(NEW, unseen="nan"),
        ),
        (
            lambda: fm.logit("am ~ wt | cyl", CARS, firth=True),
            "as terms",
            lambda: fm.logit("am ~ wt + C(cyl)", CARS, firth=True).fit(),
        ),
        (
            lambda: fm.poisson("carb ~ wt | cyl", CARS).fit(maxiter=1),
            "Raise maxiter",
            lambda: fm.poisson("carb ~ wt | cyl", CARS).fit(maxiter=20),
        ),
        (
            lambda: fm.anova(fit("wt | cyl", "HC1"), fit("wt | cyl + am", "HC1")),
            "write it as a term",
            lambda: fm.anova(fit("wt | cyl", "HC1"), fit("wt + C(am) | cyl", "HC1")),
        ),
    ],
)
def test_advice_works(refused, advice, followed):
    with pytest.raises((ValueError, TypeError), match=advice):
        refused()
    assert "nan" not in str(getattr(followed(), "params", "")).lower()
