"""The result of one check of a fit."""

import math
from typing import NamedTuple


class Finding(NamedTuple):
    """What one check found. `status` is "ok", "slight", "handled", "problem" or "skipped"."""

    status: str
    statistic: float = math.nan
    p_value: float = math.nan
    finding: str = ""
    advice: str = ""
