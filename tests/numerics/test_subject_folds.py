import numpy as np
import pytest

from formulae.numerics.data.folds import contiguous_folds, split_subjects


@pytest.mark.parametrize("largest", [2, 30, 10**12])
def test_every_subject_is_in_one_fold(largest):
    frequencies = np.random.default_rng(0).integers(1, largest, 50)
    split = split_subjects(frequencies, 7, [0], lambda rows: np.arange(len(rows)) % 7)
    assert np.array_equal(np.bincount(split.rows, split.counts), frequencies)
    sizes = np.bincount(split.folds, split.counts)
    assert np.ptp(sizes) <= max(1, 1e-4 * sizes.mean())


@pytest.mark.parametrize("seed", range(20))
def test_no_block_is_empty_however_uneven_the_units(seed):
    rng = np.random.default_rng(seed)
    sizes = np.ceil(rng.lognormal(0, 4, 12))
    count = rng.integers(2, 13)
    folds = contiguous_folds(sizes, count)
    assert (np.diff(folds) >= 0).all()
    assert np.array_equal(np.unique(folds), np.arange(count))
