"""The stepwise search: a pure function of the training rows, within a fixed budget of work."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.search.candidates import Candidates, FunctionalForm, Power, Product, Regressor
from leastwise.search.moves import StepwiseMove, compute_rss_reductions, list_moves
from leastwise.search.scoring import CandidateFit, Folds, Validator

WORK = 3e9  # multiplications, about half a second's worth
CALL_WORK = 3e5  # what the interpreter spends on one move, in the same unit
MAX_STEPS = 16
RESCREENED = 20  # moves that a step screens again, of those that an earlier step screened
REFITTED = 3
MIN_STEP_GAIN = 0.005  # of the cross-validated error
MIN_ROWS_PER_COLUMN = 2.5
EXACT = 1e-18  # a mean squared error that is only rounding, for a target of at most 1
MIN_EVIDENCE = 4
START_COST = 2
TRANSFORM_COST = 1


@dataclass(frozen=True)
class Winner:
    """The selected response transformation and terms."""

    power: Power  # of the target
    terms: tuple[Product, ...]


@dataclass(frozen=True)
class SearchResult:
    """The selected model, or None if no model is clearly better than the requested one."""

    winner: Winner | None
    model_count: int  # that were screened
    evidence: float = 0  # n log of the ratio of the cross-validated errors, the requested model's over the winner's


def search_models(
    regressors: Sequence[Regressor], target: Floats, powers: Sequence[Power], root_weights: Floats, folds: Folds
) -> SearchResult:
    """Run a greedy search for each of `powers` of `target`, and return the best model if it is clearly better."""
    terms = tuple((FunctionalForm(i),) for i in range(len(regressors)))
    candidates = Candidates(regressors, root_weights)
    validator = Validator(candidates, target / np.abs(target).max(), folds, terms)
    requested, row_count = validator.fit("identity", terms), int(validator.scored.sum())
    if not requested.error > EXACT * row_count:
        return SearchResult(None, 0)
    runs: list[GreedySearch] = []
    for power in powers:
        work = (WORK - sum(run.spent for run in runs)) / (len(powers) - len(runs))
        runs.append(GreedySearch(validator, power, work))
        runs[-1].run()
    gains = {run: row_count * float(np.log(requested.error / run.model.error)) for run in runs}
    # A scale that the likelihood prefers, but that predicts no better, must not displace a real gain on another.
    contenders = [run for run in runs if gains[run] > MIN_EVIDENCE or run.power == "identity"]
    best = min(contenders, key=lambda run: row_count * run.compute_loss() + run.cost)
    model, evidence, model_count = best.model, gains[best], sum(run.model_count for run in runs)
    better = evidence > MIN_EVIDENCE and _has_consistent_gain(validator, requested, model)
    return SearchResult(Winner(model.power, model.terms) if better else None, model_count, evidence)


def _has_consistent_gain(validator: Validator, requested: CandidateFit, model: CandidateFit) -> bool:
    """Return whether the gain of `model` is consistent across folds. Independent rows always pass."""
    if validator.folds.kind == "random":
        return True
    folds = np.unique(validator.folds.numbers[validator.scored], return_inverse=True)[1]
    gains = np.log(np.bincount(folds, requested.squares) / np.bincount(folds, model.squares))
    return len(gains) > 1 and bool(gains.mean() > 2 * gains.std(ddof=1) / math.sqrt(len(gains)))


class GreedySearch:
    """Greedy steps on one scale of the target. Moves are screened by deviance, and taken by cross-validated error."""

    def __init__(self, validator: Validator, power: Power, work: float) -> None:
        self.validator, self.candidates, self.power, self.work = validator, validator.candidates, power, work
        self.rows, self.spent, self.model_count = len(validator.target), 0.0, 0
        self._reductions: dict[StepwiseMove, float] = {}  # in RSS, when each move was last screened
        self._fitted: set[tuple[Product, ...]] = set()
        start_terms = dict.fromkeys(self._list_starts())
        starts = [(self._fit(terms), START_COST * bool(i)) for i, terms in enumerate(start_terms)]
        self.model, cost = min(starts, key=lambda start: self.rows * np.log(start[0].transformed_error) + start[1])
        self.cost: float = cost + TRANSFORM_COST * (power != "identity")

    def _list_starts(self) -> Iterator[tuple[Product, ...]]:
        """Yield starting terms that single moves seldom reach: untransformed, symmetrized, and like the target."""
        regressors = list(enumerate(self.candidates.regressors))
        yield tuple((FunctionalForm(i),) for i, _ in regressors)
        yield tuple((FunctionalForm(i, regressor.symmetric_power),) for i, regressor in regressors)
        yield tuple((FunctionalForm(i, regressor.get_start_power(self.power)),) for i, regressor in regressors)

    def run(self) -> None:
        """Take steps until no move improves the model, or the step limit or work budget is reached."""
        for _ in range(MAX_STEPS):
            if self.spent > self.work or self.model.error < EXACT * self.rows:
                return
            spare_columns = max(0, self.rows / MIN_ROWS_PER_COLUMN - len(self.model.basis))
            moves = [move for move in list_moves(self.candidates, self.model) if move.added_columns <= spare_columns]
            self.spent += 2 * self.rows * len(self.model.basis) ** 2
            # Low-ranked moves are rescreened only when no other move improves the model.
            known = sorted((move for move in moves if move in self._reductions), key=self._get_deviance)
            unscreened = [move for move in moves if move not in self._reductions]
            if not (self._try_step(unscreened + known[:RESCREENED]) or self._try_step(known[RESCREENED:])):
                return

    def compute_loss(self) -> float:
        """The mean of two logarithms of cross-validated error: in the target's units, and by Box and Cox's likelihood.

        The first is what counts, and the second tells the scales apart with far less noise.
        """
        target = self.validator.target
        slope = 0.0  # the mean logarithm of dy / d(transformed y)
        if self.power != "identity":
            logs = float(np.log(np.maximum(target, target[target > 0].min() / 2)).mean())
            slope = logs if self.power == "log" else logs / 2 + math.log(2)
        return float(np.log(self.model.error * self.model.transformed_error)) / 2 + slope

    def _try_step(self, moves: list[StepwiseMove]) -> bool:
        screened = []
        for move, reduction in zip(moves, compute_rss_reductions(self.candidates, self.model, moves), strict=False):
            width = sum(map(self.candidates.count_columns, move.added))
            self.spent += CALL_WORK + self.rows * (width + 2) * (len(self.model.basis) + width + 20)
            self.model_count += move not in self._reductions
            self._reductions[move] = reduction
            screened.append(move)
            if self.spent > self.work:
                break
        promising = [move for move in sorted(screened, key=self._get_deviance) if self._get_deviance(move) < 0]
        unfitted = [move for move in promising if move.apply_to(self.model.terms) not in self._fitted]
        steps = []
        for move in unfitted[:REFITTED]:
            model = self._fit(move.apply_to(self.model.terms))
            change = float(np.log(model.error / self.model.error))
            if change < (-move.cost / 2 / self.rows if move.cost < 0 else -MIN_STEP_GAIN):
                # Cross-validation has itself charged about 2 for each column.
                steps.append((self.rows * change + move.cost - 2 * move.added_columns, move, model))
        if steps:
            _, move, self.model = min(steps, key=lambda step: step[0])
            self.cost += move.cost
        return bool(steps)

    def _get_deviance(self, move: StepwiseMove) -> float:
        """Return the change in (n - k) log RSS, plus the move's cost."""
        fraction = self._reductions[move] / self.model.rss
        return (self.rows - len(self.model.basis)) * math.log(max(1 - fraction, 1e-12)) + move.cost

    def _fit(self, terms: tuple[Product, ...]) -> CandidateFit:
        model = self.validator.fit(self.power, terms)
        passes = 2 if self.validator.folds.kind == "random" else 5
        self.spent += passes * (5 * CALL_WORK + self.rows * len(model.basis) * (len(model.basis) + 20))
        self._fitted.add(terms)
        return model
