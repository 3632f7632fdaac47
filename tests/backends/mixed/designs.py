"""Random small designs, many of them near a boundary. Run this to write them out for designs.R."""

import sys

import numpy as np
import pandas as pd

COUNT = 300
RANDOM = (
    "(1 | g)",
    "(x | g)",
    "(x || g)",
    "(x + z | g)",
    "(1 | g) + (1 | h)",
    "(1 | g / h)",
    "(x | g) + (1 | h)",
    "(f | g)",
    "(x | g) + (z | h)",
    "(0 + x | g) + (1 | h)",
)


def design(seed):
    """A formula, its data with weights `w`, and whether to use REML."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(4, 14)
    n = groups * rng.integers(6, 12)
    g = rng.permutation(np.r_[np.arange(groups), rng.integers(groups, size=n - groups)])
    h = rng.integers(rng.integers(3, 6), size=n)
    x, z, noise = rng.normal(size=(3, n))
    sd = rng.choice([0, 0, 0.1, 0.5, 1, 5], 5)
    a, b, c = rng.normal(size=(3, groups))
    b = rng.choice([a, b, b - 3 * a])
    w = rng.uniform(0.3, 3, n) if seed % 7 == 0 else np.ones(n)
    y = x + sd[0] * a[g] + sd[1] * b[g] * x + sd[2] * c[g] * z + noise / np.sqrt(w)
    y += sd[3] * rng.normal(size=6)[h] + sd[4] / 3 * rng.normal(size=(groups, 6))[g, h]
    f = rng.choice(["p", "q", "r"], n)
    data = pd.DataFrame({"y": y, "x": x + seed % 4, "z": z, "f": f, "g": g, "h": h, "w": w})
    return f"y ~ x + z + {RANDOM[seed % len(RANDOM)]}", data, seed % 3 > 0


if __name__ == "__main__":
    cases = enumerate(map(design, range(COUNT)))
    frames = (data.assign(seed=k, formula=text, reml=reml) for k, (text, data, reml) in cases)
    pd.concat(frames).to_csv(sys.stdout, index=False)
