"""Collinearity of the predictors, by Fox and Monette's generalized variance inflation factor (GVIF)."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from scipy import linalg

from leastwise.arrays import Floats
from leastwise.design.matrix import get_term_spans
from leastwise.diagnostics.constructed_columns import find_constructed_columns
from leastwise.diagnostics.context import DiagnosticContext, SkipReason, cache_in_context
from leastwise.diagnostics.definition import NEEDS_LEAST_SQUARES, Diagnostic, Evidence
from leastwise.diagnostics.remedies import propose_drop
from leastwise.diagnostics.sensitivity import estimate_contrasts, list_contrasts
from leastwise.estimators.hypothesis_tests import compute_f_test
from leastwise.estimators.qr import compute_r_factor
from leastwise.results.diagnostics import Check, CheckStatus, Impact, Remedy
from leastwise.results.model import Design

GVIF_LIMITS = (math.sqrt(5), math.sqrt(10))  # adjusted GVIF, for a note and for a problem
MAX_HALF_WIDTH = 0.1  # of a standardized interval, above which variance inflation matters

Finding = StrEnum("Finding", "SEPARATE INFLATED ALIASED UNESTIMATED")


@dataclass(frozen=True)
class CollinearityEvidence(Evidence):
    """The condition number of the centered, unit-length columns, and the count of `constructed` columns, if any."""

    condition_number: float
    constructed: int | None = None


@dataclass(frozen=True)
class TermFamily:
    """Terms that share a source column, such as x, I(x**2) and x:z, and so are collinear by construction."""

    sources: tuple[str, ...]
    columns: tuple[int, ...]  # without aliased columns
    adjusted_gvif: float  # GVIF^(1/(2 df)): the factor by which collinearity widens the intervals
    r_squared: float  # of the target on this family alone

    @property
    def name(self) -> str:
        return " × ".join(self.sources)


@dataclass(frozen=True)
class Collinearity:
    """The variance inflation of a design."""

    gvif: dict[str, float]  # by term
    families: tuple[TermFamily, ...]  # with at least one coefficient
    aliased_families: tuple[TermFamily, ...]
    joined_families: tuple[TermFamily, ...]  # `families`, with each constructed column in that of its sources
    constructed: dict[str, tuple[str, ...]]  # the sources of each column that was computed from others
    condition_number: float  # of the centered, unit-length columns


@cache_in_context
def measure_collinearity(context: DiagnosticContext) -> Collinearity:
    """Return the GVIF of each term and of each family of terms, and the condition number."""
    design, solution = context.design, context.solution
    r_factor, offset = context.fit.factors.full_sample.matrix, int(design.intercept)
    indices = {column: index for index, column in enumerate(solution.kept_columns[offset:].tolist())}
    # Without the intercept's row, R is the factor of the centered columns.
    triangle, inverse = solution.r_factor[offset:, offset:], solution.r_inverse[offset:, offset:]

    def compute_log_gvif(columns: list[int]) -> float:
        selected = [indices[column] for column in columns]
        return max(0.0, _compute_log_det(triangle[:, selected]) + _compute_log_det(inverse[selected].T))

    kept = {term: [c for c in span if c in indices] for term, span in get_term_spans(design).items()}

    def describe_family(sources: frozenset[str], columns: list[int]) -> TermFamily:
        estimated = [column for column in columns if column in indices]
        adjusted = math.exp(compute_log_gvif(estimated) / (2 * len(estimated))) if estimated else math.nan
        return TermFamily(tuple(sorted(sources)), tuple(estimated), adjusted, compute_r_squared(r_factor, columns))

    all_families = list(itertools.starmap(describe_family, _group_terms(design, {})))
    if not (families := tuple(family for family in all_families if family.columns)):
        return Collinearity({}, (), (), (), {}, math.nan)

    gvif = {term.name: float(np.exp(compute_log_gvif(columns))) for term, columns in kept.items() if columns}
    condition_number = float(np.linalg.cond(triangle / np.linalg.norm(triangle, axis=0)))
    joined, constructed = families, _find_constructed(context, families)
    if constructed:
        joined = tuple(f for f in itertools.starmap(describe_family, _group_terms(design, constructed)) if f.columns)
    aliased = tuple(family for family in all_families if not family.columns)
    return Collinearity(gvif, families, aliased, joined, constructed, condition_number)


def _group_terms(design: Design, constructed: Mapping[str, Sequence[str]]) -> list[tuple[frozenset[str], list[int]]]:
    """Return the sources and design columns of each family. A `constructed` column joins its own sources."""
    members: dict[frozenset[str], list[int]] = {}
    owner: dict[str, frozenset[str]] = {}
    for term, span in get_term_spans(design).items():
        sources = frozenset(design.get_term_columns(term))
        sources = sources.union(*(constructed.get(source, ()) for source in sources))
        joined = {owner[source] for source in sources if source in owner}
        sources = sources.union(*joined)
        members[sources] = sorted([*span, *(column for key in joined for column in members.pop(key))])
        owner |= dict.fromkeys(sources, sources)
    return [(sources, columns) for sources, columns in members.items() if columns]


def _find_constructed(context: DiagnosticContext, families: Sequence[TermFamily]) -> dict[str, tuple[str, ...]]:
    """Return the constructed columns among the most inflated of `families`. Without inflation, none is sought."""
    ranked, numbers = _rank_families(families), context.sampled_rows.numbers
    if ranked[0].adjusted_gvif < GVIF_LIMITS[0]:
        return {}
    return find_constructed_columns({name: numbers[name] for f in ranked for name in f.sources if name in numbers})


def _rank_families(families: Sequence[TermFamily]) -> list[TermFamily]:
    return sorted(families, key=lambda family: (-round(family.adjusted_gvif, 6), family.name))


def compute_r_squared(triangle: Floats, columns: Sequence[int]) -> float:
    """Return the R² of the target on these columns and an intercept."""
    x, y = triangle[1:, list(columns)], triangle[1:, -1]
    if len(columns) == 1:
        return float((x[:, 0] @ y) ** 2 / (x[:, 0] @ x[:, 0] * (y @ y))) if x[:, 0] @ x[:, 0] > 1e-20 else 0.0
    return float(1 - np.sum((y - x @ linalg.lstsq(x, y, 1e-12, lapack_driver="gelsy")[0]) ** 2) / (y @ y))


def _compute_log_det(columns: Floats) -> float:
    """Return the log determinant of the Gram matrix of `columns`."""
    diagonal = compute_r_factor(columns).diagonal() if columns.shape[1] > 1 else np.linalg.norm(columns, axis=0)
    return float(2 * np.log(np.abs(diagonal)).sum())


def check_collinearity(context: DiagnosticContext) -> Check:
    """Check for aliased and collinear terms. The statistic and size are the largest adjusted GVIF."""
    measures, design, model = measure_collinearity(context), context.design, context.model
    # A column that the fixed effects absorb is zero, and so is related to no other.
    relations = {i: row for i, row in model.aliases.items() if not design.absorbed or np.count_nonzero(row[1:]) > 1}
    aliased = (*(model.names[index] for index in relations), *(term.name for term in design.terms if not term.names))
    if model.aliases and (unestimated := _find_inestimable(context)):
        return Check("problem", Finding.UNESTIMATED, subjects=unestimated)
    if not measures.families and not aliased:
        return Check("not_checked", SkipReason.NOTHING_TO_TEST)
    size = max((family.adjusted_gvif for family in measures.joined_families), default=math.nan)
    facts = CollinearityEvidence(measures.condition_number, len(measures.constructed) or None).to_facts()
    check = Check("ok", Finding.SEPARATE, size, size=size, facts=facts)
    related = {index for relation in relations.values() for index in np.flatnonzero(relation).tolist()}
    involved = [term for term, span in get_term_spans(design).items() if not span or related.intersection(span)]
    inflated = _find_inflated(context)
    affects_focus = context.concerns_focus(column for term in involved for column in design.get_term_columns(term))
    if aliased and (affects_focus or not inflated):
        impact: Impact = "moves" if affects_focus else "elsewhere"
        return replace(check, status="note", finding=Finding.ALIASED, subjects=aliased, impact=impact)
    if not inflated:
        return check
    # The half-width of a standardized coefficient's classical interval without collinearity.
    half_width = 2 * model.sigma / context.fit.factors.full_sample.sds[-1] / math.sqrt(model.row_count)
    # Collinearity widens an interval without biasing it, so it matters only where it can mask an effect.
    in_focus = [family for family in inflated if context.concerns_focus(family.sources)]
    masked = [f for f in in_focus if half_width * f.adjusted_gvif > MAX_HALF_WIDTH and not _is_significant(context, f)]
    subjects = tuple(family.name for family in dict.fromkeys([*masked, *inflated]))
    impact = "moves" if masked else "holds" if in_focus else "elsewhere"
    status: CheckStatus = "problem" if size >= GVIF_LIMITS[1] and half_width * size > MAX_HALF_WIDTH else "note"
    return replace(check, status=status, finding=Finding.INFLATED, subjects=subjects, impact=impact)


def _find_inestimable(context: DiagnosticContext) -> tuple[str, ...]:
    """Return the predictors in focus of which no effect can be estimated."""
    design, focus, rows = context.design, context.focus, context.sampled_rows
    if not (contrasts := list_contrasts([design], focus, rows)):
        return focus
    is_finite = np.isfinite(estimate_contrasts(context, contrasts, rows).estimates)
    estimable = {contrast[0].column for contrast in itertools.compress(contrasts, is_finite)}
    # An empty cell leaves a mean over all rows undefined, but not the effect in the other cells.
    crossed = {column for term in design.terms if term.variables[1:] for column in design.get_term_columns(term)}
    return tuple(column for column in focus if column not in estimable | crossed)


def _find_inflated(context: DiagnosticContext) -> list[TermFamily]:
    families = _rank_families(measure_collinearity(context).joined_families)
    return [family for family in families if family.adjusted_gvif >= GVIF_LIMITS[0]]


def get_unique_axes(context: DiagnosticContext, family: TermFamily) -> Floats:
    """Return an orthonormal basis of the directions that `family` adds to the other terms."""
    return np.linalg.qr(context.solution.whitener[list(family.columns)].T)[0]


def _is_significant(context: DiagnosticContext, family: TermFamily) -> bool:
    test = compute_f_test(context.model, context.inference, get_unique_axes(context, family))
    return test.robust_p_value < 1 - context.model.confidence


def propose_remedies(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose dropping the collinear control that contributes least, unless it is significant."""

    def compute_contribution(family: TermFamily) -> float:
        return float(np.float32(np.mean((context.solution.coordinates @ get_unique_axes(context, family)) ** 2)))

    controls = [family for family in _find_inflated(context) if set(family.sources).isdisjoint(context.focus)]
    weakest = min(controls, key=compute_contribution, default=None)
    if check.finding == Finding.INFLATED and weakest and not _is_significant(context, weakest):
        yield from propose_drop(context, weakest.sources)


CHECK = Diagnostic(check_collinearity, Finding, CollinearityEvidence, NEEDS_LEAST_SQUARES, propose_remedies)
