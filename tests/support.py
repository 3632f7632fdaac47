"""What the tests share: stored answers from R, and a strict comparison."""

import json
from pathlib import Path

import numpy as np


def stored(test_file, name):
    """R's answers from `name`.json, which `name`.R beside the test file writes."""
    return json.loads(Path(test_file).with_name(f"{name}.json").read_text(encoding="utf-8"))


def close(found, expected, rtol=1e-8, atol=1e-12):
    """Equal in shape and value. None stands for R's NA, and must be NaN."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=atol)
