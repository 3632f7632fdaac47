"""Keeps linear algebra on one thread where more would slow it down."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_THREADS_PAY = 1000  # the order of matrix from which a second thread helps


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads_for(order: int) -> Iterator[None]:
    """One BLAS thread, for a long run of work on matrices of a small order.

    NumPy and SciPy each have a pool of threads that spin while idle, so quick calls that alternate
    between the two spend most of their time waiting for a core.
    """
    with _libraries().limit(limits=1 if order < _THREADS_PAY else None):
        yield
