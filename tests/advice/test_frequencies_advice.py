"""What the messages about frequencies, responses, groups and covariances advise works."""

import dask
import dask.dataframe as dd
import pytest

import formulae as fm

CARS = fm.datasets.load("mtcars").reset_index(drop=True)
PARTS = dd.from_pandas(CARS, npartitions=2)


def ols(formula="mpg ~ wt", data=CARS, **options):
    return fm.ols(formula, data, **options).fit()


def clustered(groups, formula="mpg ~ wt"):
    return fm.ols(formula, CARS).fit("cluster", groups=groups)


def classes(cov_type):
    return fm.mnlogit("gear ~ qsec", CARS).fit(cov_type)


ADVICE = [
    ("use weights=", lambda: ols(freq_weights="drat"), lambda: ols(weights="drat")),
    (
        "with smaller counts",
        lambda: fm.tree("mpg ~ wt", CARS, freq_weights="carb * 1e9"),
        lambda: fm.tree("mpg ~ wt", CARS, freq_weights="carb").fit(),
    ),
    (
        "Compute it as a column first",
        lambda: ols("mpg ~ wt.rank()", freq_weights="carb"),
        lambda: ols("mpg ~ r", CARS.assign(r=CARS["wt"].rank()), freq_weights="carb"),
    ),
    (
        "Compute it as a column first",
        lambda: ols(data=PARTS, freq_weights="carb - carb.min()"),
        lambda: ols(data=PARTS.assign(n=PARTS["carb"] - 1), freq_weights="n"),
    ),
    (
        "a column's name, an expression or a Dask Series",
        lambda: ols(data=PARTS, freq_weights=CARS["carb"]),
        lambda: ols(data=PARTS, freq_weights=PARTS["carb"]),
    ),
    (
        "For counts, write cbind",
        lambda: fm.logit("carb ~ wt", CARS).fit(),
        lambda: fm.logit("cbind(carb, 8 - carb) ~ wt", CARS).fit(),
    ),
    (
        "for two labels, write C",
        lambda: fm.logit("I(am + 1) ~ wt", CARS).fit(),
        lambda: fm.logit("C(I(am + 1)) ~ wt", CARS).fit(),
    ),
    (
        'use family="quasipoisson"',
        lambda: fm.glm("I(carb - 1) ~ wt", CARS, family="gamma").fit(),
        lambda: fm.glm("I(carb - 1) ~ wt", CARS, family="quasipoisson").fit(),
    ),
    (
        r"name the event: I.C.gear. == 5",
        lambda: fm.logit("C(gear) ~ wt", CARS),
        lambda: fm.logit("I(C(gear) == 5) ~ wt", CARS).fit(),
    ),
    ("write a . b", lambda: clustered("carb * gear"), lambda: clustered("carb + gear")),
    ("inside I", lambda: clustered("carb * gear"), lambda: clustered("I(carb * gear)")),
    ('Use cov_type="HC1"', lambda: classes("HC3"), lambda: classes("HC1")),
    (
        "leave `C.carb.` out and cluster",
        lambda: ols("mpg ~ I(carb > 2) + C(carb)"),
        lambda: clustered("carb", "mpg ~ I(carb > 2)"),
    ),
    (
        "Write threshold=0.3",
        lambda: fm.logit("am ~ wt", CARS).fit().confusion_matrix(0.3),
        lambda: fm.logit("am ~ wt", CARS).fit().confusion_matrix(threshold=0.3),
    ),
]


@pytest.mark.parametrize(("advice", "mistake", "remedy"), ADVICE, ids=[row[0] for row in ADVICE])
def test_advice(advice, mistake, remedy):
    with dask.config.set(scheduler="synchronous"):
        with pytest.raises((ValueError, TypeError, fm.ModelWarning), match=advice):
            mistake()
        assert remedy() is not None
