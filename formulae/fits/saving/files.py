"""What is kept of a whole fit, as plain data or a pickle, and the file that holds the data."""

import copy
import hashlib
import json
import os
import stat
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from formulae.design.groups import GIVEN_GROUPS, group_columns, is_by_name
from formulae.errors import DataError
from formulae.fits.saving.samples import sample_to_state
from formulae.fits.saving.schema import Record, State
from formulae.fits.saving.shared import ESTIMATES, STEPS
from formulae.fits.saving.values import encode

FORMAT = "formulae model"
VERSION = 2
_HISTORY = Record(None, "remarks", "selection", "added", steps=("steps", STEPS))


def write_file(state: State, path: str | os.PathLike[str]) -> None:
    """Write a fit, so that the path holds either what it held before or the whole new file."""
    contents = encode(state)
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


def read_file(path: str | os.PathLike[str]) -> tuple[int, Any]:
    """The version of a file and the JSON of its fit. Refuses a foreign, newer or changed file."""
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
    contents = document.get("fit")
    if version not in range(1, VERSION + 1) or document.get("sha256") != digest(contents):
        raise DataError(f"{path} is damaged: it has changed since it was saved.")
    return document["version"], contents


def fit_to_state(fit: Any) -> State:
    """All that a file holds of a fit."""
    state = fit.to_state()
    model = fit.model
    own = (x.name for x in fields(model) if x.name not in ("backend", "sample"))
    has_estimates = any(x.name == "estimates" for x in fields(fit))
    return {
        "backend": model.backend,
        "registered": fit.saved_settings is None,
        "settings": (fit.saved_settings or Record(None, *own)).write(model),
        # Groups given as values would be a column of the training data.
        "options": {name: x if is_by_name(x) else GIVEN_GROUPS for name, x in fit.options.items()},
        "sample": sample_to_state(fit.sample),
        "estimates": ESTIMATES.write(fit.estimates) if has_estimates else None,
        "max_leverage": fit.max_leverage,
        "history": _HISTORY.write(fit),
        "state": state,
    }


def shared_fields(saved: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a saved fit that are not its back end's own."""
    shared = _HISTORY.attributes(saved["history"]) | {"options": dict(saved["options"])}
    if saved["estimates"] is not None:
        shared["estimates"] = ESTIMATES.read(saved["estimates"])
    return shared


def pickled_state(fit: Any) -> dict[str, Any]:
    """A fit's attributes, with the columns of its clusters, and with no rows of a Dask frame."""
    groups = fit.covariance.groups
    sample = fit.sample
    if sample.pickle_loses_rows:
        str(fit.summary())  # what it needs of the rows is cached
        _ = fit.max_leverage
    state = {name: value for name, value in vars(fit).items() if name != "covariance"}
    if groups is not None and sample.frame is not None:
        keeping = sample.changed(
            spare_columns=(*sample.spare_columns, *group_columns(sample, groups))
        )
        state["model"] = copy.copy(fit.model)
        vars(state["model"])["sample"] = keeping
    elif sample.pickle_loses_rows and not is_by_name(groups):
        state["options"] = fit.options | {"groups": GIVEN_GROUPS}
    return state
