"""Numbers and tables against what R prints, which printed_by_r.R stores."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from formulae import report

CASES = json.loads(Path(__file__).with_name("printed_by_r.json").read_text())


def floats(spelt):
    return np.array([float.fromhex(text) if "x" in text else float(text) for text in spelt])


def named_columns(case):
    return {heading: floats(spelt) for heading, spelt in case["columns"].items()}


def letters(column):
    return list("abcde"[: len(column)])


def lines(table):
    return str(report.Report([table], pd.DataFrame)).splitlines()


@pytest.mark.parametrize("case", CASES["vectors"])
def test_vectors(case):
    assert report.format_numbers(floats(case["values"]), case["digits"]) == case["text"]


@pytest.mark.parametrize("case", CASES["p_values"])
def test_p_values(case):
    p_values = floats(case["values"])
    assert report.format_p_values(p_values, case["digits"]) == case["text"]
    for p in p_values:
        assert [report.format_p_value(p, case["digits"])] == report.format_p_values(
            [p], case["digits"]
        )


@pytest.mark.parametrize("case", CASES["coefficients"])
def test_coefficients(case):
    columns = [floats(spelt) for spelt in case["columns"]]
    assert lines(report.coefficient_table(letters(columns[0]), *columns, title="")) == case["text"]


@pytest.mark.parametrize("case", CASES["anova"])
def test_anova(case):
    columns = named_columns(case)
    assert lines(report.anova_table(letters(columns["Df"]), columns)) == case["text"]


@pytest.mark.parametrize("case", CASES["quantiles"])
def test_quantiles(case):
    assert lines(report.quantile_table(floats(case["values"]))) == case["text"]


@pytest.mark.parametrize("case", CASES["frames"])
def test_frames(case):
    frame = pd.DataFrame(named_columns(case), index=list("abc"))
    assert lines(report.frame_table(frame)) == case["text"]
