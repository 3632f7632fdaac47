import numpy as np
import patsy
import pytest
from support import close, stored

import formulae as fm

R = stored(__file__, "transforms")


def columns(term, data):
    return np.asarray(fm.design_matrix(f"~ 0 + {term}", data))


@pytest.mark.filterwarnings("ignore::formulae.ExtrapolationWarning")
@pytest.mark.parametrize("term", R["bases"])
def test_bases_are_those_of_r_also_on_new_rows(cars, term):
    matrix = fm.design_matrix(f"~ 0 + {term}", cars)
    close(matrix.frame[:4], R["bases"][term]["head"])
    close(matrix.replay({"wt": [0.5, 2, 3.3, 5.424, 8]}), R["bases"][term]["new"])


def test_knots_on_a_boundary_move_inside_as_in_r(cars):
    close(columns("ns(pmax(wt, 3), df=5)", cars)[:6], R["tied"])


def test_cut_is_that_of_r(cars):
    frame = fm.design_matrix("~ 0 + cut(wt, 4)", cars).frame
    assert list(frame.columns) == [f"cut(wt, 4)[{level}]" for level in R["cut"]["levels"]]
    close(frame.to_numpy().argmax(axis=1), R["cut"]["codes"])


def test_a_value_outside_given_breaks_is_refused(cars):
    with pytest.raises(ValueError, match="outside the breaks"):
        columns("cut(wt, [2, 3, 4])", cars)
    assert columns("cut(wt, [-inf, 3, inf])", cars).sum(axis=0).tolist() == [12, 20]


@pytest.mark.parametrize("name", ["cr", "cc"])
def test_cubic_splines_span_patsys_without_the_constant(cars, name):
    ours = np.asarray(fm.design_matrix(f"~ {name}(wt, df=4)", cars))
    theirs = patsy.dmatrix(f"0 + {name}(wt, df=5)", cars)
    assert np.linalg.matrix_rank(ours) == 5
    assert np.linalg.matrix_rank(np.hstack((ours, theirs)), tol=1e-9) == 5


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("poly(cyl, 3)", "distinct values"),
        ("poly(wt, hp)", "not a column"),
        ("poly(wt, 2.5)", "whole number"),
        ("bs(wt, df=2)", "from 3"),
        ("bs(wt, knots=[9])", "strictly between"),
        ("ns(wt, dof=3)", "dof"),
        ("scale(wt * 0)", "constant"),
        ("poly(log(am), 2)", r"`log\(am\)` is infinite"),
        ("scale(3)", "value for each row"),
    ],
)
def test_impossible_transforms(cars, term, message):
    with pytest.raises(ValueError, match=message):
        columns(term, cars)
