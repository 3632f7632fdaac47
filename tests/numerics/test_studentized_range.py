import math

import numpy as np
import pytest
from scipy.stats import studentized_range
from support import close

from formulae.numerics.inference.distributions import t_p_value
from formulae.numerics.inference.studentized_range import range_critical, range_p_value


@pytest.mark.parametrize("df", [1, 2.5, 30, 1e6, math.inf])
def test_two_means_are_a_t_test_far_into_the_tail(df):
    t = np.array([0, 0.01, 1, 3, 10, 30, 1e4, np.nan])
    close(range_p_value(t * math.sqrt(2), 2, df), t_p_value(t, df), rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize(("k", "df"), [(3, 1), (5, 7), (40, 3), (500, 40), (500, 5000)])
def test_against_adaptive_quadrature(k, df):
    q = np.array([1, 4, 6, 8.0])
    close(range_p_value(q, k, df), studentized_range.sf(q, k, df), rtol=1e-8, atol=1e-10)
    close(range_p_value(np.array([range_critical(0.05, k, df)]), k, df), [0.05])


@pytest.mark.parametrize(("k", "df"), [(50, 4), (500, 1e6), (3000, 300)])
def test_many_tails_equal_few(k, df):
    q = np.geomspace(1e-3, 1e3, 5000)
    close(range_p_value(q, k, df)[::50], range_p_value(q[::50], k, df), rtol=1e-8, atol=1e-300)
