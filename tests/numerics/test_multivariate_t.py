import numpy as np
import pytest
from scipy.special import ndtr
from support import close

from formulae.numerics.inference.distributions import t_p_value
from formulae.numerics.inference.multivariate_t import max_t
from formulae.numerics.inference.studentized_range import range_critical, range_p_value

SIZES = [0.5, 2.2, 3, 1.5, 4, 7]


@pytest.mark.parametrize(("count", "error"), [(2, 1e-4), (6, 1e-3), (20, 1e-3), (400, 1e-2)])
def test_one_common_factor_leaves_a_single_integral(count, error):
    loadings = np.random.default_rng(count).uniform(0.55, 0.8, (count, 1))
    own = np.sqrt(1 - loadings**2)
    x, weights = np.polynomial.hermite_e.hermegauss(150)

    def tail(size):
        each = ndtr((loadings * x - size) / own) + ndtr((-loadings * x - size) / own)
        inside = np.log1p(-np.minimum(each, 1 - 1e-16)).sum(axis=0)
        return np.average(-np.expm1(inside), weights=weights)

    sizes = np.resize(SIZES, count)
    p_value, critical = max_t(sizes, np.hstack([loadings, np.diagflat(own)]), np.inf, 0.05)
    close(p_value[:6], [tail(size) for size in sizes[:6]], rtol=error)
    close(tail(critical), 0.05, rtol=error)


@pytest.mark.parametrize(("means", "df"), [(3, 1), (4, 3), (4, 1e6), (10, 12)])
def test_all_the_pairs_have_the_studentized_range(means, df):
    i, j = np.triu_indices(means, 1)
    sizes = np.resize(SIZES, len(i))
    p_value, critical = max_t(sizes, np.eye(means)[i] - np.eye(means)[j], df, 0.05)
    close(p_value, range_p_value(sizes * 2**0.5, means, df), rtol=1e-3)
    close(critical, range_critical(0.05, means, df) / 2**0.5, rtol=1e-4)


def test_a_repeated_statistic_counts_once():
    sizes = np.array([2.0, -2, 2])
    close(max_t(sizes, np.array([[1.0], [-3], [2]]), 9, 0.05)[0], t_p_value(sizes, 9), rtol=1e-3)
