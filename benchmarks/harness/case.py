"""A case is one job on seeded data, done by formulae and by each of its peers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

# Named numbers. A peer returns those of our names that it computes, and each is compared.
Answer = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Peer:
    """The job done by another Python library.

    Attributes
    ----------
    run
        The timed call, given what `prepare` made of the data frame.
    prepare
        Work that is not timed, for a peer that is to be handed ready arrays.
    slow
        Run once with no warm-up, and not at all under ``--quick``.
    tolerance
        The largest relative difference from our answer that counts as agreement.
    """

    name: str
    run: Callable[[Any], Answer]
    prepare: Callable[[pd.DataFrame], Any] = lambda frame: frame
    slow: bool = False
    tolerance: float = 1e-6


@dataclass(frozen=True)
class RPeer:
    """The job done in R, where the frame is called ``data`` and the core count ``cores``.

    Attributes
    ----------
    code
        The timed code. Its value is a named list of numbers.
    setup
        Code that is not timed, such as ``library(fixest)``.
    slow, tolerance
        As for `Peer`.
    """

    name: str
    code: str
    setup: str = ""
    slow: bool = False
    tolerance: float = 1e-6


@dataclass(frozen=True)
class Case:
    """One row of a speed table.

    Attributes
    ----------
    data
        Makes the frame from a seeded generator and a number of rows.
    rows
        The number of rows at ``--scale 1``.
    target
        How many times faster than the peer we mean to be. ``1 / 1.4`` is "within 1.4 times".
    against
        The name of the peer that the target refers to, if not the fastest.
    memory_target
        Megabytes allowed above the input. Memory is measured only if this is given.
    prepare
        Work that is not timed, such as a fit. `ours` is given what it made of the data frame.
    """

    name: str
    data: Callable[[np.random.Generator, int], pd.DataFrame]
    rows: int
    ours: Callable[[Any], Answer]
    peers: Sequence[Peer | RPeer]
    target: float | None = None
    against: str | None = None
    memory_target: float | None = None
    prepare: Callable[[pd.DataFrame], Any] = lambda frame: frame
