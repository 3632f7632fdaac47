"""Write norms.json: statsmodels' robust regressions. It needs statsmodels."""

import json
from pathlib import Path

import formulae as fm

TUNING = {
    "HuberT": {"t": 1.0},
    "TukeyBiweight": {"c": 4.0},
    "Hampel": {"a": 1.0, "b": 2.0, "c": 6.0},
    "AndrewWave": {"a": 1.339},
    "RamsayE": {"a": 0.3},
    "TrimmedMean": {"c": 2.5},
}

if __name__ == "__main__":
    import statsmodels.api as sm

    answers = {}
    for name, tuning in TUNING.items():
        norm = getattr(sm.robust.norms, name)(**tuning)
        model = sm.RLM.from_formula("mpg ~ wt + hp", fm.datasets.load("mtcars"), M=norm)
        fit = model.fit(conv="coefs", tol=1e-12, maxiter=1000)
        answers[name] = {"tuning": tuning, "params": fit.params.tolist(), "bse": fit.bse.tolist()}
    Path(__file__).with_name("norms.json").write_text(json.dumps(answers) + "\n")
