"""The event-study plot, against differences of means."""

import numpy as np
import pandas as pd
import pytest
from support import close

import formulae as fm

TIMES = [1, 2, 4, 8, 10]
DATA = pd.DataFrame({"t": np.tile(TIMES, 12), "treat": np.repeat([0, 1], 30)})
DATA["y"] = DATA.treat * (DATA.t > 4) + np.random.default_rng(0).normal(size=60)
MEANS = DATA.pivot_table("y", "t", "treat")
GAPS = MEANS[1] - MEANS[0]


def marks(ax, marker):
    return next(line for line in ax.lines if line.get_marker() == marker).get_xydata()


@pytest.mark.parametrize("term", ["C(t, baseline=4) * treat", "C(treat) * C(t, baseline=4)"])
def test_periods_stand_at_their_times_and_the_reference_at_zero(term):
    fit = fm.ols(f"y ~ {term}", DATA).fit("HC1")
    ax = fit.plot_event_study(alpha=0.1)
    close(marks(ax, "o"), np.c_[TIMES, (GAPS - GAPS[4]).mask(GAPS.index == 4)])
    close(marks(ax, "D"), [[4, 0]])
    bars = [bar[:, 1] for bar in ax.collections[0].get_segments() if len(bar)]
    close(bars, fit.conf_int(0.1).tail(4))


def test_a_period_without_treated_rows_is_marked():
    fit = fm.ols("y ~ C(t, baseline=4) * treat", DATA.query("not (t == 8 and treat == 1)")).fit()
    close(marks(fit.plot_event_study(), "x"), [[8, 0]])


def test_the_term_is_asked_for_when_it_is_not_clear():
    with pytest.raises(ValueError, match="each period but one"):
        fm.ols("y ~ t", DATA).fit().plot_event_study()
    fit = fm.ols("y ~ C(t) + C(treat)", DATA).fit()
    with pytest.raises(ValueError, match=r"term=: 'C\(t\)'"):
        fit.plot_event_study()
    close(marks(fit.plot_event_study("C(t)"), "D"), [[1, 0]])


@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
@pytest.mark.parametrize(
    "term", ["C(since, baseline=-1)", "C(since, baseline=-1):treat", "C(text, baseline='-1')"]
)
def test_time_since_treatment_as_people_code_it(term):
    data = DATA.assign(unit=np.arange(60) // 5, since=(DATA.t - 5).where(DATA.treat == 1, -1000))
    fit = fm.ols(f"y ~ {term} | unit + t", data.assign(text=data.since.astype(str))).fit()
    found = marks(fit.plot_event_study(), "o")
    close(found[found[:, 0].argsort(), 0], np.array(TIMES) - 5)
