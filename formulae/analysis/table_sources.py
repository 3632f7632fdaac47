"""What fills a column of a regression table: coefficients, their ratios, or marginal effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from formulae.analysis.coefficients import ratio_name
from formulae.analysis.naming import coefficient_frames
from formulae.core.protocols import Fitted


@dataclass(frozen=True, eq=False)
class Source:
    """A fit's `frames` by equation. `kind` says what they hold, unless that is coefficients."""

    fit: Fitted
    frames: dict[str, pd.DataFrame]
    kind: str = ""
    notes: Sequence[str] = ()
    are_ratios: bool = False

    @classmethod
    def of(cls, given: Any, alpha: float, *, exponentiate: bool) -> Self:
        """The source for a fit, or for its marginal effects."""
        frames = coefficient_frames(given, alpha, exponentiate=exponentiate)
        return cls(given, frames, ratio_name(given) if exponentiate else "", (), exponentiate)
