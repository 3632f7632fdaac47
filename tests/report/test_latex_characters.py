"""LaTeX compiles, whatever the names, with the packages that the docs name."""

import shutil
import subprocess
import sys
import unicodedata

import pandas as pd
import pytest

from formulae.report import Column, Notes, Report, Table, Text
from formulae.report.latex_characters import escape

NAMES = [
    *("CO₂", "Wałęsa", "m³/s⁻¹", "µg/㎥", "Þórður", "Đặng Nguyễn Phương Hải", "Ștefan Erdős"),
    *("Αθήνα", "β̂₁ x̄", "a≠b≈c", "«1½» „°C“", "Москва й", "東京 서울", "العربية", "😀‍", "％＃＄"),
]


def report(*names):
    table = Table(names, [Column(names[0], names)], names[0], names[0])
    return Report([table, Text(names, preformatted=True), Notes(names)], pd.DataFrame)


def compile_with_pdflatex(latex, folder):
    if shutil.which("pdflatex") is None:
        pytest.skip("pdflatex is not installed")
    preamble = "\\documentclass{article}\\usepackage{booktabs,longtable}\\begin{document}\n"
    (folder / "a.tex").write_text(f"{preamble}{latex}\n\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=batchmode", "-halt-on-error", "-draftmode", "a.tex"]
    status = subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode
    log = (folder / "a.log").read_text(errors="replace")
    assert status == 0, log[-1500:]
    assert "Missing character" not in log


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("CO₂", r"CO\textsubscript{2}"),
        ("Wałęsa", r"Wa\l{}\k{e}sa"),
        ("㎡", r"m\textsuperscript{2}"),
        ("í ệ", r"\'{\i} \d{\^{e}}"),
        ("e\N{COMBINING ACUTE ACCENT}", r"\'{e}"),
        ("µ β̂", r"$\mu$ $\hat{\beta}$"),
        ("％", r"\%"),
        ("東京 й", "東京 й"),
    ],
)
def test_spelling(text, latex):
    assert escape(text) == latex


def test_only_text_that_needs_definitions_gets_them():
    assert report("R² é CO₂").to_latex().startswith("\\noindent")
    assert "[U+6771]" in report("東").to_latex()


def test_names_compile_twice_in_one_document(tmp_path):
    compile_with_pdflatex(2 * report(*NAMES).to_latex(), tmp_path)


def test_every_character_that_is_spelt_or_that_latex_knows_compiles(tmp_path):
    low = [*range(0x500), *range(0x1D00, 0x2800), *range(0x3000, 0x3010)]
    codes = [*low, *range(0x3380, 0x33E0), *range(0, sys.maxunicode, 9973), 0xD800, 0xFEFF]
    characters = [chr(code) for code in codes]
    characters += ["a" + x for x in characters if unicodedata.combining(x)]
    lines = ["".join(characters[at : at + 40]) for at in range(0, len(characters), 40)]
    compile_with_pdflatex(report(*lines).to_latex(), tmp_path)
