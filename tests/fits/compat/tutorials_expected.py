"""Runs the scripts of tutorials.txt. As a program, it stores statsmodels' answers to them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import formulae as fm

HERE = Path(__file__).parent
SCRIPTS = dict(x.split("\n", 1) for x in (HERE / "tutorials.txt").read_text().split("# %% ")[1:])


def namespace(sm, smf, anova_lm):
    return {"sm": sm, "smf": smf, "anova_lm": anova_lm, "np": np, "pd": pd, "load": _load}


def _load(name):
    """A bundled data set with its factors as text, as they are when read from a file."""
    data = fm.datasets.load(name)
    return data.astype(dict.fromkeys(data.select_dtypes("category"), str))


def answers(names):
    """Each result's numbers and, if it is a frame, the names of its columns."""
    return [
        {"values": np.ravel(np.asarray(x, float)).tolist(), "columns": _columns(x)}
        for x in names["out"]
    ]


def _columns(result):
    names = list(getattr(result, "columns", []))
    return [] if names in ([0, 1], ["lower", "upper"]) else names


if __name__ == "__main__":
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    found = {}
    for title, script in SCRIPTS.items():
        names = namespace(sm, smf, sm.stats.anova_lm)
        exec(script, names)  # noqa: S102
        found[title] = answers(names)
    (HERE / "tutorials_expected.json").write_text(json.dumps(found) + "\n")
