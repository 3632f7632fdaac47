"""The times of a series count in their own order and to their last digit."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from support import close

import formulae as fm


@pytest.fixture
def series():
    x, noise = np.random.default_rng(0).normal(size=(2, 80))
    return pd.DataFrame({"t": np.arange(80), "x": x, "y": x + lfilter([1], [1, -0.6], noise)})


def test_nanoseconds_since_the_epoch_keep_their_gaps(series):
    late = series.assign(t=1_700_000_000_000_000_000 + 1000 * series.t)
    close(*(fm.gls("y ~ x", data, time="t").fit().ar for data in (late, series)))


def test_a_shuffled_series_is_not_cut_into_blocks_of_rows(series):
    fits = [
        fm.gls("y ~ x", x, time="t").fit() for x in (series.sample(frac=1, random_state=0), series)
    ]
    with pytest.raises(ValueError, match="as time="):
        fm.cross_validate(fits[0])
    close(*(fm.cross_validate(fit, time="t", folds=3).frame["rmse"] for fit in fits), rtol=1e-6)
