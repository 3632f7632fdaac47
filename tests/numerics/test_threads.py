import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import formulae as fm
from formulae.numerics import threads as module
from formulae.numerics.threads import blas_threads_for, in_parallel, on_each, threads_for


def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_limits_that_overlap_are_lifted_by_the_last_to_leave():
    first, second = blas_threads_for(5), blas_threads_for(5)
    with first:  # loads the libraries
        pass
    with threadpool_limits(2):
        before = threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() <= {1}
        second.__exit__(None, None, None)
        assert threads() == before


def test_concurrent_learners_leave_the_process_as_it_was():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(1200, 8)), columns=list("abcdefgy"))
    jobs = [
        lambda: fm.kmeans("~ .", data, 3, starts=4).fit(),
        lambda: fm.knn("y ~ .", data, k=3).fit().error,
        lambda: fm.forest("y ~ a", data, trees=4).fit().error,
        lambda: fm.boosting("y ~ a", data, trees=2).fit().predict(data),
        lambda: fm.neural_net("y ~ a", data, epochs=1).fit(),
    ]
    for job in jobs:  # loads the libraries
        job()
    interval = sys.getswitchinterval()
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = list(warnings.filters), threadpool_info()
        sys.setswitchinterval(1e-4)
        try:
            list(pool.map(lambda job: job(), jobs * 4))
        finally:
            sys.setswitchinterval(interval)
        assert (warnings.filters, threadpool_info()) == before


@pytest.fixture
def cores(monkeypatch):
    monkeypatch.setattr(module, "_cores", lambda: 4)


def counts(_=None):
    """The threads that a pass, a forest and OpenMP would each use on large data."""
    with threads_for(10**7):
        openmp = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"}
    return {module.threads_for_rows(10**7), module.jobs_for(10**7), *openmp}


def test_the_limit_reaches_every_kind_of_thread_and_is_lifted(cores):
    counts()  # loads the libraries
    before = threadpool_info()
    with fm.limit_threads(1):
        assert counts() | threads() == {1}
        with fm.limit_threads(3):
            assert counts() == {3}
        assert set(on_each(lambda _: threading.get_ident(), range(4), 10**7)) == {
            threading.get_ident()
        }
    assert counts() == {4}
    assert threadpool_info() == before


@pytest.mark.parametrize("spread", [on_each, in_parallel])
def test_work_on_a_thread_starts_no_more(cores, spread):
    assert list(spread(counts, range(3), 10**7)) == [{1}] * 3


def test_threads_keep_the_state_of_numpy(cores):
    with np.errstate(divide="ignore"):
        assert on_each(np.log, [0.0, 1.0], 10**7) == [-np.inf, 0]


@pytest.mark.parametrize("limit", [0, -1, 1.5, "2"])
def test_a_limit_is_a_positive_whole_number(limit):
    with pytest.raises(ValueError, match="whole number"):
        fm.limit_threads(limit)
