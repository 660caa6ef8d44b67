"""Fitted values that the target cannot take, such as probabilities above 1 or negative counts."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from leastwise.diagnostics.context import DiagnosticContext
from leastwise.diagnostics.definition import NEEDS_INFERENCE, Diagnostic, Evidence
from leastwise.results.diagnostics import Check

NOTE_FRACTION = 0.02

Finding = StrEnum("Finding", "INSIDE FEW OUTSIDE")


@dataclass(frozen=True)
class BoundsEvidence(Evidence):
    """The range of the fitted values."""

    lowest: float
    highest: float


def check_bounds(context: DiagnosticContext) -> Check | None:
    """Check a discrete target.

    The statistic and size are the fraction of the subsample's fitted values out of range.
    """
    target, rows, scaling = context.target, context.subsample, context.model_matrix.scaling
    if target.kind == "continuous":
        return None
    low, high = (target.values[0], target.values[-1]) if target.values else (0, math.inf)
    fitted, tolerance = rows.batch.unscale_response(rows.fitted, scaling), 1e-9 * scaling.unit
    fraction = float(np.mean((fitted < low - tolerance) | (fitted > high + tolerance)))
    finding = Finding.OUTSIDE if fraction >= NOTE_FRACTION else Finding.FEW if fraction else Finding.INSIDE
    facts = BoundsEvidence(float(fitted.min()), float(fitted.max())).to_facts()
    return Check("note" if finding == Finding.OUTSIDE else "ok", finding, fraction, size=fraction, facts=facts)


CHECK = Diagnostic(check_bounds, Finding, BoundsEvidence, NEEDS_INFERENCE)
