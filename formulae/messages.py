"""Words for messages and notes: lists, counts and near spellings."""

import difflib
from collections.abc import Iterable


def listing(items: Iterable[object], most: int = 8, last: str = "and") -> str:
    """Items as prose, "a, b and c", cut short after `most`."""
    words = [str(item) for item in items]
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def counted(count: int, noun: str) -> str:
    """A number with its noun: "1 row", "2 rows"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a misspelt one, if any is near."""
    folded = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(word.casefold(), folded, n=1)
    return f"Did you mean `{folded[near[0]]}`?" if near else ""
