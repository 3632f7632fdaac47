import copy
import json
import pickle
import random
import subprocess
import sys
from dataclasses import dataclass

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from backends.saved.cases import CARS, CASES, FOLDER, FUNCTIONS, results
from support import close

import formulae as fm
from formulae.design.expressions import functions
from formulae.fits.saving import files

pytestmark = pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
KEPT = sorted(x for x in FOLDER.parent.glob("version-*/*.json") if "expected" not in x.name)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


def again(fit, path, **options):
    fit.save(path)
    return fm.load(path, **options)


def rewrite(path, change):
    """Edit a saved file and mend its checksum, as only someone who meant to would."""
    document = json.loads(path.read_text())
    document["fit"] = change(document["fit"])
    path.write_text(json.dumps(document | {"sha256": files.digest(document["fit"])}))


def replace_text(path, old, new):
    assert old in path.read_text()
    rewrite(path, lambda fit: json.loads(json.dumps(fit).replace(old, new)))


def assert_results(fit, expected):
    found = results(fit)
    assert found.keys() >= expected.keys()
    for name in expected:
        close(found[name], expected[name], rtol=1e-10)


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_fit_is_the_same(name, path):
    fit = CASES[name]()
    loaded = again(fit, path, functions=FUNCTIONS)
    assert str(loaded.summary()) == str(fit.summary())
    assert_results(loaded, results(fit))
    assert "secret" not in path.read_text()
    assert "Mazda" not in path.read_text()
    assert repr(again(loaded, path, functions=FUNCTIONS)) == repr(fit)
    with pytest.raises(fm.DataError, match="a saved model has none"):
        loaded.augment()


@pytest.mark.parametrize("file", KEPT, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_the_kept_files_of_every_version_open(file, path):
    loaded = fm.load(file, functions=FUNCTIONS)
    assert_results(loaded, json.loads(file.with_suffix(".expected.json").read_text()))
    assert repr(again(loaded, path, functions=FUNCTIONS)) == repr(loaded)


@pytest.mark.parametrize("name", CASES)
def test_the_keys_are_those_of_the_kept_files(name, path):
    def keys(node):
        if isinstance(node, dict):
            return {(key, *inner) for key, x in node.items() for inner in keys(x) | {()}}
        return set().union(*map(keys, node)) if isinstance(node, list) else set()

    CASES[name]().save(path)
    kept = keys(json.loads((FOLDER / f"{name}.json").read_text()))
    assert kept <= keys(json.loads(path.read_text()))


def test_a_new_process_opens_it(path):
    fit = CASES["bases"]()
    fit.save(path)
    script = "import sys, formulae as fm; print(fm.load(sys.argv[1]).summary())"
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.split() == str(fit.summary()).split()


def test_the_size_does_not_grow_with_the_rows(path):
    sizes = []
    for data in (CARS, pd.concat([CARS] * 300)):
        model = fm.wls("mpg ~ wt", data, weights=data.hp.to_numpy())
        model.fit("cluster", groups=data.carb.to_numpy()).save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


def test_what_needs_no_rows_still_works(path):
    fit = fm.ols("mpg ~ wt * C(cyl)", CARS).fit()
    for source in (fit, pickle.loads(pickle.dumps(fit))):
        loaded = pickle.loads(pickle.dumps(again(source, path)))
        close(fm.anova(loaded, type=3).frame, fm.anova(fit, type=3).frame)
        assert repr(loaded.f_test("wt = 0")) == repr(fit.f_test("wt = 0"))
        assert str(fm.regression_table(loaded)) == str(fm.regression_table(fit))
    with pytest.raises(fm.DataError, match="a saved model has none"):
        loaded.update(". ~ . + hp")


def test_a_fit_on_dask(path):
    fit = fm.ols("mpg ~ poly(wt, 2)", dd.from_pandas(CARS, npartitions=2)).fit()
    assert repr(again(fit, path)) == repr(fit)


@pytest.mark.parametrize(
    "levels",
    [
        pd.cut(CARS.wt, 3),
        CARS.day.dt.date,
        CARS.day.dt.to_period("D"),
        CARS.day.dt.tz_localize("Asia/Tokyo"),
        CARS.day - CARS.day.min(),
        CARS.gear / 2,
        CARS.gear.map({3: 'a"\\', 4: "é\n", 5: "<b>"}),
    ],
)
def test_every_kind_of_level(path, levels):
    data = CARS.assign(g=levels)
    fit = fm.ols("mpg ~ C(g)", data).fit()
    pd.testing.assert_series_equal(again(fit, path).params, fit.params)
    close(fm.load(path).predict(data), fit.fittedvalues)


def test_constants_are_saved_and_functions_are_not(path):
    def halve(x):
        return x / 2

    knots = np.array([2.5, 3.5])  # noqa: F841
    fit = fm.ols("mpg ~ ns(wt, knots=knots) + halve(hp)", CARS).fit()
    with pytest.raises(fm.FormulaError, match='functions={"halve"'):
        again(fit, path)
    close(fm.load(path, functions={"halve": halve}).predict(CARS), fit.fittedvalues)


def test_a_registered_transform(path, monkeypatch):
    @dataclass(frozen=True)
    class Share:
        largest: float

        @classmethod
        def learn(cls, x):
            return cls(x.extent[1])

        def apply(self, x):
            return x / self.largest

    with monkeypatch.context() as patch:
        patch.setitem(functions.FUNCTIONS, "share", None)
        fm.register_transform("share", Share)
        fit = fm.ols("mpg ~ share(wt)", CARS).fit()
        close(again(fit, path).predict(CARS[:2]), fit.fittedvalues[:2])
    with pytest.raises(fm.DataError, match="register_transform"):
        fm.load(path)


def test_a_file_cannot_call_into_the_program_that_loads_it(path):
    calls = []

    def spy(x):
        calls.append(x)
        return x

    fm.ols("mpg ~ log(wt)", CARS).fit().save(path)
    replace_text(path, "log(wt)", f"{spy.__name__}(wt)")
    with pytest.raises(fm.FormulaError, match="no function `spy`"):
        fm.load(path).predict(CARS)
    assert not calls

    CASES["nls"]().save(path)
    replace_text(path, '"exp"', '"load"')
    with pytest.raises(ValueError, match="not one of numpy's elementwise"):
        fm.load(path).predict(CARS)


def test_truncated_foreign_newer_and_changed_files(path):
    CASES["wls"]().save(path)
    text = path.read_text()
    for damaged, message in [
        (text[: len(text) // 2], "cut short"),
        ("", "cut short"),
        ("[" * 100_000, "cut short"),
        ("[1, 2]", "not a model that formulae saved"),
        (text.replace('"version": 2', '"version": 3'), "Upgrade"),
        (text.replace('"nobs": 32', '"nobs": 33'), "damaged"),
    ]:
        path.write_text(damaged)
        with pytest.raises(fm.DataError, match=message):
            fm.load(path)
    path.write_bytes(pickle.dumps(CARS))
    with pytest.raises(fm.DataError, match="not JSON"):
        fm.load(path)
    path.write_text(json.dumps(json.loads(text), indent=2, sort_keys=True), encoding="utf-8-sig")
    assert fm.load(path).nobs == 32


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_any_change_of_structure_gives_a_fit_or_a_clear_error(path):
    rng, refused = random.Random(0), 0

    def damage(node):
        keys = list(node) if isinstance(node, dict) else range(len(node))
        key = rng.choice(keys)
        if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.9:
            damage(node[key])
        else:
            node[key] = copy.deepcopy(rng.choice([None, -1, "x", [], {}, {"list": [1]}, 1e308]))
        return node

    for _ in range(300):
        path.write_text(rng.choice(KEPT).read_text())
        rewrite(path, damage)
        try:
            assert fm.load(path, functions=FUNCTIONS).summary().blocks
        except (fm.DataError, fm.FormulaError):
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"row_bound": []', '"row_bound": null'),
        ('{"scale(wt)": {"$transform"', '{"other": {"$transform"'),
        ('"wt": [1.513, 5.424]', '"wt": [1.513, null]'),
        ('"wt": [1.513, 5.424]', '"other": [1.513, 5.424]'),
    ],
)
def test_a_file_that_could_not_predict_is_refused_when_loaded(path, old, new):
    fm.ols("mpg ~ scale(wt)", CARS).fit().save(path)
    replace_text(path, old, new)
    with pytest.raises(fm.DataError, match="damaged"):
        fm.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(_):
        raise OSError("no space")

    path.write_text("old")
    monkeypatch.setattr(files.os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        CASES["wls"]().save(path)
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [
        ("fit.json", "old")
    ]


def test_a_fit_without_coefficients_is_refused(path):
    with pytest.raises(TypeError, match="[Pp]ickle"):
        fm.knn("mpg ~ wt", CARS).fit().save(path)


def test_version_one_gains_the_caveats_of_a_fresh_fit():
    for name in ("step", "firth", "dot"):
        old = fm.load(FOLDER.with_name("version-1") / f"{name}.json")
        assert old.caveats == CASES[name]().caveats
        assert old.selection == CASES[name]().selection


def test_version_one_has_intervals_only_where_separation_allows():
    old = fm.load(FOLDER.with_name("version-1") / "separated.json")
    found, fresh = (x.predict(CARS, interval="confidence") for x in (old, CASES["separated"]()))
    close(found.se, fresh.se, rtol=1e-4)


def test_a_file_keeps_the_terms_that_it_states(path):
    fm.ols("mpg ~ I(wt - 3) + wt:hp", CARS, hierarchy="off").fit().save(path)
    replace_text(path, '"hierarchy": "off"', '"hierarchy": "add"')
    assert fm.load(path).terms == ["I(wt - 3)", "wt:hp"]


@pytest.mark.parametrize("make", [fm.ols, fm.poisson, fm.mnlogit])
def test_frequencies_and_two_ways_of_clusters(path, make):
    model = make("gear ~ wt", CARS, freq_weights="carb")
    fit = model.fit("cluster", groups=["carb", "cyl"])
    assert repr(again(fit, path)) == repr(fit)


@pytest.mark.parametrize(
    "fitting",
    [
        lambda cars: fm.ols("log(mpg) ~ . - mpg", cars[["mpg", "wt"]]),
        lambda cars: fm.hurdle("I(carb - 1) ~ . - wt", cars[["carb", "wt", "hp"]], zero="~ wt"),
        lambda cars, six=6: fm.ols("mpg ~ I(C(cyl) == six) + wt:C(cyl)", cars),
        lambda cars: fm.iv("mpg ~ hp + poly(hp, 2):am | wt ~ disp", cars),
        lambda cars: fm.poisson("carb ~ offset(log(wt)) | cyl", cars),
    ],
)
def test_terms_that_are_not_in_the_model_do_not_stop_it_from_loading(fitting, cars, path):
    fit = fitting(cars).fit()
    close(again(fit, path).predict(cars), fit.fittedvalues)
