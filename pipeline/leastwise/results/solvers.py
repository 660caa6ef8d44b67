"""The solver comparison."""

import math
from dataclasses import dataclass, field
from typing import Literal

from leastwise.results.number import Number

MIN_DIGITS = 8  # of a recommended solver: half of double precision

RiskKind = Literal["empirical", "structural"]
SolverStatus = Literal["converged", "stopped", "diverged", "failed"]
StopReason = Literal[
    "direct",  # solved in one step
    "tolerance",  # the gradient fell under the tolerance
    "no_progress",  # SGD's stopping rule was met near the answer
    "stalled",  # a stopping rule was met far from the answer
    "iteration_cap",
    "ill_conditioned",  # the cap was reached, and the condition number explains why
    "step_too_large",
    "singular",
    "lost_precision",
    "error",  # the library refused; see `detail`
]


@dataclass(frozen=True)
class SolverRun:
    """One solver's result on one objective."""

    name: str  # as in solvers/benchmark.py
    objective: RiskKind
    status: SolverStatus
    reason: StopReason
    detail: str | None
    iterations: int  # epochs for SGD
    learning_rate: Number
    seconds: Number  # undefined when SOURCE_DATE_EPOCH is set
    empirical_risk: Number  # on the solvers' rows, not on all rows
    structural_risk: Number
    test_mse: Number
    gradient_norm: Number  # of its objective, with the columns and the target standardised
    digits: Number  # correct digits, against the exact answer on the same rows
    std_errors_off: Number  # the largest gap from the exact answer, in standard errors
    coefficients: dict[str, Number]
    passes: Number = math.nan  # its arithmetic, in units of one gradient over all rows: 4nk operations
    predicted_digits: Number = math.nan  # what theory expects of that work at this condition number

    @property
    def is_accurate(self) -> bool:
        """Whether it has WANTED_DIGITS, and not by luck."""
        return self.status == "converged" and self.digits >= MIN_DIGITS and self.predicted_digits >= MIN_DIGITS


@dataclass(frozen=True)
class SolverBenchmark:
    """What all solvers were given, and which of them to use."""

    rows: int
    sampled: bool
    condition_number: Number  # of the matrix that gradient descent works on
    largest_stable_rate: Number
    condition_numbers: dict[RiskKind, Number] = field(default_factory=dict)  # of the standardised columns
    recommended: str | None = None


@dataclass(frozen=True)
class SolverComparison:
    """The benchmark's inputs, and every solver's result."""

    race: SolverBenchmark
    runs: tuple[SolverRun, ...]
