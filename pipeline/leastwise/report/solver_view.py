"""The solver benchmark, grouped by solver for the templates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.results.solvers import SolverBenchmark, SolverRun
from leastwise.settings import Settings


@dataclass(frozen=True)
class SolverRow:
    """One solver's runs: least squares, if it can be fitted, and then ridge."""

    name: str
    runs: tuple[SolverRun, ...]

    @property
    def digits(self) -> float:
        """The minimum of the runs' correct digits, or NaN if any is undefined."""
        return float(np.min([run.digits for run in self.runs]))

    @property
    def passes(self) -> float:
        """The total work of the runs, in passes over the rows."""
        return sum(run.passes for run in self.runs)

    @property
    def status(self) -> str:
        """The status of the first unconverged run, or "converged"."""
        return (self.unconverged_runs or self.runs)[0].status

    @property
    def unconverged_runs(self) -> list[SolverRun]:
        """The first unconverged run for each stop reason."""
        by_reason = {run.reason: run for run in reversed(self.runs) if run.status != "converged"}
        return [run for run in self.runs if by_reason.get(run.reason) is run]


@dataclass(frozen=True)
class SolverView:
    """All `runs` of the solver benchmark."""

    race: SolverBenchmark
    runs: tuple[SolverRun, ...]
    settings: Settings

    @cached_property
    def rows(self) -> dict[str, SolverRow]:
        """The runs, by solver name."""
        names = dict.fromkeys(run.name for run in self.runs)
        return {name: SolverRow(name, tuple(run for run in self.runs if run.name == name)) for name in names}

    @property
    def best(self) -> SolverRow | None:
        """The recommended solver, or None in results of a release that recommended none."""
        return self.rows.get(self.race.recommended or "")

    @property
    def is_accurate(self) -> bool:
        """Whether the recommended solver reaches the required digits on every objective."""
        return self.best is not None and all(run.is_accurate for run in self.best.runs)

    @property
    def unconverged(self) -> list[str]:
        """The names of the solvers with an unconverged run."""
        return [name for name, row in self.rows.items() if row.unconverged_runs]

    @property
    def coefficient_count(self) -> int:
        """The number of coefficients that the solvers' rows determine."""
        return len(self.runs[0].coefficients)

    @property
    def condition_numbers(self) -> list[float]:
        """The condition number of the standardized columns, for each objective."""
        return list(self.race.condition_numbers.values())

    @property
    def has_both_objectives(self) -> bool:
        """Whether least squares was solved as well as ridge."""
        return len(self.condition_numbers) > 1

    @property
    def is_descent_tuned(self) -> bool:
        """Whether the settings change the learning rate, start or columns of gradient descent."""
        return any((self.settings.gd_learning_rate, self.settings.gd_start, self.settings.gd_columns == "raw"))
