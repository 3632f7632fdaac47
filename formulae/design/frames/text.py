"""Notices text that is really numbers or dates, and levels that are really one level."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from formulae.errors import DataError
from formulae.messages import listing

FEW_CODES = 15  # more distinct integers than this, as text, are measurements rather than codes
_LOOKED_AT = 200
_PADDING = " \t\r\n.\u200b\ufeff"

_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DAY = r"\d\d?(?:\.|st|nd|rd|th)?"
_DATE = re.compile(
    rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s)?
    (?: \d{{4}}([-/.])\d\d?\1\d\d? | \d\d?([-/.])\s?\d\d?\2\s?(?:\d\d|\d{{4}})
      | {_DAY}[-/\s]?{_MONTH}[-/\s,]*\d{{2,4}} | {_MONTH}[-\s]{_DAY},?[-\s]\d{{2,4}}
      | \d{{4}}[-\s]{_MONTH}[-\s]\d\d? | \d{{4}}年\d\d?月\d\d?日 | (?:19|20)\d\d-[01]\d
    )(?:[T\s,]+\d\d?:\d\d.*)?""",
    re.VERBOSE | re.IGNORECASE,
)
_NUMBER = re.compile(
    r"""['=]?"?[-+\u2212(]?[$€£¥]?\s?[-\u2212]?(?:\d[\d\s.,'\u2019_]*|[.,]\d+)(?:e[-+]?\d+)?
    (?:\s?[%$€£¥]|\s[a-z]{1,3})?[-)]?"?""",
    re.VERBOSE | re.IGNORECASE,
)
_CODE = re.compile(r"[-+]?\d+(?:\s?%|\s[a-z]{1,3})?", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"[-?.*\u2013\u2014]*|#.*|n[./]?[ad]\.?|nan|null|missing", re.IGNORECASE)
UNSEEN_ADVICE = 'For NaN on such rows, pass unseen="nan"; for the average level, unseen="average".'


def check_levels(name: str, levels: Sequence[Any], n_rows: int) -> None:
    """Refuse to make a factor of text that is really numbers or dates."""
    words = [str(level).strip() for level in levels[:_LOOKED_AT]]
    real = [word for word in words if not _PLACEHOLDER.fullmatch(word)]
    numbers = [word for word in real if _NUMBER.fullmatch(word) or _DATE.fullmatch(word)]
    if not numbers or len(numbers) < 0.75 * len(real):
        return
    few = len(levels) <= min(FEW_CODES, max(3, n_rows // 2))
    if not (few and len(real) == len(words) and all(map(_CODE.fullmatch, numbers))):
        raise DataError(f"{_diagnosis(name, levels)}\nIf they are categories, write C({name}).")


def not_a_number(name: str, levels: Sequence[Any], declared: bool) -> DataError:
    """The error for a factor where a number is needed."""
    if declared:
        return DataError(f"`{name}` is a factor, but a number is needed here.")
    return DataError(_diagnosis(name, levels))


def _diagnosis(name: str, levels: Sequence[Any]) -> str:
    words = [str(level) for level in levels]
    name = name.strip("`") if name.count("`") == 2 and name[0] == name[-1] else name
    column = f"data[{name!r}]"
    dates = [word for word in words[:_LOOKED_AT] if _DATE.fullmatch(word.strip())]
    numbers = [word for word in words[:_LOOKED_AT] if _NUMBER.fullmatch(word.strip())]
    if 2 * len(dates) > len(numbers):
        return (
            f"`{name}` holds dates as text, such as {dates[0]!r}. Convert it, giving the order of "
            f"day and month: {column} = pd.to_datetime({column}, format=...)."
        )
    if not numbers:
        return f"`{name}` is text, such as {words[0]!r}, but a number is needed here."
    coerce = f'{column} = pd.to_numeric({column}, errors="coerce")'
    if marked := next((word for word in numbers if not _is_decimal(word)), None):
        return (
            f"`{name}` holds numbers as text, such as {marked!r}. Tell pd.read_csv how they are "
            f'written (decimal=",", thousands=...), or strip other marks with {column}.str.replace'
            "(...) and then call pd.to_numeric."
        )
    if (other := next((word for word in words if not _is_decimal(word)), None)) is not None:
        return (
            f"`{name}` holds numbers as text, because of {other!r}. If that means missing, read "
            f"with na_values=[{other!r}], or convert: {coerce}."
        )
    return f"`{name}` holds numbers as text, such as {numbers[0]!r}. Convert it: {coerce}."


def _is_decimal(word: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", word))


def _plain(level: Any) -> str:
    return unicodedata.normalize("NFKC", str(level)).strip(_PADDING).casefold()


def unseen_levels(name: str, unseen: Sequence[Any], known: Sequence[Any]) -> DataError:
    """The error for levels that a fit has not seen, which may be its own spelt another way."""
    twins = [level for level in known if _plain(level) == _plain(unseen[0])]
    return DataError(
        f"`{name}` has a level that the fit has not seen: {listing(map(repr, unseen))}. "
        f"The fit knows {listing(map(repr, known))}. "
        + (f"If {unseen[0]!a} is {twins[0]!a}, write it the same way. " if twins else "")
        + UNSEEN_ADVICE
    )


def lookalike_note(name: str, levels: Sequence[Any]) -> str | None:
    """A warning about levels that are blank, or that a reader would take for the same."""
    words = [level for level in levels if isinstance(level, str)]
    plain = list(map(_plain, words))
    if "" in plain:
        blank = words[plain.index("")]
        return f"`{name}` has a blank level, {blank!r}. If it means missing, make it NaN."
    if len(set(plain)) == len(plain):
        return None
    shared = Counter(plain).most_common(1)[0][0]
    spellings = [ascii(word) for word, key in zip(words, plain, strict=True) if key == shared]
    return (
        f"`{name}` has levels that differ only in case, a full stop or the form of a character, "
        f"and are kept apart: {listing(spellings)}. To merge them, use "
        f".replace({spellings[1]}, {spellings[0]}), or .str.lower() for case."
    )
