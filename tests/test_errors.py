from concurrent.futures import ThreadPoolExecutor

import pytest

from formulae.errors import ExtrapolationWarning, HierarchyWarning, ModelWarning, muted, warn
from formulae.numerics.threads import in_parallel


def test_the_innermost_block_that_matches_takes_a_warning():
    with muted() as outer, muted(ExtrapolationWarning) as inner:
        warn("far", ExtrapolationWarning)
        warn("added", HierarchyWarning)
    assert (outer, inner) == (["added"], ["far"])
    with pytest.warns(ModelWarning, match="heard"):
        warn("heard")


def test_muting_covers_our_own_threads_and_no_others():
    with muted() as messages, ThreadPoolExecutor(1) as pool:
        list(in_parallel(warn, ["ours", "ours"], n_rows=10**6))
        with pytest.warns(ModelWarning, match="theirs"):
            pool.submit(warn, "theirs").result()
    assert messages == ["ours", "ours"]
