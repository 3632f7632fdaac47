from itertools import pairwise

import numpy as np

from formulae.numerics.data.folds import STRETCH, RandomFolds, grouped_folds, stratified_folds


def test_folds_are_even_and_do_not_depend_on_the_parts():
    folds = RandomFolds(2 * STRETCH + 77, 7, seed=3)
    cuts = [0, 5, 5, STRETCH - 1, STRETCH, 2 * STRETCH + 1, folds.n_rows]
    parts = [folds.labels(start, stop - start) for start, stop in pairwise(cuts)]
    assert np.array_equal(np.concatenate(parts), folds.labels())
    assert np.ptp(np.bincount(folds.labels())) <= 1


def test_each_class_is_shared_out_evenly():
    classes = np.random.default_rng(0).choice(3, 101, p=[0.1, 0.2, 0.7])
    labels = stratified_folds(classes, 4)
    assert all(np.ptp(np.bincount(labels[classes == k], minlength=4)) <= 1 for k in range(3))


def test_a_group_lies_in_one_fold():
    groups = np.random.default_rng(0).integers(20, size=200) * 3
    labels = grouped_folds(groups, 5)
    assert len(set(zip(groups, labels, strict=True))) == 20
    assert set(labels) == set(range(5))
