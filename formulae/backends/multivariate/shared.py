"""A model of the design's columns, apart from any intercept, by their means and cross-products."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulae.errors import DataError, warn
from formulae.fits.model import Model, require_plain_terms
from formulae.messages import listing
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.linear.components import Scatter
from formulae.report import Column, Table, format_numbers


@dataclass(frozen=True, eq=False, repr=False)
class ScatterModel(Model):
    """A model that centres its columns, and takes no offset."""

    takes_frequencies = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_plain_terms(self, weighted=True)

    @property
    def columns(self) -> IntArray:
        """The places of the columns in the design."""
        blueprint = self.sample.blueprint
        return np.arange(blueprint.formula.intercept, len(blueprint.layout.names))

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        names = self.sample.blueprint.layout.names
        return [names[place] for place in self.columns]

    def named(self, marked: BoolArray) -> str:
        """Some of the columns, for a message."""
        return listing(name for name, mark in zip(self.names, marked, strict=True) if mark)

    def remarks_on(self, scatter: Scatter) -> tuple[str, ...]:
        """A warning of any constant column. Refuses columns that are all constant."""
        if (varies := scatter.sd > 0).all():
            return ()
        if not varies.any():
            raise DataError(f"`{self.backend}` needs a column that varies, and none does.")
        remark = f"Constant, and so left out: {self.named(~varies)}."
        warn(remark)
        return (remark,)


def matrix_table(
    title: str, labels: Iterable[Any], headings: Iterable[Any], values: Array
) -> Table:
    """A matrix as a table. Making a frame of it would take longer than a small fit."""
    pairs = zip(headings, values.T, strict=True)
    columns = [Column(str(heading), format_numbers(column, 4)) for heading, column in pairs]
    return Table(list(map(str, labels)), columns, title)
