"""A response has a kind, which its width does not decide."""

import numpy as np
import pandas as pd
import pytest

import formulae as fm

DATA = pd.DataFrame({"x": range(6), "s": [1, 0, 2, 3, 0, 4], "f": [3, 0, 2, 1, 1, 1]})
DATA["plain"] = pd.Categorical([*"abcabc"])
DATA["grade"] = DATA["plain"].cat.as_ordered()


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        ("s", "number"),
        ("cbind(s, f)", "counts"),
        ("plain", "classes"),
        ("I(s > 1)", "classes"),
        ("grade", "ordered classes"),
        ("poly(s, 2)", "columns"),
        ("cbind(s, f, x)", "columns"),
        ("", None),
    ],
)
def test_kinds(response, kind):
    assert fm.design_matrix(f"{response} ~ 1", DATA).blueprint.response_kind == kind


def test_other_pairs_of_columns_are_not_counts():
    with pytest.raises(fm.DataError, match=r"is written cbind\(successes, failures\)"):
        fm.logit("poly(s, 2, raw=True) ~ x", DATA)


def test_counts_are_a_share_weighted_by_its_trials():
    rows = fm.logit("cbind(s, f) ~ x", DATA, weights="x + 1").sample.rows
    np.testing.assert_array_equal(rows.trials, DATA["s"] + DATA["f"])
    np.testing.assert_array_equal(rows.weights, rows.trials * (DATA["x"] + 1))
    np.testing.assert_allclose(rows.response * rows.trials, DATA["s"])


def test_a_negative_count_is_named_though_the_trials_add_up_to_zero():
    with pytest.raises(fm.DataError, match="counts of 0 or more, but .* has -1"):
        fm.logit("cbind(s, f) ~ x", DATA.assign(f=[-1, 0, 2, 1, 1, 1])).fit()
