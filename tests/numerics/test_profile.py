"""Profile intervals of functions whose crossings are known."""

import math

import pytest
from support import close

from formulae.numerics.inference.profile import profile_interval


@pytest.mark.parametrize("se", [1e-3, 1, 1e3])
def test_the_first_step_does_not_matter(se):
    close(
        profile_interval(lambda x: x**4 if x > 0 else x**2 / 9, 0, se, 2), [-6, 2**0.5], rtol=1e-7
    )


def test_a_profile_that_levels_off_ends_at_its_bound():
    def rise(x):
        return math.tanh(x) ** 2

    assert profile_interval(rise, 0, 1, 2) == (-math.inf, math.inf)
    assert profile_interval(rise, 0, 1, 2, bounds=(0, 5)) == (0, 5)


def test_an_end_beyond_where_the_model_is_defined_is_unknown():
    close(profile_interval(lambda x: x * x if -1 < x < 3 else math.nan, 0, 5, 2), [math.nan, 2])
