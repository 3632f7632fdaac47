"""Simulate the back ends' tests and intervals, and print how often they err as Markdown tables."""

import argparse
import json
import math
import time
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import formulae as fm
from benchmarks.calibration import measures
from benchmarks.calibration.cases import SECTIONS, Case
from benchmarks.calibration.designs import Data, Design
from benchmarks.harness import table

COLUMNS = ["Coefficient", "anova", "Slope", "Mean", "New row"]
FAR_OFF = {measures.ALPHA: 0.03, 1 - measures.ALPHA: 0.04}


def replicate(case: Case, design: Design, rng: np.random.Generator) -> dict[str, float]:
    """Draw one data set, fit it, and take the measures."""

    def draw() -> Data:
        columns = design.draw(rng)
        response = case.response(rng, columns)
        return columns | response

    data = draw()
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = fm.fit(case.formula, data, case.backend, **case.options)
        found = {"Warned": bool(caught), "Noted": any("5% level" in x for x in fit.caveats)}
        for measure in case.measures:
            try:
                found[measure.name] = measure.of(measures.Trial(fit, data, draw))
            except ValueError:  # an analysis may refuse a fit that did not converge
                found[measure.name] = math.nan
    return found


def simulate(case: Case, design: Design, replicates: int, seed: int) -> dict[str, Any]:
    """The mean of each measure. Cases with the same response and design see the same data."""
    response = getattr(case.response, "func", case.response).__name__
    rng = np.random.default_rng([seed, zlib.crc32(f"{response} {design.label}".encode())])
    count = math.ceil(replicates * case.share)
    start = time.process_time()
    trials = pd.DataFrame([replicate(case, design, rng) for _ in range(count)])
    overall = {"Blank": trials.isna().any(axis=1).mean(), "replicates": count}
    return trials.mean().to_dict() | overall | {"seconds": time.process_time() - start}


def row(case: Case, design: Design, result: dict[str, Any]) -> str:
    """Lay out one result in percent, with the rates that are far off in bold."""
    cells = {}
    for name, _, nominal in case.measures:
        excess = (result[name] - nominal) * (1 if nominal == measures.ALPHA else -1)
        text = f"{100 * result[name]:.1f}"
        cells[name] = f"**{text}**" if round(excess, 3) > FAR_OFF[nominal] else text
    usual = [cells.pop(name, "") for name in COLUMNS]
    other = ", ".join(f"{name} {text}" for name, text in cells.items())
    error = math.sqrt(measures.ALPHA * (1 - measures.ALPHA) / result["replicates"])
    shares = (round(100 * result[x]) for x in ("Noted", "Warned", "Blank"))
    said = [str(share or "") for share in shares]
    label = case.name.replace(case.backend, f"`{case.backend}`", 1)
    return table.line([label, design.label, *usual, other, f"{100 * error:.1f}", *said])


def main() -> None:
    """Run the chosen cases."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("names", nargs="*", help='back ends, or cases such as "ols HC3"')
    parser.add_argument("--replicates", type=int, default=1000, help="slow cases take a share")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a JSON file of results: only named ones rerun")
    options = parser.parse_args()
    known = {x for cases in SECTIONS.values() for case in cases for x in (case.name, case.backend)}
    if unknown := set(options.names) - known:
        parser.error(f"there is no case {unknown.pop()!r}. Choose from: {', '.join(sorted(known))}")
    kept = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}

    heading = table.header(["Model", "Size", *COLUMNS, "Other", "±", "Noted", "Warned", "Blank"])
    for title, cases in SECTIONS.items():
        chosen = [x for x in cases if not options.names or {x.name, x.backend} & {*options.names}]
        if chosen:
            print(f"### {title}\n\n{heading}")
        for case in chosen:
            for design in case.designs:
                key = f"{case.name}, {design.label}"
                if options.names or key not in kept:
                    kept[key] = simulate(case, design, options.replicates, options.seed)
                if options.keep:
                    options.keep.write_text(json.dumps(kept, indent=1))
                print(row(case, design, kept[key]), flush=True)
        print(end="\n" if chosen else "")


if __name__ == "__main__":
    main()
