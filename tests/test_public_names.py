"""The package's names are imported lazily, so each must work as the first one that is used."""

import subprocess
import sys

import pytest

import formulae as fm


@pytest.mark.parametrize("name", ["families", "protocols"])
def test_a_module_can_be_the_first_name_used(name):
    program = f"import formulae as fm; print(fm.{name}.__name__)"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == getattr(fm, name).__name__
