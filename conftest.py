"""What the tests and the docstrings' examples share."""

from unittest import mock

import pytest

from formulae.design.expressions.functions import FUNCTIONS
from formulae.registry import BACKENDS


@pytest.fixture(autouse=True)
def _registries_restored():
    """What an example registers must not reach the tests that happen to run after it."""
    with mock.patch.dict(BACKENDS), mock.patch.dict(FUNCTIONS):
        yield
