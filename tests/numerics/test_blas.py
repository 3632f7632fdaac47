from threadpoolctl import threadpool_info, threadpool_limits

from formulae.numerics.blas import blas_threads_for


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
