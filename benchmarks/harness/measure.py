"""Time a case, check that the answers agree, and find its peak memory."""

import gc
import importlib
import multiprocessing
import os
import shutil
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import psutil

from benchmarks.harness import rscript
from benchmarks.harness.case import Answer, Case, Peer, RPeer

SEED = 1
# After a warm-up, runs go on until there are enough and they have taken long enough.
MIN_RUNS = 3
MIN_SECONDS = 1.0


@dataclass(frozen=True)
class PeerResult:
    """A peer's best time, or None if it did not run, and anything that went wrong."""

    name: str
    seconds: float | None
    problem: str = ""


@dataclass(frozen=True)
class Result:
    """Everything measured for one case."""

    case: Case
    rows: int
    seconds: float
    peers: Sequence[PeerResult]
    megabytes: float | None


def measure(topic: str, case: Case, peers: Sequence[Peer | RPeer], scale: float) -> Result:
    """Run our call and then the given peers on the same data."""
    frame = case.data(np.random.default_rng(SEED), max(1, round(case.rows * scale)))
    seconds, answer = time_python(case.ours, case.prepare(frame))
    megabytes = peak_megabytes(topic, case, frame) if case.memory_target else None
    results = [_run_peer(peer, frame, answer) for peer in peers]
    return Result(case, len(frame), seconds, results, megabytes)


def _run_peer(peer: Peer | RPeer, frame: pd.DataFrame, ours: Answer) -> PeerResult:
    if isinstance(peer, Peer):
        seconds, theirs = time_python(peer.run, peer.prepare(frame), once=peer.slow)
    elif not shutil.which("Rscript"):
        return PeerResult(peer.name, None, "Rscript is not on PATH")
    else:
        try:
            seconds, theirs = time_r(peer, frame)
        except rscript.RError as error:
            return PeerResult(peer.name, None, str(error))
    return PeerResult(peer.name, seconds, disagreement(ours, theirs, peer.tolerance))


def time_python(
    run: Callable[[Any], Answer], data: Any, *, once: bool = False
) -> tuple[float, Answer]:
    """Return the best time of a call, and its answer."""

    def timed() -> tuple[float, Answer]:
        start = time.perf_counter()
        answer = run(data)
        return time.perf_counter() - start, answer

    gc.collect()
    with warnings.catch_warnings(action="ignore"):
        first, answer = timed()
        if once:
            return first, answer
        times: list[float] = []
        while len(times) < MIN_RUNS or sum(times) < MIN_SECONDS:
            times.append(timed()[0])
    return min(times), answer


def time_r(peer: RPeer, frame: pd.DataFrame) -> tuple[float, Answer]:
    """Do the same inside R, so that starting R and reading the data are not counted."""
    code = f"""
        {peer.setup}
        .run <- function() {{ {peer.code} }}
        .timed <- function() {{
          start <- Sys.time()
          .answer <<- .run()
          as.numeric(Sys.time() - start, units = "secs")
        }}
        gc()
        .times <- .timed()
        if ({str(not peer.slow).upper()}) {{
          .times <- c()
          while (length(.times) < {MIN_RUNS} || sum(.times) < {MIN_SECONDS})
            .times <- c(.times, .timed())
        }}
        list(seconds = min(.times), answer = lapply(.answer, as.numeric))
    """
    result = rscript.evaluate(code, frame)
    return result["seconds"][0], result["answer"]


def disagreement(ours: Answer, theirs: Answer, tolerance: float) -> str:
    """Say how a peer's numbers differ from ours, or nothing if they agree."""
    if ours and not theirs:
        return "returned no numbers to compare"
    for name, values in theirs.items():
        mine, other = np.asarray(ours[name], float).ravel(), np.asarray(values, float).ravel()
        if mine.shape != other.shape:
            return f"{name} has {other.size} values, and ours has {mine.size}"
        # A value that happens to lie near zero is judged on the scale of its neighbours.
        floor = tolerance * np.nanmedian(np.abs(other))
        differs = ~np.isclose(mine, other, rtol=tolerance, atol=floor, equal_nan=True)
        if differs.any():
            first = differs.argmax()
            return f"{name}[{first}] is {other[first]:.10g}, and ours is {mine[first]:.10g}"
    return ""


def peak_megabytes(topic: str, case: Case, frame: pd.DataFrame) -> float:
    """Find how far resident memory rises during our call, sampling it from outside.

    The call is the first in a fresh process, because one that has run before would reuse memory
    that it already holds. Resident memory includes what BLAS and Arrow allocate.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        worker = psutil.Process(pool.submit(_load, topic, case.name, frame).result())
        pool.submit(gc.collect).result()
        before = peak = worker.memory_info().rss
        running = pool.submit(_run_loaded)
        while not running.done():
            peak = max(peak, worker.memory_info().rss)
            time.sleep(0.0005)
        running.result()
        peak = max(peak, worker.memory_info().rss)
    return (peak - before) / 1e6


def cases_of(topic: str) -> Sequence[Case]:
    """Import a topic's file and return its cases."""
    return importlib.import_module(f"benchmarks.{topic}").CASES


# What the worker of peak_megabytes holds between its two tasks.
_loaded: dict[str, Any] = {}


def _load(topic: str, name: str, frame: pd.DataFrame) -> int:
    case = next(case for case in cases_of(topic) if case.name == name)
    _loaded.update(case=case, data=case.prepare(frame))
    return os.getpid()


def _run_loaded() -> None:
    with warnings.catch_warnings(action="ignore"):
        _loaded["case"].ours(_loaded["data"])
