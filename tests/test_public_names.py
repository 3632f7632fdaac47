"""The package's names are imported lazily, so each must work as the first one that is used."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import formulae as fm


@pytest.mark.parametrize("name", ["families", "protocols"])
def test_a_module_can_be_the_first_name_used(name):
    program = f"import formulae as fm; print(fm.{name}.__name__)"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == getattr(fm, name).__name__


def test_a_class_name_means_one_thing():
    sources = (path.read_text("utf-8") for path in Path(fm.__file__).parent.rglob("*.py"))
    names = Counter(
        name for x in sources for name in re.findall(r"^class ([A-Z]\w*)", x, re.MULTILINE)
    )
    assert [name for name, count in names.items() if count > 1] == []
