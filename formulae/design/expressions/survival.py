"""`Surv(time, event)` and `Surv(start, stop, event)`: a response of censored times.

Its value has the times as columns, and then a column that is 1 for an event and 0 for censoring.
"""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from formulae.design.expressions.evaluation import Expression, Run, Transform, present
from formulae.design.frames.distribution import Distribution
from formulae.design.frames.times import is_dates
from formulae.design.frames.values import Factor, Value, as_numbers
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray

_ARGUMENTS = {1: ("time", "event"), 2: ("time", "time2", "event")}  # by the number of times
_FORMS = "write Surv(time, event), or Surv(start, stop, event)"


@dataclass(frozen=True)
class EventCoding:
    """The status that marks an event: 1 beside 0, or as in R's data sets 2 beside 1."""

    event: float

    @classmethod
    def learn(cls, *columns: Distribution, **named: Distribution) -> "EventCoding":
        """The coding of the status, which comes last."""
        status = [*columns, *named.values()][-1]
        return cls(2.0 if status.extent[1] == 2 else 1.0)

    def apply(self, status: Array) -> Array:
        """1 for an event, and 0 for censoring."""
        return status - (self.event - 1)


class Surv(Transform):
    """Censored times, checked row by row."""

    def training_value(self, run: Run, part: Expression) -> Any:
        # Every row reports the whole column's greatest status, which a fold or a subset may lack.
        if part is not self.inputs[-1]:
            return None
        greatest = self._status(run, present(part.missing(run))).max(initial=0)
        return Distribution(np.full(run.count(run.training_rows(self.missing(run))), greatest))

    def value(self, run: Run, rows: IntArray | None) -> Value:
        *clocks, status = self.inputs
        is_known = _ARGUMENTS.get(len(clocks), ())[len(self.arguments) :] == tuple(self.keywords)
        is_known = is_known and all(x.is_column for x in self.inputs)
        if len(clocks) not in (1, 2) or not is_known:
            raise self.failure(f"it takes columns of right-censored times; {_FORMS}")
        times = [self._times(part, run, rows) for part in clocks]
        if len(times) == 2 and (is_empty := times[1] <= times[0]).any():
            start, stop = (part.node.text for part in clocks)
            raise DataError(
                f"`{stop}` is not after `{start}` in row {_label(run, rows, is_empty.argmax())}. "
                "Mend or drop such rows: a row is at risk after its start, and up to its stop."
            )
        given = self._status(run, rows)
        events = self.learn(run).apply(given)
        if ((events != 0) & (events != 1)).any():
            _refuse_status(status.node.text, given, events, run, rows)
        return np.array([*times, events]).T

    def _times(self, part: Expression, run: Run, rows: IntArray | None) -> Array:
        label = part.node.text
        value = part.value(run, rows)
        if is_dates(value) and len(self.inputs) == 2:
            raise DataError(
                f"`{label}` holds dates, and Surv needs the time that has passed. Subtract the "
                f"date of entry, as in Surv({label} - entry, event)."
            )
        times: Array = as_numbers(value, label)
        run.check_finite(times, rows, label)
        if times.min(initial=0) < 0 and not is_dates(value):
            place = (times < 0).argmax()
            raise DataError(
                f"`{label}` is negative, {times[place]:g}, in row {_label(run, rows, place)}. "
                "Mend or drop such rows."
            )
        return times

    def _status(self, run: Run, rows: IntArray | None) -> Array:
        part = self.inputs[-1]
        value = part.value(run, rows)
        if isinstance(value, Factor):
            examples = (f"{part.node.text} == {level!r}" for level in value.levels[-2:])
            raise DataError(
                f"The status `{part.node.text}` holds labels: {listing(map(repr, value.levels))}. "
                f"Say which is the event, as in {' or '.join(examples)}."
            )
        status: Array = as_numbers(value, part.node.text)
        return status


def _refuse_status(
    label: str, status: Array, events: Array, run: Run, rows: IntArray | None
) -> NoReturn:
    values, counts = np.unique(status, return_counts=True)
    is_ambiguous = values.tolist() == [0, 1, 2]
    rarer = 0 if counts[0] < counts[-1] else 2
    place = (status == rarer if is_ambiguous else (events != 0) & (events != 1)).argmax()
    raise DataError(
        f"The status `{label}` is {status[place]:g} in row {_label(run, rows, place)}, and has "
        f"the values {listing(f'{x:g}' for x in values)}. It must be a boolean, 0 and 1, or 1 and "
        f"2, with the same coding on all rows. Say which is the event, as in {label} == 1 or "
        f"{label} == {values[-1] if values[-1] != 1 else values[0]:g}."
    )


def _label(run: Run, rows: IntArray | None, place: Any) -> str:
    return run.frame.label(int(place if rows is None else rows[place]))
