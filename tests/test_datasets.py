import json
import re
from pathlib import Path

import numpy as np
import pytest

from formulae import datasets
from formulae.errors import DataError

EXPECTED = json.loads(Path(__file__).with_name("datasets_expected.json").read_text())


def test_every_stored_file_is_listed_and_checked():
    stored = {path.stem for path in (Path(__file__).parents[1] / "datasets").glob("*.csv")}
    assert set(datasets.names()) == stored == set(EXPECTED)


@pytest.mark.parametrize("name", EXPECTED)
def test_values_and_levels_are_those_in_r(name):
    frame = datasets.load(name)
    assert list(frame) == list(EXPECTED[name])
    for label, expected in EXPECTED[name].items():
        column = frame[label]
        assert column.isna().sum() == expected["missing"]
        if expected["levels"]:
            assert list(column.cat.categories) == expected["levels"]
            column = column.cat.codes + 1
        checksum = np.nansum(column.to_numpy(float) * np.arange(1, len(frame) + 1))
        assert checksum == pytest.approx(expected["checksum"], rel=1e-12)


@pytest.mark.parametrize(
    ("name", "first"),
    [("mtcars", "Mazda RX4"), ("USArrests", "Alabama"), ("Auto", "chevrolet chevelle malibu")],
)
def test_row_names_are_the_index(name, first):
    assert datasets.load(name).index[0] == first


def test_editing_a_frame_does_not_reach_the_next_load():
    cars = datasets.load("mtcars")
    cars.loc["Mazda RX4", "mpg"] = 0
    assert datasets.load("mtcars").loc["Mazda RX4", "mpg"] == 21


@pytest.mark.parametrize("name", EXPECTED)
def test_description_covers_every_column_the_source_and_the_terms(name):
    description = datasets.describe(name)
    described = re.findall(r"^  (\S+)  ", description, flags=re.MULTILINE)
    frame = datasets.load(name)
    assert set(described) == {*frame, frame.index.name} - {None}
    assert "\nSource: " in description
    assert "\nTerms: " in description
    assert repr(description) == str(description)


@pytest.mark.parametrize("function", [datasets.load, datasets.describe])
@pytest.mark.parametrize(
    ("slip", "meant"), [("mtcar", "mtcars"), ("usarrests", "USArrests"), ("iris.csv", "iris")]
)
def test_a_misspelt_name_gets_a_suggestion(function, slip, meant):
    with pytest.raises(DataError, match=f"Did you mean `{meant}`"):
        function(slip)


def test_an_unknown_name_gets_the_list():
    with pytest.raises(DataError, match="airquality, Auto, Carseats"):
        datasets.load("penguins")
