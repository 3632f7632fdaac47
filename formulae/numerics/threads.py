"""How work is spread over the cores, and kept to one where more would slow it down."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractContextManager,
    ContextDecorator,
    ExitStack,
    contextmanager,
    nullcontext,
)
from contextvars import copy_context
from functools import cache
from importlib import import_module
from threading import Lock, current_thread, main_thread
from typing import Any, TypeVar

_LARGE_ORDER = 1_000  # of a matrix, from which a second BLAS thread helps
_WIDE = 80  # columns, from which it helps their cross-products
_MANY_VALUES = 100_000  # in a matrix, below which threads wait longer than they work
_MANY_ROWS = 1_000  # below this a fit is mostly Python, which threads take turns at

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _pools(module: str, user_api: str) -> Any:
    """The thread pools of one kind, once a module has loaded the libraries that own them."""
    from threadpoolctl import ThreadpoolController

    import_module(module)
    return ThreadpoolController().select(user_api=user_api)


class _SharedContext(ContextDecorator):
    """A change to the whole process, made by the first thread to enter and undone by the last.

    Calls that each saved and restored the state would, when they overlap, restore each other's
    change and leave it on for good.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[Any]]) -> None:
        self._change = change
        self._lock = Lock()
        self._inside = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._undo.enter_context(self._change())
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


_ONE_THREAD = _SharedContext(lambda: _pools("scipy.linalg", "blas").limit(limits=1))
FILTERS_RESTORED = _SharedContext(warnings.catch_warnings)


def _one_thread() -> AbstractContextManager[Any]:
    """The limit on BLAS, from the main thread alone: another may be unable to lift it again."""
    return _ONE_THREAD if current_thread() is main_thread() else nullcontext()


def blas_threads_for(order: int) -> AbstractContextManager[Any]:
    """One BLAS thread, for a long run of work on matrices of a small order.

    NumPy and SciPy each have a pool of threads that spin while idle, so quick calls that alternate
    between the two spend most of their time waiting for a core.
    """
    return _one_thread() if order < _LARGE_ORDER else nullcontext()


def blas_threads_for_pass(n_rows: int, width: int) -> AbstractContextManager[Any]:
    """One BLAS thread for the cross-products of a narrow table, which threads only slow down."""
    return _one_thread() if width < _WIDE and n_rows * width > _MANY_VALUES else nullcontext()


@contextmanager
def threads_for(n_values: int) -> Iterator[None]:
    """The context of every call of scikit-learn: one OpenMP thread if the matrix is small.

    scikit-learn swaps the process's warning filters and BLAS limit, and calls that overlap leave
    them mixed, so both are held here. OpenMP's limit belongs to the calling thread.
    """
    openmp = _pools("sklearn", "openmp").limit(limits=1 if n_values < _MANY_VALUES else None)
    with openmp, FILTERS_RESTORED, _one_thread():
        yield


def jobs_for(n_rows: int) -> int:
    """scikit-learn's `n_jobs` for so many rows."""
    return 1 if n_rows < _MANY_ROWS else -1


def on_each(work: Callable[[Item], Result], items: Iterable[Item], n_rows: int) -> list[Result]:
    """The results of a few brief array operations, from threads if the arrays are long."""
    if n_rows < _MANY_VALUES:
        return list(map(work, items))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], n_rows: int
) -> Iterator[Result]:
    """Each item's result, in order, from threads if the work is on enough rows to gain by them."""
    from joblib import Parallel, delayed

    pool = Parallel(jobs_for(n_rows), require="sharedmem", return_as="generator")
    context = copy_context()  # which says what warnings are muted
    with FILTERS_RESTORED:
        yield from pool(delayed(context.copy().run)(work, item) for item in items)
