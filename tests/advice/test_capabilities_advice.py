"""The advice of each message about tests of terms and marginal means works when it is followed."""

import pytest

import formulae as fm
from formulae.errors import muted

CARS = fm.datasets.load("mtcars")


def gam(right, cov_type="nonrobust"):
    return fm.gam(f"mpg ~ {right}", CARS).fit(cov_type)


def curve(right, cov_type="nonrobust"):
    start = {name: 1 for name in "abc" if name in right}
    return fm.nls(f"mpg ~ {right}", CARS, start=start).fit(cov_type)


def classes(right, cov_type="nonrobust"):
    return fm.mnlogit(f"C(gear) ~ {right}", CARS).fit(cov_type)


def means(formula, **options):
    return fm.emmeans(fm.ols(formula, CARS).fit(), "cyl", **options)


# What fails, its advice, and the calls that follow the advice.
REFUSALS = [
    (
        lambda: fm.anova(classes("am", "HC1")),
        "without cov_type= for likelihood-ratio tests.$",
        lambda: fm.anova(classes("am")),
    ),
    (
        lambda: fm.anova(classes("1", "HC1"), classes("wt")),
        "give cov_type= to that fit",
        lambda: fm.anova(classes("1", "HC1"), classes("wt", "HC1")),
    ),
    (
        lambda: fm.anova(gam("wt"), gam("s(wt) + s(hp)", "HC1")),
        "one smooth, or give anova the fits without cov_type=",
        lambda: [
            fm.anova(gam("s(wt)"), gam("s(wt) + s(hp)", "HC1")),
            fm.anova(gam("wt"), gam("s(wt) + s(hp)")),
        ],
    ),
    (
        lambda: fm.anova(curve("a + b * wt"), fm.ols("mpg ~ wt + hp", CARS).fit("HC1")),
        "by nls with cov_type=",
        lambda: fm.anova(curve("a + b * wt"), curve("a + b * wt + c * hp", "HC1")),
    ),
    (
        lambda: fm.drop1(curve("a + b / wt")),
        "Give fm.anova a simpler curve",
        lambda: fm.anova(curve("b / wt"), curve("a + b / wt")),
    ),
    (
        lambda: fm.step(gam("s(wt) + hp")),
        "use fm.drop1, or fm.cross_validate",
        lambda: [fm.drop1(gam("s(wt) + hp")), fm.cross_validate(gam("s(wt) + hp"), folds=2)],
    ),
    (
        lambda: fm.anova(fm.bayes_ols("mpg ~ wt", CARS).fit()),
        "Use fm.cross_validate",
        lambda: fm.cross_validate(fm.bayes_ols("mpg ~ wt", CARS).fit(), folds=2),
    ),
    (
        lambda: fm.best_subsets(fm.poisson("carb ~ wt + hp", CARS).fit()),
        "use fm.step",
        lambda: fm.step(fm.poisson("carb ~ wt + hp", CARS).fit()),
    ),
    (
        lambda: means("I(wt / mpg) ~ C(cyl)", scale="response"),
        'Use scale="link"',
        lambda: means("I(wt / mpg) ~ C(cyl)", scale="link"),
    ),
    (
        lambda: means("mpg ~ cyl").pairs(),
        "with at=",
        lambda: means("mpg ~ cyl", at={"cyl": [4, 6]}),
    ),
]


@pytest.mark.parametrize(("fails", "advice", "follows"), REFUSALS)
def test_a_refusal_says_what_works(fails, advice, follows):
    with muted():
        with pytest.raises((TypeError, ValueError), match=advice):
            fails()
        assert follows() is not None


@pytest.mark.parametrize(
    ("formula", "advice", "options"),
    [
        ("log(mpg) ~ C(cyl)", 'scale="response"', {"scale": "response"}),
        ("mpg ~ C(cyl) * wt", "other values with at=", {"at": {"wt": 2}}),
        ("mpg ~ C(cyl) * C(am)", 'by="am"', {"by": "am"}),
    ],
)
def test_a_note_says_what_works(formula, advice, options):
    assert advice in " ".join(str(means(formula)).split())
    assert means(formula, **options).frame.notna().all(axis=None)


def test_a_scale_that_is_refused_is_not_recommended():
    assert 'scale="response"' not in str(means("I(wt / mpg) ~ C(cyl)"))
