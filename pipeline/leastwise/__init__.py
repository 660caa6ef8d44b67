"""Leastwise turns a data file into a linear regression report."""

from leastwise.errors import InputError, LeastwiseError, MachineError
from leastwise.version import __version__
lazy from leastwise.api import Analysis, GroupedAnalysis, JobOutcome, MultiTargetAnalysis, analyze, predict, run

__all__ = [
    "Analysis",
    "GroupedAnalysis",
    "InputError",
    "JobOutcome",
    "LeastwiseError",
    "MachineError",
    "MultiTargetAnalysis",
    "__version__",
    "analyze",
    "predict",
    "run",
]
