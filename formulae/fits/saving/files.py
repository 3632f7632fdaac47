"""Writing and reading the file of a saved fit."""

import hashlib
import json
import os
import stat
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from formulae.errors import DataError
from formulae.fits.saving.schema import State
from formulae.fits.saving.values import encode

FORMAT = "formulae model"
VERSION = 2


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
