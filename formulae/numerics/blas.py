"""How work is spread over the cores, and kept to one where more would slow it down."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cache
from importlib import import_module
from threading import Lock
from typing import Any, TypeVar

_LARGE_ORDER = 1_000  # of a matrix, from which a second BLAS thread helps
_WIDE = 80  # columns, from which it helps their cross-products
_MANY_VALUES = 100_000  # in a matrix, below which threads wait longer than they work
_MANY_ROWS = 1_000  # below this a fit is mostly Python, which threads take turns at

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _pools(module: str) -> Any:
    """The thread pools, once a module has loaded the libraries that own them."""
    from threadpoolctl import ThreadpoolController

    import_module(module)
    return ThreadpoolController()


class _OneThread:
    """Holds BLAS to one thread for as long as any of the program's threads is inside.

    The limit is the whole process's, so it is set by the first to enter and lifted by the last to
    leave; otherwise fits that overlap would restore each other's limit and leave it on for good.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._limit = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit.enter_context(_pools("scipy.linalg").limit(limits=1, user_api="blas"))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.close()


_ONE_THREAD = _OneThread()


def blas_threads_for(order: int) -> AbstractContextManager[Any]:
    """One BLAS thread, for a long run of work on matrices of a small order.

    NumPy and SciPy each have a pool of threads that spin while idle, so quick calls that alternate
    between the two spend most of their time waiting for a core.
    """
    return _ONE_THREAD if order < _LARGE_ORDER else nullcontext()


def blas_threads_for_pass(n_rows: int, width: int) -> AbstractContextManager[Any]:
    """One BLAS thread for the cross-products of a narrow table, which threads only slow down."""
    return _ONE_THREAD if width < _WIDE and n_rows * width > _MANY_VALUES else nullcontext()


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
