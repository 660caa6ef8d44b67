"""Everything that a run found: the content of `results.json`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, with_config

from leastwise.results.absorbed import Absorbed
from leastwise.results.changes import Changes, ColumnChange, FollowedExclusion
from leastwise.results.data import DataSummary
from leastwise.results.design_evidence import DesignEvidence
from leastwise.results.diagnostics import Check, Influence
from leastwise.results.drivers import Decomposition, ScenarioResult
from leastwise.results.effects import Contrast, TermTest
from leastwise.results.estimator import Capability, EstimatorName, StudyDesign, get_capabilities
from leastwise.results.forecast import Forecast
from leastwise.results.furthest import FurthestRow
from leastwise.results.gates import Gate
from leastwise.results.imputation import Imputation
from leastwise.results.instruments import InstrumentSummary
from leastwise.results.model import Model
from leastwise.results.model_comparison import ComparisonModel
from leastwise.results.monitoring import Monitoring
from leastwise.results.number import Number
from leastwise.results.ols import Ols
from leastwise.results.other_fits import LossComparison, LossName, PenaltyComparison
from leastwise.results.reading import Input
from leastwise.results.risk import Ridge, Risk
from leastwise.results.runs import ReportKey
from leastwise.results.solvers import SolverBenchmark, SolverRun
from leastwise.results.suggestion import Search, Suggestion
from leastwise.results.summary import Summary
from leastwise.results.survey import Survey
from leastwise.results.target import Target
from leastwise.results.treatment import TreatmentEffect

SCHEMA_VERSION = 3


@dataclass(frozen=True)
class Provenance:
    """When a run was made, from which inputs, and with which software."""

    created: str  # ISO 8601 in UTC, from SOURCE_DATE_EPOCH where that is set
    inputs: tuple[Input, ...]
    versions: dict[str, str]
    code_sha256: str | None = None  # of Leastwise's own source, which tells two builds of one version apart


@with_config(ConfigDict(serialize_by_alias=True))
@dataclass(frozen=True)
class Results:
    """The content of results.json. A field's default is true of the older formats that lack it."""

    schema_version: int
    provenance: Provenance
    settings: dict[str, Any]
    summary: Summary
    data: DataSummary
    estimator: EstimatorName
    ols: Ols
    risk: Risk
    ridge: Ridge
    race: SolverBenchmark
    solvers: tuple[SolverRun, ...]
    checks: dict[str, Check]
    influence: Influence
    vif: dict[str, Number]
    model: Model
    target: Target | None = None  # not in format 1
    absorbed: Absorbed | None = None
    study_designs: tuple[StudyDesign, ...] = ()
    survey: Survey | None = None
    instruments: InstrumentSummary | None = None
    treatment_effect: TreatmentEffect | None = None
    imputation: Imputation | None = None
    anova: dict[str, TermTest] = field(default_factory=dict)
    means: dict[str, dict[str, Contrast]] = field(default_factory=dict)  # adjusted, for each category in focus
    pairs: dict[str, dict[str, Contrast]] = field(default_factory=dict)  # with Šidák's p-values and intervals
    contrasts: dict[str, Contrast] = field(default_factory=dict)  # by expression, as typed
    importance: dict[str, Number] = field(default_factory=dict)  # shares of the response's variance, the largest first
    decomposition: Decomposition | None = None
    scenarios: dict[str, ScenarioResult] = field(default_factory=dict)  # by assignments, as typed
    models: dict[str, ComparisonModel] = field(default_factory=dict)  # by formula, as typed
    furthest: tuple[FurthestRow, ...] = ()  # from furthest above the model to furthest below
    forecast: Forecast | None = None  # for rows in time
    search: Search | None = None  # None where it was turned off, and in format 1
    suggestion: Suggestion | None = None
    penalties: dict[str, PenaltyComparison] = field(default_factory=dict)  # lasso and elastic_net
    loss_rivals: dict[LossName, LossComparison] = field(default_factory=dict)
    group: str | None = None  # the value of the `by` column that these rows have
    departures: tuple[ColumnChange, ...] = ()  # from the types and levels that the job pins
    design_effects: dict[str, Number] = field(default_factory=dict)  # filled only before format 3
    changes: Changes | None = None
    monitoring: Monitoring | None = None  # for a job with gates, or a run with a baseline
    gates: dict[str, Gate] = field(default_factory=dict)
    exclusions: tuple[FollowedExclusion, ...] = ()
    links: dict[str, str] = field(default_factory=dict)  # to the history, the overview and the run compared with

    @property
    def capabilities(self) -> frozenset[Capability]:
        """What the headline model supports, and so which checks and sections apply."""
        return get_capabilities(self.estimator, self.study_designs)

    @property
    def all_targets(self) -> tuple[str, ...]:
        """The target columns of the run, in the order given, if it has several."""
        return tuple(self.settings.get("all_targets", ()))

    @property
    def key(self) -> ReportKey:
        """The report's identity in its run."""
        return ReportKey(self.group, self.settings["target"] if self.all_targets else None)

    @property
    def design_evidence(self) -> DesignEvidence:
        """The records of the study's design."""
        return DesignEvidence(
            instruments=self.instruments, treatment_effect=self.treatment_effect, imputation=self.imputation
        )

    @property
    def has_calibrated_intervals(self) -> bool:
        """Whether predictions get calibrated intervals. Those of formats 1 and 2 are classical."""
        return self.model.calibration is not None and self.settings["intervals"] == "calibrated"

    @property
    def residual_sd(self) -> float:
        """The SD of a typical row's error. `ols.sigma` is for a weight of 1, which is typical only of frequencies."""
        return self.ols.sigma / (1 if self.model.weight_type == "frequency" else math.sqrt(self.model.mean_weight))

    def to_json(self) -> bytes:
        """Return the bytes of results.json, in which an undefined number is null."""
        return get_results_adapter().dump_json(self, indent=1) + b"\n"


def sort_by_target(reports: Iterable[Results]) -> list[Results]:
    """Return the `reports` of one run in the order of its targets. Groups keep their order."""
    return sorted(
        reports, key=lambda results: results.all_targets.index(results.key.target) if results.key.target else 0
    )


@cache
def get_results_adapter() -> TypeAdapter[Results]:
    """Return the validator and serializer of `Results`, which is built on first use."""
    return TypeAdapter(Results)
