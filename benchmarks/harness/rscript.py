"""Run R code on a data frame, handed over in binary so that no digit is lost."""

import json
import subprocess
import tempfile
from pathlib import Path

import joblib
import pandas as pd

PRELUDE = """
data <- local({
  stream <- file("columns.bin", "rb")
  on.exit(close(stream))
  list2DF(lapply(jsonlite::read_json("columns.json"), function(column) {
    values <- readBin(stream, "double", rows)
    values[is.nan(values)] <- NA
    if (column$kind == "number") return(values)
    levels <- unlist(column$levels)
    text <- levels[ifelse(values < 0, NA_real_, values + 1)]
    if (column$kind == "text") text else factor(text, levels)
  }))
})
"""


class RError(RuntimeError):
    """R stopped with an error."""


def evaluate(code: str, frame: pd.DataFrame) -> dict:
    """Return the named list that `code` ends with. The code sees ``data`` and ``cores``."""
    script = f"""
        rows <- {len(frame)}
        cores <- {joblib.cpu_count()}
        {PRELUDE}
        result <- {{ {code} }}
        jsonlite::write_json(result, "result.json", digits = I(17), na = "null")
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_columns(frame, folder)
        (folder / "job.R").write_text(script, encoding="utf-8")
        job = subprocess.run(
            ["Rscript", "job.R"], cwd=folder, capture_output=True, text=True, check=False
        )
        if job.returncode:
            raise RError(" ".join(job.stderr.split())[-300:])
        return json.loads((folder / "result.json").read_text(encoding="utf-8"))


def _write_columns(frame: pd.DataFrame, folder: Path) -> None:
    columns = {}
    with (folder / "columns.bin").open("wb") as stream:
        for name, column in frame.items():
            if pd.api.types.is_numeric_dtype(column):
                columns[name] = {"kind": "number"}
                values = column
            else:
                factor = column.astype("category").cat
                kind = "factor" if column.dtype == "category" else "text"
                columns[name] = {"kind": kind, "levels": list(map(str, factor.categories))}
                values = factor.codes
            values.to_numpy(float).tofile(stream)
    (folder / "columns.json").write_text(json.dumps(columns), encoding="utf-8")
