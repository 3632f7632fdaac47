"""The types of the options that every model takes."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

Missing: TypeAlias = Literal["drop", "raise"]
Hierarchy: TypeAlias = Literal["add", "raise", "off"]
Unseen: TypeAlias = Literal["raise", "nan", "average"]
Functions: TypeAlias = Mapping[str, Callable[..., Any]] | None
