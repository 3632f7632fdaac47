"""From a frame to a design and back: wide, gappy and textual data, predictions, saved models."""

import pickle
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import patsy
import polars as pl
import statsmodels.formula.api as smf

import formulae as fm
from benchmarks.harness import Answer, Case, Peer, RPeer
from benchmarks.least_squares import fixest, lm, ours, simulate, statsmodels

ROWS = 1_000_000
SLOPES = "y ~ " + " + ".join(f"x{j}" for j in range(10))
MIXED = "y ~ x0 + x1 + g0"

numeric = partial(simulate, numeric=10)
mixed = partial(simulate, numeric=2, levels=[50])


def gappy(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Ten numeric columns, with a value missing in a tenth of the rows."""
    columns = numeric(rng, rows).items()
    return pd.DataFrame({name: x.mask(rng.random(rows) < 0.01) for name, x in columns})


def row_major(frame: pd.DataFrame) -> pd.DataFrame:
    """The same numbers, backed by one C-ordered matrix."""
    return pd.DataFrame(np.ascontiguousarray(frame), columns=frame.columns, copy=False)


def dated(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Two numeric columns and a date."""
    days = pd.to_timedelta(rng.integers(3000, size=rows), unit="D")
    return simulate(rng, rows, numeric=2).assign(day=pd.Timestamp("2015-01-01") + days)


def grouped(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Groups of twenty rows."""
    return simulate(rng, rows, numeric=2).assign(group=np.arange(rows) // 20)


def once(make: Callable[[pd.DataFrame], Any], run: Callable[[Any], Answer]) -> Any:
    """Our call on something made of the frame, which is made in the warm-up and so not timed."""
    made: dict[int, Any] = {}

    def call(frame: pd.DataFrame) -> Answer:
        if id(frame) not in made:
            made[id(frame)] = make(frame)
        return run(made[id(frame)])

    return call


def text(name: str, convert: Callable[[pd.DataFrame], Any]) -> Case:
    """A factor given as text. fixest is handed a ready factor, and absorbs it."""
    fit = once(convert, partial(ours, MIXED, numeric=2))
    return Case(name, mixed, ROWS, fit, [fixest("y ~ x0 + x1", ["g0"])], target=1)


def in_groups(library: Any, frame: pd.DataFrame) -> Answer:
    """A small fit in each group."""
    fits = (library.ols("y ~ x0 + x1", part).fit() for _, part in frame.groupby("group"))
    return {"slopes": [fit.params["x0"] for fit in fits]}


def prediction(name: str, rows: int, count: int) -> Case:
    """Predictions for the first rows from a fit that is already made."""

    def fitted(library: Any, frame: pd.DataFrame) -> tuple[Any, pd.DataFrame]:
        return library.ols(MIXED, frame.head(5000)).fit(), frame.head(count)

    def predict(made: tuple[Any, pd.DataFrame]) -> Answer:
        return {"fit": made[0].predict(made[1])}

    setup = f"fit <- lm({MIXED}, head(data, 5000)); new <- head(data, {count})"
    peers: list[Peer | RPeer] = [
        RPeer("R lm", "list(fit = predict(fit, new))", setup),
        Peer("statsmodels", predict, partial(fitted, smf), slow=count > 1),
    ]
    return Case(name, mixed, rows, once(partial(fitted, fm), predict), peers, target=1)


def saved_and_loaded(fit: Any) -> Answer:
    """Write a fit to a file and read it back."""
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder, "fit.json"))
        return {"coef": fm.load(Path(folder, "fit.json")).params}


def pickled(fit: Any) -> Answer:
    """The same for statsmodels, which needs the rows to read its formula again."""
    return {"coef": pickle.loads(pickle.dumps(fit)).params[["Intercept", *SLOPES[4:].split(" + ")]]}


def patsy_matrix(frame: pd.DataFrame) -> Answer:
    """The design of every column but y. patsy's parser cannot take so many terms."""
    terms = [patsy.Term([patsy.LookupFactor(name)]) for name in frame.columns[1:]]
    matrix = patsy.dmatrix(patsy.ModelDesc([], [patsy.INTERCEPT, *terms]), frame)
    return {"row": matrix[0]}


CASES = [
    Case(
        "wide_design",
        partial(simulate, numeric=5000),
        200,
        lambda frame: {"row": fm.design_matrix("y ~ .", frame).frame.iloc[0]},
        [
            RPeer("R model.matrix", "list(row = model.matrix(y ~ ., data)[1, ])"),
            Peer("patsy", patsy_matrix, slow=True),
        ],
        target=1,
    ),
    Case(
        "unused_columns",
        partial(simulate, numeric=1010),
        1000,
        partial(ours, SLOPES),
        [lm(SLOPES), statsmodels(SLOPES)],
        target=1,
    ),
    text("text_str", lambda frame: frame.astype({"g0": str})),
    text("text_object", lambda frame: frame.astype({"g0": object})),
    text("text_polars", lambda frame: pl.from_pandas(frame.astype({"g0": str}))),
    Case("missing", gappy, ROWS, partial(ours, SLOPES), [fixest(SLOPES, [])], target=1),
    Case(
        "row_major",
        numeric,
        ROWS,
        once(row_major, partial(ours, SLOPES)),
        [fixest(SLOPES, [])],
        target=1,
    ),
    Case(
        "dates",
        dated,
        ROWS,
        partial(ours, "y ~ x0 + x1 + day"),
        [
            RPeer(
                "fixest",
                "list(coef = coef(feols(y ~ x0 + x1 + day, data, nthreads = cores)))",
                "library(fixest); data$day <- as.numeric(as.Date(data$day))",
            )
        ],
        target=1,
    ),
    Case(
        "poly",
        numeric,
        ROWS,
        partial(ours, "y ~ poly(x0, 5) + x1"),
        [fixest("y ~ poly(x0, 5) + x1", []), lm("y ~ poly(x0, 5) + x1")],
        target=1,
    ),
    prediction("predict_one", 5000, 1),
    prediction("predict_million", ROWS, ROWS),
    Case(
        "groupby",
        grouped,
        100_000,
        partial(in_groups, fm),
        [
            RPeer(
                "R lm",
                """list(slopes = sapply(split(data, data$group),
                                        function(part) coef(lm(y ~ x0 + x1, part))[["x0"]]))""",
            ),
            Peer("statsmodels", partial(in_groups, smf), slow=True),
        ],
        target=1,
    ),
    Case(
        "save_and_load",
        numeric,
        1000,
        once(lambda frame: fm.ols(SLOPES, frame).fit(), saved_and_loaded),
        [
            RPeer(
                "R saveRDS",
                "saveRDS(fit, path); list(coef = coef(readRDS(path)))",
                f"fit <- lm({SLOPES}, data); path <- tempfile()",
            ),
            Peer("statsmodels pickle", pickled, lambda frame: smf.ols(SLOPES, frame).fit()),
        ],
        target=1,
    ),
]
