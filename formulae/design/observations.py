"""Rows of a frame, evaluated for a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.frames.frame import Frame
from formulae.design.terms.variables import Encoded
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.rows import Rows


@dataclass(frozen=True, eq=False)
class Observations:
    """The `kept` rows of a frame (None for all), as each variable's `values` and as `rows`.

    New rows have a response of NaN, and say which of them are `extrapolated`. The response of a
    classifier holds the codes of its levels. Any `averaged` factors stand at the average of their
    levels in the design.
    """

    frame: Frame
    kept: IntArray | None
    values: Mapping[str, Encoded]
    rows: Rows
    extrapolated: BoolArray | None = None
    averaged: tuple[str, ...] = ()

    @property
    def positions(self) -> IntArray:
        """The kept rows' positions in the frame."""
        return np.arange(len(self.frame)) if self.kept is None else self.kept

    @property
    def index(self) -> "pd.Index[Any]":
        """The kept rows' labels."""
        return self.frame.index if self.kept is None else self.frame.index[self.kept]

    def take(self, rows: IntArray) -> "Observations":
        """Some of the observations, which may repeat. A value that the rows hold is copied once."""
        taken = self.rows.take(rows)
        copies = dict(zip(map(id, self.rows.variables), taken.variables, strict=True))
        return replace(
            self,
            kept=rows if self.kept is None else self.kept[rows],
            values={
                label: copies[id(value)] if id(value) in copies else value[rows]
                for label, value in self.values.items()
            },
            rows=taken,
            extrapolated=None if self.extrapolated is None else self.extrapolated[rows],
        )

    def occurring(self, frequencies: Array | None) -> "Observations":
        """These observations, each as often as its frequency says."""
        if frequencies is None or (frequencies == 1).all():
            return self
        rows = replace(self.rows, weights=self.rows.weigh(frequencies), frequencies=frequencies)
        return replace(self, rows=rows)

    def labelled(self, result: Any, *, pad: bool = False) -> Any:
        """An array as a Series, or a dict of arrays as a DataFrame, on the kept rows' index.

        With `pad`, the other rows of the frame are there too, as missing or False.
        """
        if not pad or self.kept is None:
            kind = pd.DataFrame if isinstance(result, dict) else pd.Series
            return kind(result, index=self.index, copy=False)
        places = np.full(len(self.frame), -1)
        places[self.kept] = np.arange(len(self.kept))

        def padded(values: Any) -> Any:
            flag = isinstance(values, np.ndarray) and values.dtype == bool
            return pd.api.extensions.take(
                values, places, allow_fill=True, fill_value=False if flag else None
            )

        if isinstance(result, dict):
            columns = {name: padded(values) for name, values in result.items()}
            return pd.DataFrame(columns, index=self.frame.index, copy=False)
        return pd.Series(padded(result), index=self.frame.index, copy=False)
