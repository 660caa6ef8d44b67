"""Builders of the remedies that checks propose. A remedy is a change of settings."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.expressions import format_expression, quote_column
from leastwise.design.formula import format_formula
from leastwise.diagnostics.context import DiagnosticContext
from leastwise.diagnostics.trial_curves import SKEWNESS_LIMIT, compute_skewness
from leastwise.results.diagnostics import Remedy, RemedyKind
from leastwise.results.model import Term, Variable
from leastwise.settings import Settings

MAX_EXPLICIT_TERMS = 12
ADDED = "\0added"


def apply_remedy(remedy: Remedy, settings: Settings) -> Settings:
    """Return `settings` with those of `remedy` applied."""
    return Settings.parse(settings.model_dump(exclude_unset=True) | remedy.settings)


def format_flags(remedy: Remedy, command: Settings | None = None) -> str:
    """Return `remedy` as shell-quoted flags. Before a formula, empty flags clear `command`'s own and its targets."""

    def format_flag(name: str, value: str) -> str:
        readable = f'"{value}"' if "'" in value and not set(value) & set('"$`\\!') else value and shlex.quote(value)
        return f"--{name}={readable}" if value[:1] in ("-", "") else f"--{name} {readable}"

    arguments = {name: (value,) if isinstance(value, str) else value for name, value in remedy.settings.items()}
    if command and command.formula and "formula" in arguments:
        arguments["formula"] = ("", *arguments["formula"])
    if command and command.all_targets and "formula" in arguments:
        arguments = {"target": ("",), **arguments}
    return " ".join(format_flag(name, value) for name, values in arguments.items() for value in values)


def spell_variable(context: DiagnosticContext, variable: str) -> str:
    """Return the formula text of `variable`."""
    definition = {context.design.response.name: context.design.response, **context.design.variables}[variable]
    return format_expression(definition.expression, definition.columns, context.design.derived)


def edit_formula(
    context: DiagnosticContext,
    kind: RemedyKind,
    columns: Iterable[str],
    *,
    swap: Mapping[str, str] | None = None,
    drop: Collection[str] = (),
    add: str = "",
    response: str = "",
    absorb: Sequence[str] = (),
) -> Remedy:
    """Return a remedy of `kind` on `columns`: the formula after `swap`, `drop`, `add`, `response` and `absorb`."""
    design, settings, swap = context.design, context.settings, dict(swap or {})
    terms = tuple(term for term in design.terms if set(drop).isdisjoint(design.get_term_columns(term)))
    is_default = (
        settings.formula is None and settings.features is None and not (settings.improve or settings.all_targets)
    )
    if is_default and len(terms) > max(MAX_EXPLICIT_TERMS, len(drop)) and not absorb:
        removed = "".join(f" - {quote_column(column)}" for column in (*swap, *drop))
        added = "".join(f" + {new}" for new in (*swap.values(), add) if new)
        text = f"{response or quote_column(design.response.name)} ~ .{removed}{added}"
    else:
        if add:  # It is already spelled, so it stands as a column that is swapped for its text.
            design = replace(design, variables={**design.variables, ADDED: Variable(ADDED, "number", (ADDED,))})
            terms, swap = (*terms, Term((ADDED,))), swap | {ADDED: add}
        design = replace(design, terms=terms, absorbed=(*design.absorbed, *absorb))
        text = format_formula(design, swap | ({design.response.name: response} if response else {}))
    cleared = {} if settings.features is None else {"features": ""}
    return Remedy(kind, {**cleared, "formula": text}, tuple(columns))


def propose_drop(context: DiagnosticContext, columns: Sequence[str], kind: RemedyKind = "drop") -> Iterator[Remedy]:
    """Propose the model without `columns`, unless one is in focus or no predictor would remain."""
    if columns and set(columns).isdisjoint(context.focus) and set(context.design.predictors) - {*columns}:
        yield edit_formula(context, kind, columns, drop=columns)


def propose_transforms(context: DiagnosticContext, *, logs_only: bool = False) -> Iterator[Remedy]:
    """Propose the log of the target, first with the logs of skewed predictors, and its root or log1p.

    With `logs_only`, the root is proposed only for a target that has zeros, and log1p never.
    """
    design, moments, name = context.design, context.sample.statistics.moments, context.design.response.name
    if not design.response.is_column or design.offsets or context.target.kind not in ("continuous", "count"):
        return
    low, target = moments[name].low, spell_variable(context, name)
    if low > 0:
        numeric = (x for x, variable in design.variables.items() if variable.is_column and variable.kind == "number")
        rows = context.sampled_rows
        if skewed := [x for x in numeric if moments[x].low > 0 and _has_long_tail(rows.numbers[x])]:
            swap = {x: f"log({spell_variable(context, x)})" for x in skewed}
            yield edit_formula(context, "transform", [name, *skewed], response=f"log({target})", swap=swap)
        yield edit_formula(context, "transform", [name], response=f"log({target})")
    if low == 0 or (low > 0 and not logs_only):
        yield edit_formula(context, "transform", [name], response=f"sqrt({target})")
    if low == 0 and not logs_only and context.target.kind == "count":
        yield edit_formula(context, "transform", [name], response=f"log1p({target})")


def _has_long_tail(values: Floats) -> bool:
    return compute_skewness(values) > SKEWNESS_LIMIT and len(np.unique(values)) > 10


def build_cluster_remedy(context: DiagnosticContext, column: str) -> Remedy:
    """Return the remedy of clustering on `column`.

    A cluster is not a default predictor, so the formula may be explicit.
    """
    design = context.design
    settings: dict[str, str | tuple[str, ...]] = {"errors": ""} if context.settings.errors else {}
    if column in design.predictors and context.settings.features is None and "." in (context.settings.formula or "."):
        settings["formula"] = format_formula(design)
    return Remedy("cluster", settings | {"cluster": column}, (column,))


def build_exclusion_remedy(context: DiagnosticContext, rows: Sequence[int]) -> Remedy:
    """Return the remedy of excluding `rows`. --exclude replaces a job's exclusions, so those are repeated."""
    groups = [*((old.rows, old.reason) for old in context.model_matrix.plan.exclusions if old.rows), (rows, "unusual")]
    exclusions = tuple(f"{','.join(map(str, numbers))}: {reason}" for numbers, reason in groups)
    return Remedy("exclude", {"exclude": exclusions})
