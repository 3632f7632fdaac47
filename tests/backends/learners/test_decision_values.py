import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm


def test_a_hard_margin_lies_midway_between_the_nearest_rows():
    data = pd.DataFrame({"x": [7, 0, 1, 2, 6, 8], "y": list("baaabb")}, index=list("pqrstu"))
    fit = fm.svm("y ~ x", data, kernel="linear", cost=1e4).fit()
    close(fit.decision_values(), (data.x - 4) / 2, atol=2e-3)
    assert list(data.index[fit.support_vectors]) == ["s", "t"]
    new = fit.decision_values({"x": [4, np.nan, 5]})
    close(new.dropna(), [0, 0.5], atol=2e-3)
    assert np.isnan(new[1])
    assert fit.decision_values({"x": [np.nan]}).isna().all()


def test_each_pair_of_classes_has_its_own_margin():
    data = pd.DataFrame({"x": [0, 1, 2, 4, 5, 6, 10, 11, 12], "y": list("aaabbbccc")})
    fit = fm.svm("y ~ x", data, kernel="linear", cost=1e4).fit()
    before = fit.predict()
    expected = {"a/b": 3 - data.x, "a/c": (6 - data.x) / 4, "b/c": (8 - data.x) / 2}
    pd.testing.assert_frame_equal(fit.decision_values(), pd.DataFrame(expected) * 1.0, atol=0.01)
    assert fit.predict().equals(before)


def test_a_regression_has_support_vectors_and_no_decision_values(cars):
    fit = fm.svm("mpg ~ wt", cars, cost=1, gamma=1).fit()
    assert fit.support_vectors.sum() == fit.chosen["support_vectors"]
    with pytest.raises(AttributeError, match="see predict"):
        fit.decision_values()
