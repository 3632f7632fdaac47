import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_info, threadpool_limits

import formulae as fm
from formulae.numerics.threads import blas_threads_for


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
