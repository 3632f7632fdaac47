"""How scikit-learn's work is spread over the cores."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

SMALL = 100_000  # values in a matrix below which OpenMP's threads wait longer than they work
FEW_ROWS = 1_000  # below this a fit is mostly Python, which threads take turns at

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _pools() -> Any:
    import sklearn.ensemble  # noqa: F401  (loads the OpenMP library, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def threads_for(n_values: int) -> Iterator[None]:
    """Keep OpenMP and BLAS to one thread on a small matrix."""
    with _pools().limit(limits=1 if n_values < SMALL else None):
        yield


def jobs_for(n_rows: int) -> int:
    """scikit-learn's `n_jobs` for so many rows."""
    return 1 if n_rows < FEW_ROWS else -1


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], n_rows: int
) -> Iterator[Result]:
    """Each item's result, in order, from threads if the work is on enough rows to gain by them."""
    from joblib import Parallel, delayed

    pool = Parallel(jobs_for(n_rows), require="sharedmem", return_as="generator")
    # scikit-learn swaps the warning filters as it checks its input, and threads leave them mixed.
    with warnings.catch_warnings():
        yield from pool(delayed(work)(item) for item in items)
