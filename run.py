"""Install formulae into .venv beside this file, then run its example or its tests.

    python run.py example
    python run.py test [pytest's arguments]

Needs only Python 3.11 or later, and installs nothing outside .venv.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OLDEST_PYTHON = (3, 11)
# A file's tests share cached fits, so they stay together. Each process imports every test.
IN_PARALLEL = ("--numprocesses=auto", "--maxprocesses=8", "--dist=loadfile")

EXAMPLE = """\
import formulae as fm

cars = fm.datasets.load("mtcars")
small = fm.ols("mpg ~ wt", cars).fit()
large = fm.ols("mpg ~ wt + I(wt**2) + C(cyl) + wt:hp", cars).fit()
print(large.summary())
print()
print(fm.anova(small, large))
"""


def call(*command):
    """Run a command in the checkout, and stop with its status if it fails."""
    status = subprocess.call(command, cwd=ROOT)
    if status:
        sys.exit(status)


def install(requirement, receipt):
    """Install into .venv, unless the receipt shows it done for this checkout and these settings."""
    settings = bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()
    if PYTHON.exists() and receipt.exists() and receipt.read_bytes() == settings:
        return
    print(f"Installing formulae into {VENV}. This takes a minute or two.", file=sys.stderr)
    if not (PYTHON.exists() and any(PYTHON.parent.glob("pip*"))):
        call(sys.executable, "-m", "venv", VENV)
    call(PYTHON, "-m", "pip", "install", "-q", "--disable-pip-version-check", "-e", requirement)
    receipt.write_bytes(settings)


def main(arguments):
    """Carry out the command that the arguments name."""
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"formulae needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if arguments == ["example"]:
        install(".", VENV / "installed-for-example")
        call(PYTHON, "-X", "utf8", "-c", EXAMPLE)
    elif arguments[:1] == ["test"]:
        install(".[test]", VENV / "installed-for-test")
        call(PYTHON, "-X", "utf8", "-m", "pytest", *IN_PARALLEL, *arguments[1:])
    elif arguments in (["-h"], ["--help"]):
        print(__doc__)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
