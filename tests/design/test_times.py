"""Times as integers do not depend on the unit that they are stored in."""

import pandas as pd
import pytest
from support import close

import formulae as fm

TIMES = pd.Series(pd.to_datetime(["1970-01-02", "1970-01-04"]))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize(
    ("term", "per_day"),
    [
        ("t.astype(int)", 86400e9),
        ('t.astype(dtype="int64")', 86400e9),
        ('t.dt.tz_localize("UTC").astype(int)', 86400e9),
        ("span.astype(int)", 86400e9),
        ('t.dt.as_unit("s").astype(int)', 86400),
        ('t.astype("datetime64[ms]").astype(int)', 86400e3),
    ],
)
def test_times_as_integers(unit, term, per_day):
    data = {"t": TIMES.dt.as_unit(unit), "span": (TIMES - pd.Timestamp(0)).dt.as_unit(unit)}
    close(fm.design_matrix(f"~ 0 + {term}", data), [[per_day], [3 * per_day]])


def test_times_beyond_nanoseconds_need_a_unit():
    data = {"t": pd.Series(["9999-01-01", "1970-01-01"], dtype="datetime64[s]")}
    with pytest.raises(fm.FormulaError, match=r'write t.dt.as_unit\("s"\).astype\(int\)'):
        fm.design_matrix("~ t.astype(int)", data)
    close(fm.design_matrix('~ 0 + t.dt.as_unit("s").astype(int)', data), [[253370764800], [0]])
