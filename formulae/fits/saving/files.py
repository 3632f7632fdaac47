"""Writing and reading the file of a saved fit."""

import hashlib
import json
import os
import stat
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from formulae.design.options import Functions
from formulae.errors import DataError, FormulaError
from formulae.fits.fit import Fit
from formulae.fits.saving import codec
from formulae.fits.saving.records import FITS

FORMAT = "formulae model"
VERSION = 1


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write a fit, so that the path holds either what it held before or the whole new file."""
    if type(fit) not in FITS.values():
        raise TypeError(
            f"`{fit.model.backend}` has no coefficients to save. Pickle it, for the same versions "
            "of formulae and scikit-learn only."
        )
    # Groups given as an array would be a column of the training data.
    options = {name: x for name, x in fit.options.items() if isinstance(x, str | int | float)}
    rowless = replace(fit, options=options)
    vars(rowless).update(vars(fit) | {"options": options})
    contents = codec.encode(rowless)
    document = {"format": FORMAT, "version": VERSION, "sha256": digest(contents), "fit": contents}
    _write(Path(path), json.dumps(document, allow_nan=False) + "\n")


def _write(path: Path, text: str) -> None:
    """Replace the file that a path leads to in one step, keeping its owner and permissions."""
    if path.exists() and not path.is_file():  # a pipe or a device is written to, not replaced
        path.write_text(text, encoding="utf-8")
        return
    target = path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} to save {target.name} in.")
    old = target.stat() if target.exists() else None
    draft = target.with_name(f".{uuid.uuid4().hex}")
    try:
        draft.touch(0o666 if old is None else 0o600, exist_ok=False)
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if old is not None:
            if os.name == "posix":
                with suppress(PermissionError):  # only root may give a file away
                    os.chown(draft, -1, old.st_gid)
                    os.chown(draft, old.st_uid, -1)
            draft.chmod(stat.S_IMODE(old.st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def digest(contents: Any) -> str:
    """A checksum that does not depend on the file's white space or on the order of its keys."""
    return hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()


def load(path: str | os.PathLike[str], *, functions: Functions = None) -> Any:
    """Open a fit that `fit.save` wrote. No code in the file is run.

    The fit gives the same summary, predictions and intervals as before. It has no rows, so what
    needs them, such as `resid` or `update`, is refused.

    Parameters
    ----------
    path : str or path
    functions : dict, optional
        Any functions of your own that the formula calls, by name.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import formulae as fm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "line.json")
    ...     fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit().save(path)
    ...     fm.load(path).predict({"wt": [3]}).round(2).tolist()
    [21.25]
    """
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not a saved model, or is cut short: it is not JSON.") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{path} is JSON, but not a model that formulae saved.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(
            f"{path} is in version {version} of the format, and this formulae reads up to "
            f"{VERSION}. Upgrade formulae."
        )
    if version != VERSION or document.get("sha256") != digest(document.get("fit")):
        raise DataError(f"{path} is damaged: it has changed since it was saved.")
    try:
        fit = codec.decode(document["fit"], functions)
        str(fit.summary())  # a file with a part missing or amiss fails now, not on first use
    except (DataError, FormulaError):
        raise
    except Exception as error:
        raise DataError(f"{path} is damaged: {error}.") from error
    return fit
