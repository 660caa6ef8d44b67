"""Resolves the settings against a table: which models to fit, and how its rows were sampled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from leastwise.data.sources.names import match_names
from leastwise.data.table import Table, select_default_predictors
from leastwise.design.expressions import is_bare_column
from leastwise.design.formula import build_feature_design, parse_formula
from leastwise.design.matrix import list_input_columns
from leastwise.design.syntax import ColumnNamespace
from leastwise.design.transform import Transform
from leastwise.engine.runner import Runner
from leastwise.errors import InputError, suggest_name
from leastwise.results.derived import find_source_columns
from leastwise.results.model import Design, Variable
from leastwise.results.reading import Decision
from leastwise.sample.derived import extend_table, find_related_columns, get_derived_columns
from leastwise.sample.panel import find_unit
from leastwise.sample.sampling_design import SamplingDesign
from leastwise.sample.specification import ModelSpecification
from leastwise.sample.strata import nest_psus
from leastwise.settings import Settings
from leastwise.settings.rows import Exclusion

type Finder = Callable[[Sequence[str]], Sequence[str]]  # the default predictors, given the columns in use


@dataclass(frozen=True)
class SamplePlan:
    """All that decides which rows a sample uses. It is sent to workers."""

    specification: ModelSpecification
    sampling_design: SamplingDesign
    exclusions: tuple[Exclusion, ...]
    seed: int
    decisions: tuple[Decision, ...]  # on the columns that were skipped as default predictors

    @property
    def numbers(self) -> list[str]:
        """The columns to read as numbers."""
        design = self.sampling_design
        columns = (*list_input_columns(self.specification.variables, as_labels=False), design.weights, design.time)
        return [column for column in dict.fromkeys(columns) if column is not None]

    @property
    def groupings(self) -> list[str]:
        """The columns that put rows in groups, possibly millions of them: clusters, strata and absorbed factors."""
        design = self.sampling_design
        return list(dict.fromkeys([*design.clusters, *filter(None, [design.strata]), *self.specification.absorbed]))

    @property
    def labels(self) -> list[str]:
        """The columns to read as labels."""
        return list(dict.fromkeys([*self.specification.categories, *self.groupings]))

    def replace_designs(self, *designs: Design) -> Self:
        """Return the plan with `designs` as its models, the headline one first."""
        return replace(self, specification=replace(self.specification, designs=designs))

    def map_variables(self, function: Callable[[Variable], Variable]) -> Self:
        """Return the plan with `function` applied to each variable of each design."""
        return self.replace_designs(*(design.map_variables(function) for design in self.specification.designs))


def make_plan(table: Table, settings: Settings, runner: Runner) -> SamplePlan:
    """Return the plan that `settings` describe for `table`. Finding the unit of a panel takes passes on `runner`."""
    for name in filter(None, (*settings.clusters, settings.unit)):
        if "^" in name and not match_names(name, table.columns):
            raise InputError(
                f"{name!r} is no column. In a job file, add it under [derive] as "
                f"pair = 'interaction({name.replace('^', ', ')})', and name pair instead."
            )
    _reject_target_list(table, settings.model_target or "")
    names = settings.model_target, settings.weights, settings.time, settings.unit, settings.by
    target, weights, time, unit, by = (None if name is None else table.find_column(name) for name in names)
    clusters = tuple(dict.fromkeys(map(table.find_column, settings.clusters)))
    strata = settings.strata and table.find_column(settings.strata)
    sampling_design = SamplingDesign(weights, clusters, time, unit, settings.weight_type, strata or None)
    # A unit's label may be a predictor, as it is when the unit is detected, but its number is no quantity.
    numeric_unit = unit if unit and table.columns[unit].kind == "number" else None
    reserved = {*sampling_design.clusters, *filter(None, (weights, strata, time, by, numeric_unit))}
    reserved |= find_related_columns(table, [*map(table.find_column, settings.all_targets)])
    decisions: dict[Decision, None] = {}

    def find_other_columns(used: Sequence[str]) -> Sequence[str]:
        predictors, skipped = select_default_predictors(table, find_related_columns(table, used) | reserved)
        decisions.update(dict.fromkeys(skipped))
        return predictors

    specification = _specify_models(table, settings, target, find_other_columns)
    sampling_design = nest_psus(_add_panel_unit(sampling_design, specification, table, settings, runner))
    return SamplePlan(specification, sampling_design, settings.exclude, settings.seed, tuple(decisions))


def _reject_target_list(table: Table, target: str) -> None:
    """Raise `InputError` if `target` is no column, but a list of some. A column's name may contain a comma."""
    parts = [part.strip() for part in target.split(",")]
    if parts[1:] and not match_names(target, table.columns) and all(match_names(part, table.columns) for part in parts):
        raise InputError(
            f"{table.name} has no column {target!r}. For several targets, give --target once for each, "
            f"or a list in a job file or in Python: target = {parts}."
        )


def _specify_models(table: Table, settings: Settings, target: str | None, find_others: Finder) -> ModelSpecification:
    bases = {table.find_column(name): rule.base for name, rule in settings.columns.items() if rule.base is not None}
    namespace, intercept = ColumnNamespace(table.find_column, table.columns, bases), not settings.no_intercept
    if settings.formula:
        design = parse_formula(settings.formula, intercept, namespace, find_others, target)
    elif target is None:
        raise InputError("Name the column to explain with --target, or give a --formula.")
    else:
        features = find_others([target]) if settings.features is None else _find_features(table, settings.features)
        if not features and settings.features is None:
            raise InputError(f"{table.name} has no column that can predict {target!r}. Name one with --features.")
        design = build_feature_design(target, features, intercept, namespace)

    targets = find_source_columns(design.response.columns, design.derived)
    if target not in (None, *targets):
        raise InputError(f"The target is {target!r}, but the formula explains {targets[0]!r}. Make them agree.")
    default_target = targets[0] if len(targets) == 1 else None
    comparisons = [parse_formula(text, intercept, namespace, find_others, default_target) for text in settings.versus]
    for formula, comparison in zip(settings.versus, comparisons, strict=True):
        if _get_untransformed_key(comparison.response) != _get_untransformed_key(design.response):
            raise InputError(
                f"The model {formula!r} explains {comparison.response.name!r}, not {design.response.name!r}. "
                "A comparison model needs the same target, or its logarithm or square root."
            )
    if any(comparison.instruments for comparison in comparisons):
        raise InputError("A model of --versus is fitted by least squares. Give the one with instruments as --formula.")
    for model in (design, *comparisons):
        if {*targets} <= {*find_source_columns(model.include_instruments().predictors, model.derived, current=True)}:
            raise InputError(f"The target {targets[0]!r} cannot also be a predictor. Take it out of the features.")
        if model.absorbed and not model.terms:
            raise InputError("The formula has no predictor before the bar. Add one, or write the factor as C(column).")
        if not (model.terms or model.intercept):
            raise InputError("The model has neither a predictor nor an intercept. Add one.")
    focus = _find_focus(table, design, settings.focus) or design.endogenous_columns
    return ModelSpecification((design, *comparisons), focus, settings.confidence)


def _add_panel_unit(
    design: SamplingDesign, specification: ModelSpecification, table: Table, settings: Settings, runner: Runner
) -> SamplingDesign:
    """Detect the unit of a panel. The units group its scores, unless `settings` name clusters or other errors."""
    headline, detected = specification.designs[0], None
    has_lags = any(column.reach for model in specification.designs for column in model.derived.values())
    groups_by_unit = not design.clusters and (settings.allows_clustering or settings.errors == "newey-west")
    if design.time and (has_lags or groups_by_unit or not (design.clusters or settings.errors)):
        reserved = {design.time, design.weights, *find_source_columns(headline.response.columns, headline.derived)}
        reserved |= {*settings.all_targets}
        free = [name for name in table.columns if name not in reserved and name not in get_derived_columns(table)]
        combined = {name: col for name, col in headline.derived.items() if name in headline.absorbed and not col.reach}
        table = extend_table(table, combined) if combined else table
        detected = find_unit(table, design.time, [design.unit] if design.unit else [*free, *combined], runner)
    unit = design.unit or detected
    return replace(design, unit=unit, clusters=(unit,) if unit and groups_by_unit else design.clusters)


def _get_untransformed_key(response: Variable) -> object:
    """Return what a response is in the target's own units."""
    is_undone = is_bare_column(response) or not Transform.from_response(response).is_identity
    return response.columns, None if is_undone else response.expression


def _find_focus(table: Table, design: Design, names: Sequence[str]) -> tuple[str, ...]:
    """Return the predictors named, each as a column or as the formula spells it, with their lags and other parts."""
    spelled = {name.replace(" ", ""): variable.columns for name, variable in design.variables.items()}
    columns: list[str] = []
    remaining = list(names)
    while remaining:  # The list was split at every comma, also those inside a call.
        size = next((n for n in range(len(remaining), 0, -1) if ",".join(remaining[:n]).replace(" ", "") in spelled), 0)
        columns += spelled[",".join(remaining[:size]).replace(" ", "")] if size else [table.find_column(remaining[0])]
        del remaining[: size or 1]
    sources = {name: (name, *find_source_columns([name], design.derived)) for name in design.predictors}
    focus: list[str] = []
    for column in columns:
        predictors = [name for name, columns in sources.items() if column in columns]
        focus += predictors
        if not predictors:
            raise InputError(
                f"--focus names {column!r}, which is not a predictor. Add it to the model. "
                f"{suggest_name(column, design.predictors)}"
            )
    return tuple(dict.fromkeys(focus))


def _find_features(table: Table, names: Sequence[str]) -> list[str]:
    """Find each feature, joining the neighbours that make up a name with a comma in it."""
    with_commas = {name.casefold().replace(" ", ""): name for name in table.columns if "," in name}
    longest = max((name.count(",") + 1 for name in with_commas), default=1)
    columns, remaining = [], list(names)
    while remaining:
        joined = ((size, ",".join(remaining[:size]).casefold().replace(" ", "")) for size in range(longest, 1, -1))
        size, name = next(((size, with_commas[key]) for size, key in joined if key in with_commas), (1, remaining[0]))
        columns.append(table.find_column(name))
        del remaining[:size]
    return columns
