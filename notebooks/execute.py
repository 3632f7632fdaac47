"""Run the notebooks, each in a clean kernel, and fail on any error or stray warning.

A cell whose warning is part of the lesson is tagged "warns", and fails if it is silent.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

# Saved outputs should read the same on every machine and in every run.
KERNEL_SETTINGS = {
    "IPYKERNEL_CELL_NAME": "<cell>",  # otherwise a warning names a temporary file
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    "TQDM_DISABLE": "1",
}


def faults(notebook: nbformat.NotebookNode) -> Iterator[str]:
    """Run a notebook, which gains its outputs, and say what went wrong."""
    client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
    try:
        client.execute(env=os.environ | KERNEL_SETTINGS)
    except CellExecutionError as error:
        yield str(error)
        return
    for cell in notebook.cells:
        outputs = cell.get("outputs", [])
        stderr = "".join(output.text for output in outputs if output.get("name") == "stderr")
        expected = int("warns" in cell.metadata.get("tags", []))
        if stderr and not expected:
            yield f"This cell wrote to stderr:\n{cell.source}\n\n{stderr}"
        elif stderr.count("Warning: ") != expected:
            yield f"This cell should give exactly one warning:\n{cell.source}\n\n{stderr}"


def main() -> int:
    every = sorted(Path(__file__).parent.glob("*.ipynb"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=every, help="by default, all")
    parser.add_argument("--save", action="store_true", help="keep the outputs of those that pass")
    arguments = parser.parse_args()

    failed = False
    for path in arguments.paths:
        notebook = nbformat.read(path, as_version=4)
        found = list(faults(notebook))
        print(f"{path.name}: {'FAILED' if found else 'ok'}", *found, sep="\n\n", flush=True)
        if found:
            failed = True
        elif arguments.save:
            nbformat.write(notebook, path)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
