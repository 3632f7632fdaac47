"""Count correct digits on NIST's Statistical Reference Datasets, beside R, statsmodels and scipy.

The folder holds NIST's .dat files in linear/ and nonlinear/. Every library has its defaults.
"""

import argparse
import re
import shutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numexpr
import numpy as np
import pandas as pd
import scipy.optimize
import statsmodels.formula.api as smf
from numpy.typing import ArrayLike

import formulae as fm
from benchmarks.harness import rscript, table

SOLVED_DIGITS = 4


@dataclass(frozen=True)
class Problem:
    """A model, its data and the certified answer. A linear problem has no starts."""

    name: str
    formula: str
    data: pd.DataFrame
    coef: np.ndarray
    se: np.ndarray
    starts: list[dict[str, float]]


def read(path: Path) -> Problem:
    """Read one of NIST's files, where the last line that starts "Data:" names the columns."""
    head, _, body = path.read_text().rpartition("\nData:")
    names, *rows = (line.split() for line in body.splitlines() if line.strip())
    data = pd.DataFrame([list(map(float, row)) for row in rows], columns=names)
    # Lines such as "B0  estimate  sd", or "b1 =  start  start  estimate  sd".
    found = re.findall(r"^ +([Bb]\d+) +=?((?: +[-+.\dEe]+){2,4}) *$", head, flags=re.MULTILINE)
    parameters = [name for name, _ in found]
    *starts, coef, se = np.array([numbers.split() for _, numbers in found], float).T
    formula = _nonlinear_formula(head) if starts else _linear_formula(parameters, names[1:])
    named = [dict(zip(parameters, start.tolist(), strict=True)) for start in starts]
    return Problem(path.stem, formula, data, coef, se, named)


def _linear_formula(parameters: list[str], predictors: list[str]) -> str:
    if len(predictors) == 1:
        powers = [int(name[1:]) for name in parameters]
        predictors = [*predictors, *(f"I({predictors[0]}**{k})" for k in powers if k > 1)]
    return "y ~ " + " + ".join(predictors if "B0" in parameters else ["0", *predictors])


def _nonlinear_formula(head: str) -> str:
    model = head.partition("\nModel:")[2].replace("[", "(").replace("]", ")")
    response, mean = re.search(r"(log\(y\)|\by) += (.*?)\+ +e\s", model, flags=re.DOTALL).groups()
    return f"{response} ~ {' '.join(mean.split())}"


def digits(values: ArrayLike, certified: np.ndarray) -> float:
    """The worst log relative error (absolute where the truth is zero), between 0 and 15."""
    error = np.abs(np.asarray(values, float) - certified) / np.where(certified, abs(certified), 1)
    return float(np.log10(1 / np.nan_to_num(error, nan=1).clip(1e-15, 1).max()))


def _ols_formulae(problem: Problem) -> tuple[ArrayLike, ArrayLike]:
    fit = fm.ols(problem.formula, problem.data).fit()
    return fit.params, fit.bse


def _ols_statsmodels(problem: Problem) -> tuple[ArrayLike, ArrayLike]:
    fit = smf.ols(problem.formula, problem.data).fit()
    return fit.params, fit.bse


def _ols_r(problem: Problem) -> tuple[ArrayLike, ArrayLike]:
    code = f"fit <- lm({problem.formula}, data); list(coef = coef(fit), se = sqrt(diag(vcov(fit))))"
    result = rscript.evaluate(code, problem.data)
    return result["coef"], result["se"]


def _nls_formulae(problem: Problem, start: dict[str, float]) -> ArrayLike:
    return fm.nls(problem.formula, problem.data, start=start).fit().params[list(start)]


def _nls_scipy(problem: Problem, start: dict[str, float]) -> ArrayLike:
    response, mean = problem.formula.split(" ~ ")
    known = {"pi": np.pi} | {name: column.to_numpy() for name, column in problem.data.items()}

    def curve(_: None, *values: float) -> np.ndarray:
        return numexpr.evaluate(mean, known | dict(zip(start, values, strict=True)))

    observed = numexpr.evaluate(response, known)
    return scipy.optimize.curve_fit(curve, None, observed, list(start.values()))[0]


def _nls_r(problem: Problem, start: dict[str, float]) -> ArrayLike:
    values = ", ".join(f"{name} = {value!r}" for name, value in start.items())
    formula = problem.formula.replace("arctan", "atan")
    code = f"list(coef = coef(nls({formula}, data, start = list({values}))))"
    return rscript.evaluate(code, problem.data)["coef"]


LINEAR = {"formulae": _ols_formulae, "R lm": _ols_r, "statsmodels": _ols_statsmodels}
NONLINEAR = {"formulae": _nls_formulae, "R nls": _nls_r, "scipy curve_fit": _nls_scipy}


def print_linear(problems: list[Problem], solvers: dict[str, Callable]) -> None:
    """Print each library's digits on each problem."""
    print("Correct digits in the worst coefficient / the worst standard error:\n")
    print(table.header(["Problem", *solvers]))
    for problem in problems:
        answers = (solve(problem) for solve in solvers.values())
        cells = [f"{digits(b, problem.coef):.1f} / {digits(s, problem.se):.1f}" for b, s in answers]
        print(table.line([problem.name, *cells]), flush=True)


def print_nonlinear(problems: list[Problem], solvers: dict[str, Callable]) -> None:
    """Print how many problems each library solves from each of NIST's two starts."""
    print(f"Nonlinear problems with {SOLVED_DIGITS} correct digits in every parameter:\n")
    print(table.header(["Library", "From the far start", "From the near start", "Not solved"]))
    for name, solve in solvers.items():
        far, near = ([p.name for p in problems if not _solves(solve, p, k)] for k in (0, 1))
        counts = [f"{len(problems) - len(failed)} of {len(problems)}" for failed in (far, near)]
        print(table.line([name, *counts, ", ".join(sorted({*far, *near}))]), flush=True)


def _solves(solve: Callable, problem: Problem, start: int) -> bool:
    try:
        estimates = solve(problem, problem.starts[start])
    except (ArithmeticError, RuntimeError, ValueError):  # The ways that libraries give up.
        return False
    return digits(estimates, problem.coef) >= SOLVED_DIGITS


def main() -> None:
    """Print the tables for the folder named on the command line."""
    parts = {"linear": (print_linear, LINEAR), "nonlinear": (print_nonlinear, NONLINEAR)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=parts, help="run one kind of problem")
    parser.add_argument("--ours", action="store_true", help="skip the peers")
    options = parser.parse_args()
    if not (options.ours or shutil.which("Rscript")):
        parser.error("Rscript is not on PATH. Add it, or pass --ours.")
    warnings.simplefilter("ignore")
    for kind in [options.only] if options.only else parts:
        problems = [read(path) for path in sorted((options.folder / kind).glob("*.dat"))]
        if not problems:
            parser.error(f"{options.folder / kind} holds no .dat files.")
        show, solvers = parts[kind]
        show(problems, {"formulae": solvers["formulae"]} if options.ours else solvers)
        print()
    print(table.environment())


if __name__ == "__main__":
    main()
