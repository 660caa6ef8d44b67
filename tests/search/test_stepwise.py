"""The search's algebra, against refits by plain least squares."""

import numpy as np
import pytest

from leastwise.design.bases import evaluate_basis
from leastwise.results.model import Variable
from leastwise.search import stepwise
from leastwise.search.candidates import Candidates, FunctionalForm, Regressor, build_natural_spline
from leastwise.search.moves import compute_rss_reductions, list_moves
from leastwise.search.scoring import Folds, Validator

ROWS = 120
EVERY_POWER = ("identity", "sqrt", "log")
# A spline, a logarithm, a category, and an interaction that reshaping has to carry along.
TERMS = (
    (FunctionalForm(0, df=3),),
    (FunctionalForm(1, "log"),),
    (FunctionalForm(2),),
    (FunctionalForm(0), FunctionalForm(1, "log")),
)


def make_validator(kind):
    rng = np.random.default_rng(1)
    x, codes = rng.lognormal(0, 0.5, (2, ROWS)), np.arange(ROWS) % 3
    regressors = [Regressor(column[None], EVERY_POWER) for column in x]
    regressors.append(Regressor(1.0 * (codes == [[1], [2]]), is_category=True))
    candidates = Candidates(regressors, np.sqrt(rng.uniform(0.5, 2, ROWS)))
    y = np.exp(np.sin(x[0]) + 0.3 * x[1] * codes + rng.normal(0, 0.2, ROWS))
    return Validator(candidates, y, Folds(kind, np.arange(ROWS) // 20), tuple((FunctionalForm(i),) for i in range(3)))


def build_weighted_problem(validator, terms):
    roots = validator.candidates.root_weights
    return np.vstack([roots, *map(validator.candidates.get_columns, terms)]).T, validator.target * roots


def test_screened_rss_reduction_matches_refit():
    validator = make_validator("random")
    model = validator.fit("identity", TERMS)
    moves = list(list_moves(validator.candidates, model))
    refits = [
        model.rss - np.linalg.lstsq(*build_weighted_problem(validator, move.apply_to(TERMS)))[1][0] for move in moves
    ]
    assert {np.sign(move.added_columns) for move in moves} == {-1, 0, 1}
    assert list(compute_rss_reductions(validator.candidates, model, moves)) == pytest.approx(
        refits, abs=1e-6 * model.rss
    )


@pytest.mark.parametrize("kind", ["random", "cluster", "time"])
def test_cross_validation_matches_refitting_without_each_fold(kind):
    validator = make_validator(kind)
    (x, y), folds = build_weighted_problem(validator, TERMS), np.arange(ROWS) // (1 if kind == "random" else 20)
    squares = []
    for fold in range(3, 6) if kind == "time" else np.unique(folds):
        fitted = folds < fold if kind == "time" else folds != fold
        squares += list((y - x @ np.linalg.lstsq(x[fitted], y[fitted])[0])[folds == fold] ** 2)
    assert validator.fit("identity", TERMS).squares == pytest.approx(squares, rel=1e-4, abs=1e-7)


def test_spline_basis_spans_formula_basis():
    x, knots = np.linspace(-1, 12, 50), np.array([0.0, 1, 2.5, 6, 10])
    expected = evaluate_basis(Variable("s", "basis", ("x",), "ns(_0, df=4)", state={"basis": tuple(knots)}), x)
    basis = np.vstack([np.ones(50), build_natural_spline(x, knots)]).T
    assert basis.shape == (50, 5)
    assert basis @ np.linalg.lstsq(basis, expected)[0] == pytest.approx(expected, abs=1e-9)


def test_greedy_search_stops_at_work_budget():
    validator = make_validator("random")
    short, long = (stepwise.GreedySearch(validator, "identity", work) for work in (4e7, 1e10))
    short.run()
    long.run()
    assert 0 < short.model_count < long.model_count
    assert short.spent < 6e7 < long.spent
