import pickle

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm
from formulae.design.frames.frame import Frame
from formulae.design.preparation import prepare
from formulae.design.terms.variables import MISSING

DATA = pd.DataFrame(
    {
        "y": [1, 2, 3, np.nan, 5, 6],
        "x": [1, np.nan, 3, 4, 8, 6],
        "g": ["a", "b", None, "a", "b", "b"],
        "w": [1, 1, 1, 1, 1, np.nan],
    }
)


def keeping(formula, **options):
    return prepare(formula, DATA, "w", hierarchy="off", keep_missing=True, **options)


def test_only_a_missing_response_or_weight_drops_a_row():
    sample = keeping("y ~ center(x) + g + poly(x, 2, raw=True)")
    for found in (sample, pickle.loads(pickle.dumps(sample)), sample.on_rows(np.arange(4))):
        values = found.observations.values
        close(values["center(x)"], [-3, None, -1, 4])
        close(values["g"], [0, 1, MISSING, 1])
        close(values["poly(x, 2, raw=True)"], [[1, 1], [None, None], [3, 9], [8, 64]])
    assert sample.notes == ["2 observations deleted due to missingness (1 in y and 1 in w)."]
    assert sample.with_formula("y ~ g").nobs == 4
    with pytest.raises(fm.DataError, match="`x` is missing"):
        prepare("y ~ x", DATA[:3], missing="raise", keep_missing=True)


def test_new_rows_keep_their_gaps_but_not_unseen_levels():
    blueprint = keeping("y ~ log(x) + g").blueprint
    new = Frame.of({"x": [None, None, None], "g": [None, "z", "b"]})
    found = blueprint.replay(new, "nan")
    close(found.kept, [0, 2])
    close(found.values["g"], [MISSING, 1])
    close(found.values["log(x)"], [None, None])
    with pytest.raises(fm.DataError, match="'z'"):
        blueprint.replay(new)
    with pytest.raises(fm.DataError, match="not a number"):
        blueprint.replay(Frame.of({"x": [None, -1], "g": "a"}))


def test_an_interaction_is_missing_where_either_part_is():
    design = keeping("y ~ 0 + x:g").observations.rows.design.dense()
    close(design, [[1, 0], [None, None], [None, None], [0, 8]])


def test_a_fold_in_which_a_predictor_is_always_missing():
    for row in (1, 2):
        fold = keeping("y ~ x + g").on_rows(np.array([row]))
        assert fold.blueprint.replay(Frame.of(DATA[1:3])).rows.n_rows == 2


def test_losing_over_half_the_rows_draws_a_warning(cars):
    assert fm.ols("mpg ~ wt", cars.assign(wt=cars.wt[:16])).fit().nobs == 16
    with pytest.warns(fm.ModelWarning, match="17 of 32 rows .* 17 in `wt` and 2 in `hp`"):
        fm.ols("mpg ~ hp + wt", cars.assign(wt=cars.wt[:15], hp=cars.hp[:30]))
