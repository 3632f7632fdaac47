"""Scripts in the manner of statsmodels' tutorials give its answers, with the import changed."""

import json
import re
from contextlib import nullcontext

import numpy as np
import pytest
from fits.compat.tutorials_expected import HERE, SCRIPTS, answers, namespace

import formulae as fm

EXPECTED = json.loads((HERE / "tutorials_expected.json").read_text())


@pytest.mark.parametrize("title", SCRIPTS)
def test_a_script_gives_statsmodels_answers(title):
    names = namespace(fm, fm, fm.anova_lm)
    advice = SCRIPTS[title].partition("# stops: ")[2].strip()
    errors = AttributeError, TypeError, ValueError
    with pytest.raises(errors, match=re.escape(advice)) if advice else nullcontext():
        exec(SCRIPTS[title], names)  # noqa: S102
    for place, (ours, theirs) in enumerate(zip(answers(names), EXPECTED[title], strict=True)):
        assert ours["columns"] == theirs["columns"]
        # statsmodels stops its iterations sooner.
        rtol = 1e-4 if title == "glm" else 1e-6
        np.testing.assert_allclose(
            ours["values"], theirs["values"], rtol, 1e-12, err_msg=f"{place}"
        )


def test_get_margeff_refuses_a_second_equation(cars):
    with pytest.raises(TypeError, match="Use marginal_effects"):
        fm.hurdle("I(carb - 1) ~ hp", cars, zero="~ qsec").fit().get_margeff()
