import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

WAVES = "y ~ a * sin(w * x) + b * x"
FAR = {"a": 1, "w": 0.5, "b": 1}


@pytest.fixture
def waves():
    """The trend gives every local minimum a high R², so nothing but starts= looks further."""
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 10, 80)
    return pd.DataFrame({"x": x, "y": 2 * np.sin(4.3 * x) + 3 * x + rng.normal(0, 0.3, 80)})


def least_on_a_grid(data):
    columns = (np.column_stack((np.sin(w * data.x), data.x)) for w in np.arange(0.1, 9, 0.002))
    return min(np.linalg.lstsq(own, data.y)[1][0] for own in columns)


@pytest.mark.parametrize(
    "options",
    [
        {"start": FAR, "starts": 20},
        {"start": FAR, "starts": 3, "bounds": {"w": (0, 9)}},
        {"start": FAR, "starts": [{"w": 2}, {"w": 4.2}, {"w": 7}]},
        {"starts": [FAR, FAR | {"w": 4.2}]},
        {"start": FAR, "starts": pd.DataFrame({"w": [2, 4.2]})},
    ],
)
def test_starts_reach_the_lowest_minimum(waves, options, tmp_path):
    assert fm.nls(WAVES, waves, start=FAR).fit().rss > 10 * least_on_a_grid(waves)
    fit = fm.nls(WAVES, waves, **options).fit()
    assert fit.rss == pytest.approx(least_on_a_grid(waves), rel=2e-3)
    close(fit.update(". ~ a * sin(w * x) + 3 * x").params["w"] ** 2, 4.3**2, rtol=0.01)
    fit.save(tmp_path / "fit.json")
    assert fm.load(tmp_path / "fit.json").model.starts == fit.model.starts


def test_no_other_start_is_tried_if_none_is_asked_for(waves):
    data = waves.assign(y=waves.y - 3 * waves.x)
    model = {"formula": "y ~ a * sin(w * x)", "data": data, "start": {"a": 1, "w": 2}}
    assert fm.nls(**model, starts=0).fit().rss > 10 * fm.nls(**model).fit().rss


def test_an_equal_minimum_does_not_replace_the_first(waves):
    fit = fm.nls(WAVES, waves, start=FAR | {"w": 4.3}, starts=[{"a": -2, "w": -4.3}]).fit()
    assert fit.params["w"] > 0
    assert not fit.remarks


@pytest.mark.parametrize(
    ("starts", "words"),
    [
        (-1, "whole number"),
        (True, "whole number"),
        ({"w": [1, 2]}, "a list such as"),
        ([1, 2], "a list such as"),
        ([{"v": 1}], "names `v`"),
        ([{"w": np.nan}], "finite number"),
    ],
)
def test_bad_starts_are_refused(waves, starts, words):
    with pytest.raises((TypeError, ValueError), match=words):
        fm.nls(WAVES, waves, start=FAR, starts=starts)
