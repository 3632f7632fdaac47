"""The advice of each message about marginal effects works when it is followed."""

import pytest

import formulae as fm

CARS = fm.datasets.load("mtcars")
ODD = CARS.assign(cyl=CARS.cyl.mask(CARS.hp > 300, 12))


def effects(right="wt + C(cyl)", **options):
    return fm.ols(f"mpg ~ {right}", CARS).fit().marginal_effects(**options)


def change(name="wt", **options):
    return {"change": {name: [2, 3]}, **options}


EDGE = "wt + sqrt(carb - 1)"
ADVICE = [
    ("Give two values", {"compare": "ratio"}, change(compare="ratio")),
    ("name only factors", {"compare": "ratio"}, {"compare": "ratio", "variables": "cyl"}),
    ("two values to go from and to", {"change": {"wt": [1, 2, 3]}}, change()),
    ("change= takes a dict", {"change": [2, 3]}, change()),
    ('"mean" or a dict', {"at": "median"}, {"at": "mean"}),
    ("Give a number", {"at": {"wt": "3"}}, {"at": {"wt": 3}}),
    ("the name of a column", {"by": CARS.am}, {"by": "am"}),
    ("fewer values", {"by": ["wt", "hp", "qsec", "disp"]}, {"by": ["am", "vs"]}),
    ("Leave such rows out", {"data": ODD}, {"data": ODD[ODD.cyl < 12]}),
]


@pytest.mark.parametrize(("words", "wrong", "right"), ADVICE)
def test_options(words, wrong, right):
    with pytest.raises((TypeError, ValueError), match=words):
        effects(**wrong)
    assert effects(**right).frame.notna().all(axis=None)


@pytest.mark.parametrize("right", [{"variables": ["wt"]}, change("carb")])
def test_the_edge_of_a_range(right):
    with pytest.raises(fm.DataError, match="Name the other columns"):
        effects(EDGE)
    assert effects(EDGE, **right).frame.notna().all(axis=None)


def test_steps():
    assert "see change=" in str(effects("floor(wt)"))
    assert effects("floor(wt)", **change()).frame["upper"].iloc[0] < 0


def test_no_terms():
    with pytest.raises(ValueError, match="average_predictions"):
        effects("1")
    found = fm.ols("mpg ~ 1", CARS).fit().average_predictions().frame["estimate"]
    assert found.tolist() == pytest.approx([CARS.mpg.mean()])


def test_a_saved_model(tmp_path):
    fm.ols("mpg ~ wt", CARS).fit().save(tmp_path / "fit.json")
    fit = fm.load(tmp_path / "fit.json")
    with pytest.raises(fm.DataError, match="data="):
        fit.marginal_effects()
    assert fit.marginal_effects(data=CARS).frame.notna().all(axis=None)
