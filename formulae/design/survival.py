"""What a model reads from a sample whose response is `Surv(...)`, or whose formula has strata."""

import numpy as np

from formulae.design.blueprint import Blueprint
from formulae.design.sample import Sample
from formulae.errors import DataError


def event_note(blueprint: Blueprint) -> str:
    """The sentence that says which value of the status was taken for the event."""
    response = blueprint.program.response
    assert response is not None
    event = blueprint.scope.learned[response.node.text].event
    value = "2" if event == 2 else "1 or true"
    return f"An event is where `{response.inputs[-1].node.text}` is {value}."


def count_events(sample: Sample) -> int:
    """The number of events, of which there must be some."""
    count = sample.rows.total(lambda rows: int(np.sum(rows.repeat(rows.response[:, -1]))))
    if not count:
        raise DataError(f"There are no events to fit. {event_note(sample.blueprint)}")
    return count
