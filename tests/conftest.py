import os

import pytest

import formulae as fm

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def cars():
    return fm.datasets.load("mtcars")
