"""Each message of the smoothers and of shrinkage, and the call that does what it says."""

import numpy as np
import pandas as pd
import pytest

import formulae as fm

CARS = fm.datasets.load("mtcars").assign(k=1, gears=lambda d: np.where(d.am, "manual", "auto"))
LINE = pd.DataFrame({"x": np.arange(1200.0), "y": np.sin(np.arange(1200.0))})
FIVE = "mpg ~ wt + hp + qsec + drat + disp"
WIDE = f"{FIVE} + C(carb) + C(gear)"
RARE = {"formula": "I(hp > 250) ~ wt", "family": "binomial"}
COLLINEAR = {"formula": "mpg ~ wt + I(-wt)", "penalty": 1}

# The back end, the options that draw the message, a part of it, and the changes that it advises.
CASES = [
    ("loess", {"formula": "mpg ~ wt + C(am)"}, r"fm.gam with C\(am\) \+ s\(x, by=C\(am\)\)",
     [{"backend": "kernel_smooth"},
      {"backend": "gam", "formula": "mpg ~ C(am) + s(wt, k=4, by=C(am))"}]),
    ("loess", {"formula": FIVE}, "fm.gam, fm.kernel_ridge or fm.boosting",
     [{"backend": "gam"}, {"backend": "kernel_ridge"}, {"backend": "boosting"}]),
    ("loess", {"formula": "mpg ~ wt + k"}, "Drop it", [{"formula": "mpg ~ wt"}]),
    ("loess", {"formula": "mpg ~ 0 + wt"}, "take the 0", [{"formula": "mpg ~ wt"}]),
    ("loess", {"span": 0.1}, "at least 0.125, or degree=1", [{"span": 0.125}, {"degree": 1}]),
    ("loess", {"span": 0.05}, r"at least 0.125\.$", [{"span": 0.125}]),
    ("loess", {"span": "auto"}, 'or "cv"', [{"span": "cv"}]),
    ("loess", {"formula": "y ~ x", "data": LINE[:20], "span": 0.2}, "larger span=",
     [{"span": 0.5}]),
    ("kernel_smooth", {"formula": WIDE}, "fm.kernel_ridge", [{"backend": "kernel_ridge"}]),
    ("kernel_smooth", {"formula": FIVE, "surface": "interpolate"}, "Leave surface= out",
     [{"surface": None}]),
    ("kernel_smooth", {"formula": "y ~ x", "data": LINE, "bandwidth": 0.01}, "larger bandwidth=",
     [{"bandwidth": 1}]),
    ("kernel_smooth", {"bandwidth": {"wtt": 1}}, "Did you mean `?wt", [{"bandwidth": {"wt": 1}}]),
    ("kernel_smooth", {"bandwidth": {}}, "for every number", [{"bandwidth": {"wt": 1}}]),
    ("loess", {"formula": "y ~ x", "data": pd.concat([LINE] * 42), "surface": "direct"},
     'surface="auto"', [{"surface": "auto"}]),
    ("ridge", {"formula": "mpg ~ rbf(wt, k)"}, "leave it out", [{"formula": "mpg ~ rbf(wt)"}]),
    ("ridge", {"formula": "mpg ~ rbf(wt, 5)"}, "by name",
     [{"formula": "mpg ~ rbf(wt, centers=5)"}]),
    ("ridge", {"formula": "gears ~ wt"}, 'family="binomial"', [{"family": "binomial"}]),
    ("ridge", {"formula": "mpg ~ .", "data": CARS[["mpg", "wt", "gear"]], "folds": "gear"},
     r"\. - gear", [{"formula": "mpg ~ . - gear"}]),
    ("ridge", {"data": CARS[:2]}, "Give penalty=", [{"penalty": 1}]),
    ("ridge", {"formula": "y ~ x", "data": LINE, "folds": "loo"}, "fewer folds", [{"folds": 5}]),
    ("ridge", {"penalty": "cv"}, "Leave it out", [{"penalty": None}]),
    ("ridge", {"penalty": 1, "rule": "1se"}, "leave out", [{"penalty": None}, {"rule": None}]),
    ("ridge", {"penalty": [100, 1]}, "smaller ones", [{"penalty": [100, 0]}]),
    ("ridge", {"formula": "mpg ~ I(1e200 * wt)"}, "Rescale", [{"formula": "mpg ~ wt"}]),
    ("ridge", {**RARE, "folds": "am"}, "part them", [{"penalty": 1}, {"folds": "carb"}]),
    ("lasso", {"formula": "I(wt > 3) ~ wt", "family": "binomial", "penalty": 0}, "a larger one",
     [{"penalty": 0.01}]),
    ("lasso", COLLINEAR, "use elastic_net", [{"backend": "elastic_net"}, {"formula": "mpg ~ wt"}]),
]  # fmt: skip


def fitted(**options):
    given = {name: value for name, value in options.items() if value is not None}
    return fm.fit(given.pop("formula", "mpg ~ wt"), given.pop("data", CARS), **given)


@pytest.mark.parametrize(("backend", "options", "message", "changes"), CASES)
def test_the_advice_works(backend, options, message, changes):
    with pytest.raises((ValueError, fm.ModelWarning), match=message):
        fitted(backend=backend, **options)
    for change in changes:
        assert np.isfinite(fitted(**{"backend": backend} | options | change).fittedvalues).all()


@pytest.mark.parametrize(
    ("name", "message", "instead"),
    [
        ("cv", "Leave out penalty=", lambda fit: fitted(backend="lasso").cv),
        ("rsquared", "deviance_explained", lambda fit: fit.deviance_explained),
        ("pvalues", r"refit\(\)", lambda fit: fit.refit().pvalues),
        ("aic", "cross_validate", lambda fit: fm.cross_validate(fit).frame.select_dtypes("number")),
    ],
)
def test_what_a_shrunken_fit_lacks_is_found_where_it_says(name, message, instead):
    fit = fm.lasso("am ~ wt", CARS, family="binomial", penalty=0.05).fit()
    with pytest.raises(AttributeError, match=message):
        getattr(fit, name)
    assert np.isfinite(np.asarray(instead(fit))).all()
