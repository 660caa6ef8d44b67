"""The estimators and study designs of a headline model, and what a fit under each supports."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

EstimatorName = Literal["ols", "ridge", "2sls"]
StudyDesign = Literal["instruments", "imputation", "staggered_treatment", "sampling_weights", "frequency_weights"]


class Capability(StrEnum):
    """A property of a fitted model that a check or a section of the report may require."""

    INFERENCE = "inference"  # standard errors, tests and intervals
    LEAST_SQUARES = "least_squares"  # It minimizes its rows' squared errors, so R², ridge and cross-validation apply.
    REFITS = "refits"  # Least squares with other terms answers the same question, so those can be tested and searched.
    LEVERAGE = "leverage"  # Each row is one error of known relative variance, and so can be studentized or removed.


ESTIMATOR_CAPABILITIES: frozendict[EstimatorName, frozenset[Capability]] = frozendict(
    {"ols": frozenset(Capability), "ridge": frozenset(), "2sls": frozenset({Capability.INFERENCE})}
)
DESIGN_CAPABILITIES: frozendict[StudyDesign, frozenset[Capability]] = frozendict(
    {
        "instruments": frozenset({Capability.INFERENCE}),
        "imputation": frozenset({Capability.INFERENCE}),
        "staggered_treatment": frozenset({Capability.INFERENCE, Capability.LEAST_SQUARES}),
        "sampling_weights": frozenset(Capability) - {Capability.LEVERAGE},
        "frequency_weights": frozenset(Capability) - {Capability.LEVERAGE},
    }
)


def get_capabilities(estimator: EstimatorName, study_designs: Iterable[StudyDesign]) -> frozenset[Capability]:
    """Return what a fit by `estimator` supports under all of `study_designs`."""
    return ESTIMATOR_CAPABILITIES[estimator].intersection(*(DESIGN_CAPABILITIES[name] for name in study_designs))


def find_limiting_design(study_designs: Iterable[StudyDesign], required: Iterable[Capability]) -> StudyDesign | None:
    """Return the first of `study_designs` that lacks any of the `required` capabilities, or None."""
    required = frozenset(required)
    return next((name for name in study_designs if not required <= DESIGN_CAPABILITIES[name]), None)
