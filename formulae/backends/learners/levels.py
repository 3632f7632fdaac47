"""A factor's levels as numbers: their mean responses."""

import numpy as np

from formulae.backends.learners.task import Task
from formulae.numerics.arrays import Array


def level_means(task: Task, column: int, n_codes: int, axis: Array) -> Array:
    """Each code's mean response along an axis, less the grand mean; 0 for a code with no rows."""
    return _means_and_sums(task, column, n_codes)[0] @ axis


def principal_axis(task: Task, column: int, n_codes: int) -> Array:
    """The mix of classes in which the levels differ most; for a number, just 1."""
    means, sums = _means_and_sums(task, column, n_codes)
    axis = np.linalg.eigh(means.T @ sums)[1][:, -1]
    return axis * np.sign(axis[np.abs(axis).round(9).argmax()])  # type: ignore[no-any-return]


def _means_and_sums(task: Task, column: int, n_codes: int) -> tuple[Array, Array]:
    codes = task.x[:, column].astype(np.intp)
    weights = np.ones(len(task)) if task.weights is None else task.weights
    centred = task.targets - np.average(task.targets, axis=0, weights=weights)
    sizes = np.bincount(codes, weights, n_codes)[:, None]
    sums = np.column_stack([np.bincount(codes, weights * each, n_codes) for each in centred.T])
    return sums / np.where(sizes, sizes, 1), sums.astype(float)
