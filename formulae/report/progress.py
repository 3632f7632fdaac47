"""A progress bar that appears only once work has proved slow."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import TypeVar

_QUIET_SECONDS = 2.0

Result = TypeVar("Result")


@contextmanager
def progress_bar(
    description: str, total: int | None = None, *, enabled: bool = True
) -> Iterator[Callable[[], None]]:
    """Count steps of work, and show a bar in a notebook or terminal after two seconds of it.

    Parameters
    ----------
    description : str
    total : int, optional
        The number of steps, where it is known.
    enabled : bool
        False never shows a bar.

    Yields
    ------
    callable
        To be called after each step.

    Examples
    --------
    >>> with progress_bar("Cross-validating", total=10) as tick:
    ...     for fold in range(10):
    ...         tick()
    """
    in_notebook = "ipykernel" in sys.modules
    # Notebooks paint the error stream red.
    stream = sys.stdout if in_notebook else sys.stderr
    is_watched = enabled and stream is not None and (in_notebook or stream.isatty())
    due = monotonic() + _QUIET_SECONDS
    done = 0
    advance: Callable[[], object] | None = None

    def tick() -> None:
        nonlocal done, advance
        done += 1
        if advance is not None:
            advance()
        elif is_watched and monotonic() >= due:
            from tqdm import tqdm

            bar = tqdm(desc=description, total=total, initial=done, file=stream, leave=False)
            advance = cleanup.enter_context(bar).update

    with ExitStack() as cleanup:
        yield tick


def counted_off(
    results: Iterable[Result], description: str, total: int, *, enabled: bool = True
) -> list[Result]:
    """Collect results that are made one by one, under a progress bar."""
    collected = []
    with progress_bar(description, total, enabled=enabled) as tick:
        for result in results:
            collected.append(result)
            tick()
    return collected
