"""Checks on the number of rows: those used for each coefficient, and those left out."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from leastwise.design.matrix import get_term_spans
from leastwise.diagnostics.context import MIN_DF, DiagnosticContext
from leastwise.diagnostics.definition import NEEDS_INFERENCE, Diagnostic, Evidence
from leastwise.diagnostics.policy import FindingPolicy
from leastwise.diagnostics.remedies import propose_drop
from leastwise.diagnostics.sensitivity import find_nested_dummies
from leastwise.results.data import NOTABLE_LOST_FRACTION
from leastwise.results.diagnostics import Check, CheckStatus, Remedy

IMPUTATION_COUNT = 20
ROWS_PER_TERM = (10, 2.5)
AMPLE_DF = 40  # residual degrees of freedom, at which robust intervals are valid for any number of coefficients

SizeFinding = StrEnum("SizeFinding", "ENOUGH FEW_ROWS")
MissingFinding = StrEnum("MissingFinding", "NONE FEW MANY DIFFER")


@dataclass(frozen=True)
class SizeEvidence(Evidence):
    """1 if fixed effects or nested dummies were subtracted from the rows."""

    fixed_effects: float


@dataclass(frozen=True)
class MissingEvidence(Evidence):
    """The `count` of observations left out."""

    count: float


def _count_nested_coefficients(context: DiagnosticContext) -> int:
    """Return the count of estimated coefficients that are dummies nested in the clusters."""
    nested, design = set(find_nested_dummies(context)), context.design
    spans = (span for term, span in get_term_spans(design).items() if nested >= set(design.get_term_columns(term)))
    return len({*span for span in spans} & {*context.solution.kept_columns.tolist()})


def check_sample_size(context: DiagnosticContext) -> Check:
    """Check the sample size.

    The statistic and size are the rows per coefficient, net of fixed effects and nested dummies.
    """
    ratio = 1 + context.model.df / max(1, context.solution.rank - (nested := _count_nested_coefficients(context)))
    is_problem = ratio < ROWS_PER_TERM[1] or context.model.df < MIN_DF
    status: CheckStatus = "problem" if is_problem else "ok" if ratio >= ROWS_PER_TERM[0] else "note"
    facts = SizeEvidence(float(bool(nested or context.model_matrix.fixed_effects))).to_facts()
    return Check(status, SizeFinding.ENOUGH if status == "ok" else SizeFinding.FEW_ROWS, ratio, size=ratio, facts=facts)


def _get_policy(context: DiagnosticContext, check: Check) -> FindingPolicy:
    """Ignore a note on the sample size for interpretation where the degrees of freedom are ample."""
    is_ample = check.status != "problem" and context.model.df >= AMPLE_DF
    return FindingPolicy(interpret="none") if is_ample else FindingPolicy()


def check_missing_rows(context: DiagnosticContext) -> Check:
    """Check the attrition.

    The size is the fraction of observations left out, and the subjects are the columns that cause it.
    """
    lost, count, columns = context.data.lost, context.data.rows_lost, context.table.columns
    fraction, facts = context.data.lost_fraction, MissingEvidence(float(count)).to_facts()
    differs = bool(context.data.left_out_differs) and fraction >= 0.01
    if fraction < NOTABLE_LOST_FRACTION and not differs:
        return Check("ok", MissingFinding.FEW if count else MissingFinding.NONE, fraction, size=fraction, facts=facts)
    causes = {group.subject for group in lost if group.reason in ("missing", "infinite") and group.subject}
    # The ledger counts a row under its first missing column, so the columns' own counts rank them.
    ranked = sorted({*causes, *context.design.predictors}, key=lambda name: (-columns[name].missing, name))
    subjects = tuple(name for name in ranked if name in causes or columns[name].missing)[:3]
    finding = MissingFinding.DIFFER if differs else MissingFinding.MANY
    return Check("note", finding, fraction, size=fraction, subjects=subjects, facts=facts)


def propose_remedies(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose imputing, if the rows left out are many and differ. Then propose dropping the predictor with the most
    missing values, and all with at least half as many.
    """
    if check.finding == MissingFinding.DIFFER and check.size >= NOTABLE_LOST_FRACTION and not context.settings.impute:
        yield Remedy("impute", {"impute": str(IMPUTATION_COUNT)})
    columns, predictors = context.table.columns, context.design.predictors
    missing = {name: columns[name].missing for name in check.subjects if name in predictors}
    costly = [name for name, count in missing.items() if count >= max(missing.values()) / 2]
    for count in sorted({1, len(costly)}):
        yield from propose_drop(context, costly[:count])


SAMPLE_SIZE = Diagnostic(check_sample_size, SizeFinding, SizeEvidence, NEEDS_INFERENCE, override_policy=_get_policy)
MISSING_ROWS = Diagnostic(check_missing_rows, MissingFinding, MissingEvidence, NEEDS_INFERENCE, propose_remedies)
