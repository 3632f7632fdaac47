"""Results as rows of a Markdown table, and the machine that they came from."""

import platform
import re
import shutil
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

import joblib
import pandas as pd
import psutil

from benchmarks.harness import rscript
from benchmarks.harness.measure import PeerResult, Result

COLUMNS = ["Case", "Rows", "formulae", "Peers", "Ratio", "Target", "Memory above the input"]
PYTHON_PACKAGES = ["formulae", "numpy", "pandas", "scipy", "scikit-learn", "statsmodels", "glum"]
PYTHON_PACKAGES += ["gpboost", "mixedlm"]
R_PACKAGES = ["base", "fixest", "glmnet", "leaps", "mgcv", "ranger"]


def line(cells: Iterable[str]) -> str:
    """Join cells into a row."""
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def header(columns: Sequence[str]) -> str:
    """Start a table."""
    return line(columns) + "\n" + line("---" for _ in columns)


def row(result: Result) -> str:
    """Lay out one case under `COLUMNS`."""
    case = result.case
    rivals = [
        peer
        for peer in result.peers
        if peer.seconds is not None and case.against in (None, peer.name)
    ]
    ratio = ""
    target = _target(case.target) if case.target else ""
    if rivals:
        rival = min(rivals, key=lambda peer: peer.seconds)
        speed = rival.seconds / result.seconds
        ratio = f"{speed:.2f}× faster" if speed >= 1 else f"{1 / speed:.2f}× slower"
        ratio += f" than {rival.name}"
        if case.target:
            target += _verdict(speed >= case.target)
    memory = ""
    if result.megabytes is not None:
        memory = f"{result.megabytes:.0f} MB; under {case.memory_target:g}"
        memory += _verdict(result.megabytes < case.memory_target)
    peers = ", ".join(map(_peer, result.peers))
    rows = f"{result.rows:,}" if result.rows else ""
    return line([case.name, rows, _duration(result.seconds), peers, ratio, target, memory])


def _peer(peer: PeerResult) -> str:
    if peer.seconds is None:
        return f"{peer.name} not run"
    return f"{peer.name} {_duration(peer.seconds)}" + (" **disagrees**" if peer.problem else "")


def _target(speed: float) -> str:
    return f"{speed:.3g}×" if speed >= 1 else f"within {1 / speed:.3g}×"


def _verdict(met: bool) -> str:
    return ": met" if met else ": **missed**"


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def environment() -> str:
    """Describe the hardware and the versions in use."""
    memory = psutil.virtual_memory().total / 2**30
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = [f"Python {platform.python_version()}"]
    versions += [f"{name} {installed[name]}" for name in PYTHON_PACKAGES if name in installed]
    if shutil.which("Rscript"):
        code = "as.list(installed.packages()[intersect(data$name, .packages(TRUE)), 'Version'])"
        found = rscript.evaluate(code, pd.DataFrame({"name": R_PACKAGES}))
        versions += [f"{'R' if name == 'base' else name} {v[0]}" for name, v in found.items()]
    hardware = f"{_processor()}, {joblib.cpu_count()} cores, {memory:.0f} GB, {platform.system()}"
    return f"{hardware}.\n{', '.join(versions)}."


def _processor() -> str:
    # On Linux, platform.processor() gives only the architecture.
    details = Path("/proc/cpuinfo")
    model = details.exists() and re.search(r"model name\s*: (.*)", details.read_text())
    return model[1] if model else platform.processor() or platform.machine()
