"""Least squares on Parquet files through a Dask cluster, beside the time to read them."""

import argparse
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import psutil
from distributed import Client, LocalCluster

import formulae as fm
from benchmarks.harness import table
from benchmarks.least_squares import simulate

PARTITION_ROWS = 1_000_000
COLUMNS = ["y", *(f"x{j}" for j in range(10)), "g0", "g1"]
FORMULA = "y ~ " + " + ".join(COLUMNS[1:])


def write(folder: Path, number: int) -> Path:
    """Write one partition, with a column that the model does not use."""
    frame = simulate(np.random.default_rng(number), PARTITION_ROWS, numeric=11, levels=[10, 50])
    frame.to_parquet(path := folder / f"part{number:04}.parquet")
    return path


def read(files: list[Path]) -> None:
    """Read the model's columns once, and do nothing with them."""
    parts = dd.read_parquet(files)[COLUMNS].to_delayed()
    dask.compute(*(dask.delayed(len)(part) for part in parts))


def fit(files: list[Path]) -> None:
    """Fit and print."""
    str(fm.ols(FORMULA, dd.read_parquet(files)).fit().summary())


def watched(work: Callable[[list[Path]], None], files: list[Path]) -> tuple[float, float]:
    """The seconds that some work takes, and the most megabytes that any one process holds."""
    processes, peak, done = [psutil.Process(), *psutil.Process().children()], [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            peak.append(max(process.memory_info().rss for process in processes))

    watcher, start = threading.Thread(target=watch), time.perf_counter()
    watcher.start()
    work(files)
    seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    return seconds, max(peak) / 1e6


def main() -> None:
    """Print the times and the memory at a tenth of the rows and at all of them."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large_data", description=__doc__)
    parser.add_argument("--millions", type=int, default=100, help="of rows (default 100)")
    count = parser.parse_args().millions
    options = {"memory_limit": "2GB", "host": "127.0.0.1", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster),
    ):
        files = list(dask.compute(*(dask.delayed(write)(Path(folder), k) for k in range(count))))
        print(table.header(["Rows", "Reading", "formulae", "Ratio", "Largest process"]))
        for some in (files[: max(1, count // 10)], files):
            reading, (fitting, memory) = (
                min(watched(work, some) for _ in range(3)) for work in (read, fit)
            )
            cells = [f"{len(some) * PARTITION_ROWS:,}", f"{reading[0]:.2f} s", f"{fitting:.2f} s"]
            print(f"| {' | '.join(cells)} | {fitting / reading[0]:.2f}× | {memory:.0f} MB |")
    print(f"\n{table.environment()}")


if __name__ == "__main__":
    main()
