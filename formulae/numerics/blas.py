"""How work is spread over the cores, and kept to one where more would slow it down."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

_LARGE_ORDER = 1_000  # of a matrix, from which a second BLAS thread helps
_MANY_VALUES = 100_000  # in a matrix, below which OpenMP's threads wait longer than they work
_MANY_ROWS = 1_000  # below this a fit is mostly Python, which threads take turns at

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _pools(module: str) -> Any:
    """The thread pools, once a module has loaded the libraries that own them."""
    from threadpoolctl import ThreadpoolController

    import_module(module)
    return ThreadpoolController()


def blas_threads_for(order: int) -> AbstractContextManager[Any]:
    """One BLAS thread, for a long run of work on matrices of a small order.

    NumPy and SciPy each have a pool of threads that spin while idle, so quick calls that alternate
    between the two spend most of their time waiting for a core.
    """
    limit = 1 if order < _LARGE_ORDER else None
    return _pools("scipy.linalg").limit(limits=limit, user_api="blas")  # type: ignore[no-any-return]


def threads_for(n_values: int) -> AbstractContextManager[Any]:
    """One thread for scikit-learn's OpenMP and for BLAS, on a small matrix."""
    limit = 1 if n_values < _MANY_VALUES else None
    return _pools("sklearn").limit(limits=limit)  # type: ignore[no-any-return]


def jobs_for(n_rows: int) -> int:
    """scikit-learn's `n_jobs` for so many rows."""
    return 1 if n_rows < _MANY_ROWS else -1


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], n_rows: int
) -> Iterator[Result]:
    """Each item's result, in order, from threads if the work is on enough rows to gain by them."""
    from joblib import Parallel, delayed

    pool = Parallel(jobs_for(n_rows), require="sharedmem", return_as="generator")
    # scikit-learn swaps the warning filters as it checks its input, and threads leave them mixed.
    with warnings.catch_warnings():
        yield from pool(delayed(work)(item) for item in items)
