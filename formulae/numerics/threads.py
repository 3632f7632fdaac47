"""How work is spread over the cores, and kept to one where more would slow it down.

Only one layer has threads at a time: ours, BLAS's or scikit-learn's. Work that already runs on one
of our threads starts no more.
"""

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
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from numbers import Integral
from threading import Lock, current_thread, main_thread
from typing import Any, TypeVar

ROWS_PER_THREAD = 50_000  # a thread with fewer takes longer to start than to work
_LARGE_ORDER = 1_000  # of a matrix, from which a second BLAS thread helps
_WIDE = 80  # columns, from which it helps their cross-products
_MANY_VALUES = 100_000  # in a matrix, below which threads wait longer than they work
_MANY_ROWS = 1_000  # below this a fit is mostly Python, which threads take turns at

Item = TypeVar("Item")
Result = TypeVar("Result")

_IS_WORKER = ContextVar("is_worker", default=False)


@dataclass
class _Settings:
    limit: int | None = None


_SETTINGS = _Settings()


def limit_threads(threads: int | None) -> AbstractContextManager[Any]:
    """Limit the threads of every model, the learners among them, and of numpy's linear algebra.

    The limit holds for the whole process, from this call on or until the end of a ``with`` block.
    Results do not depend on it beyond rounding. Dask's workers are set in Dask.

    Parameters
    ----------
    threads : int or None
        The most threads to use. None is the default: the cores that the process may use, or the
        environment's ``OMP_NUM_THREADS`` if that is fewer.

    Returns
    -------
    context manager
        It restores the earlier limit.

    Examples
    --------
    >>> import formulae as fm
    >>> with fm.limit_threads(1):
    ...     fit = fm.forest("mpg ~ wt + hp", fm.datasets.load("mtcars"), trees=20).fit()
    """
    if threads is not None and (not isinstance(threads, Integral) or threads < 1):
        raise ValueError(f"threads must be a whole number, 1 or more, or None, not {threads!r}.")
    undo = ExitStack()
    undo.callback(setattr, _SETTINGS, "limit", _SETTINGS.limit)
    _SETTINGS.limit = threads
    blas = _pools("scipy.linalg", "blas").limit(limits=thread_count())
    undo.callback(blas.restore_original_limits)
    return undo


@cache
def _cores() -> int:
    """The cores that the process may use. Pools of processes set the variable to share them out."""
    from joblib import cpu_count

    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(cpu_count()), int(asked) if asked.isdecimal() and int(asked) else 1 << 30)


def thread_count() -> int:
    """How many threads the caller may use."""
    return 1 if _IS_WORKER.get() else min(int(_SETTINGS.limit or _cores()), _cores())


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
    threads = 1 if n_values < _MANY_VALUES else thread_count()
    with _pools("sklearn", "openmp").limit(limits=threads), FILTERS_RESTORED, _one_thread():
        yield


def jobs_for(n_rows: int) -> int:
    """scikit-learn's `n_jobs` for so many rows."""
    return 1 if n_rows < _MANY_ROWS else thread_count()


def threads_for_rows(n_rows: int) -> int:
    """The threads for a pass over rows. A caller off the main thread is one of several already."""
    if n_rows < 2 * ROWS_PER_THREAD or current_thread() is not main_thread():
        return 1
    return min(thread_count(), n_rows // ROWS_PER_THREAD)


def _as_worker(work: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """The work, for a thread that keeps the caller's muted warnings and numpy's error state."""
    context = copy_context()
    context.run(_IS_WORKER.set, True)
    return lambda item: context.copy().run(work, item)


def on_each(work: Callable[[Item], Result], items: Iterable[Item], n_rows: int) -> list[Result]:
    """The results of a few brief array operations, from threads if the arrays are long."""
    items = list(items)
    if len(items) < 2 or (threads := threads_for_rows(n_rows)) < 2:
        return list(map(work, items))
    queue = enumerate(items)
    take_turns = _as_worker(lambda _: {place: work(item) for place, item in queue})
    # The caller works too. It then waits for no thread that a busy machine has yet to start.
    with _one_thread():
        pool = _executor(thread_count() - 1, os.getpid())
        others = [pool.submit(take_turns, None) for _ in range(min(threads, len(items)) - 1)]
        done = take_turns(None)
        for other in others:
            done |= {} if other.cancel() else other.result()
    return [done[place] for place in range(len(items))]


def on_blocks(work: Callable[[slice], Result], n_rows: int, size: int) -> list[Result]:
    """The results of some work on each block of so many rows, from threads if there are many."""
    return on_each(work, [slice(at, at + size) for at in range(0, n_rows, size)], n_rows)


@cache
def _executor(threads: int, process: int) -> ThreadPoolExecutor:
    """Threads that last. A forked process has none of its parent's, and so needs its own."""
    return ThreadPoolExecutor(threads, thread_name_prefix="formulae")


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], n_rows: int
) -> Iterator[Result]:
    """Each item's result, in order, from threads if the work is on enough rows to gain by them."""
    from joblib import Parallel, delayed

    if (jobs := jobs_for(n_rows)) == 1:
        yield from map(work, items)
        return
    alone = threads_for(0)(work)  # a new thread starts with OpenMP's default, which is every core
    pool = Parallel(jobs, require="sharedmem", return_as="generator")
    with FILTERS_RESTORED, _one_thread():
        yield from pool(map(delayed(_as_worker(alone)), items))
