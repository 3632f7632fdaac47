"""The parts of a formula, learned from rows and replayed, as a back end meets them."""

import pickle
from dataclasses import dataclass

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm
from formulae.design.frames.frame import Frame
from formulae.design.terms.variables import UNSEEN
from formulae.fits.saving.samples import sample_from_state, sample_to_state

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(60, 6)), columns=list("yxtdzw")).assign(
    a=RNG.integers(3, size=60), b=RNG.choice(["p", "q"], 60), g=RNG.choice(list("uvw"), 60)
)
WHOLE = "y ~ x + (t | g) + strata(b) | a^b | d ~ z"


@dataclass(frozen=True, eq=False, repr=False)
class Within(fm.Model):
    """Least squares within the groups of the formula's first part."""

    takes_parts = ("absorbed", "instruments", "random", "strata", "equation")

    def fit(self):
        seen = self.sample.observations
        codes = seen.values[self.sample.blueprint.formula.parts[0].groups_label]
        columns = pd.DataFrame(np.c_[seen.rows.response, seen.rows.design.dense()])
        centred = (columns - columns.groupby(codes).transform("mean")).to_numpy()
        return np.linalg.lstsq(centred[:, 1:], centred[:, 0])[0]


def within(formula, data=DATA, **options):
    return Within("within", fm.prepare(formula, data, takes_parts=Within.takes_parts, **options))


def levels_by_row(blueprint, observations, label):
    return [blueprint.part_variables[label].levels[code] for code in observations.values[label]]


def test_a_back_end_can_absorb_a_combination():
    close(within("y ~ x | a^b").fit(), [fm.ols("y ~ x + C(a) * b", DATA).fit().params["x"]])


def test_all_parts_share_one_mask_of_rows():
    data = DATA.copy()
    for row, name in enumerate("tgbadzw"):
        data[name] = data[name].mask(data.index == row)
    sample = within(WHOLE, data, equations={"zero": "~ w"}).sample
    assert sample.observations.index.tolist() == list(range(7, 60))
    assert sample.blueprint.layout.names == ("d", "x")
    assert list(sample.blueprint.variables) == ["x", "d"]
    found = levels_by_row(sample.blueprint, sample.observations, "(a:b)")
    assert found == list(zip(DATA.a[7:], DATA.b[7:], strict=True))


def test_the_columns_of_a_part():
    sample = within("y ~ b + (t | g) | d + d:b ~ g", equations={"zero": "~ scale(w)"}).sample
    layouts = {x.kind: sample.blueprint.part_layout(x) for x in sample.blueprint.formula.parts}
    assert {kind: layout.names[1:] for kind, layout in layouts.items()} == {
        "endogenous": ("d", "d:b[T.q]"),
        "instruments": ("g[T.v]", "g[T.w]"),
        "random": ("t",),
        "equation": ("scale(w)",),
    }
    new = sample.blueprint.replay(Frame.of(DATA[:5]))
    scaled = (DATA.w - DATA.w.mean()) / DATA.w.std()
    close(layouts["equation"].design(new.values, 5).dense()[:, 1], scaled[:5])


@pytest.mark.parametrize("convert", [np.asarray, pd.Categorical, lambda x: x.astype(str)])
def test_groups_are_int32_codes_of_any_number_of_levels(convert):
    ids = np.arange(50_000) // 2
    data = {"y": RNG.normal(size=50_000), "id": convert(ids)}
    codes = within("y ~ 1 | id", data).sample.observations.values["(id)"]
    assert codes.dtype == np.int32
    assert (pd.factorize(codes)[0] == ids).all()


@pytest.mark.parametrize(
    "copy",
    [
        lambda sample: sample,
        lambda sample: pickle.loads(pickle.dumps(sample)),
        lambda sample: sample_from_state(sample_to_state(sample), None),
        lambda sample: sample.with_formula(WHOLE.replace("x", "x + w")),
        lambda _: within(WHOLE, dd.from_pandas(DATA, 3)).sample,
    ],
)
def test_parts_replay_without_the_response_or_the_instruments(copy):
    sample = within(WHOLE).sample
    new = DATA[::-7].drop(columns=["y", "z"]).astype({"a": float, "b": "category"})
    replayed = copy(sample).blueprint.replay(Frame.of(new))
    for label in ("(a:b)", "(g)", "(b)", "t", "d"):
        close(replayed.values[label], sample.observations.values[label][::-7])
    assert replayed.values["(b)"].dtype == np.int32


def test_only_a_random_term_may_have_a_new_group():
    blueprint = within(WHOLE).sample.blueprint
    assert (blueprint.replay(Frame.of(DATA.assign(g="new"))).values["(g)"] == UNSEEN).all()
    new = Frame.of(DATA.assign(a=DATA.a.mask(DATA.index == 0, 9)))
    with pytest.raises(fm.DataError, match="has not seen"):
        blueprint.replay(new)
    assert blueprint.replay(new, unseen="nan").index.tolist() == list(range(1, 60))


@pytest.mark.parametrize("right", ["x | a", "x | d ~ z", "x + (1 | g)", "x + strata(g)"])
@pytest.mark.parametrize("name", ["ols", "logit", "lasso", "gam", "tree", "loess", "design_matrix"])
def test_a_part_is_refused_before_any_row_is_read(name, right):
    unreadable = DATA.map(lambda value: [value])
    if right == "x | a":
        name = {"ols": "bayes_ols", "logit": "mnlogit"}.get(name, name)
    with pytest.raises(fm.FormulaError, match=r"(?s)his model.*\^"):
        getattr(fm, name)(f"y ~ {right}", unreadable)


@pytest.mark.parametrize("right", ["k * x | g", "k * x | d ~ z", "k * x + (1 | g)", "x * (k | g)"])
def test_a_curve_takes_no_parts(right):
    with pytest.raises(fm.FormulaError, match="A curve takes no"):
        fm.nls(f"y ~ {right}", DATA, start={"k": 1})


def test_a_function_of_the_user_may_be_named_strata():
    def strata(x):
        return x > 0

    fit = fm.ols("y ~ strata(x) * t", DATA).fit().update(". ~ . + w")
    close(fit.fittedvalues, fm.ols("y ~ I(x > 0) * t + w", DATA).fit().fittedvalues)
