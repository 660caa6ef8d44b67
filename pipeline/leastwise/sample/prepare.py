"""Selects the rows that every design can use, learns the designs from them, and refuses what cannot be fitted."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from leastwise.data.rows import Rows
from leastwise.data.table import Table
from leastwise.design.bases import learn_basis
from leastwise.design.formula import format_formula
from leastwise.design.matrix import code_terms, evaluate_variable, get_column_names, order_levels
from leastwise.engine.runner import Runner
from leastwise.engine.summaries import Moments
from leastwise.errors import InputError
from leastwise.results.model import Design, Variable
from leastwise.results.reading import Column
from leastwise.sample.absorbed.units import find_absorbed_units
from leastwise.sample.derived import require_rows_kept
from leastwise.sample.frequencies import expand_rows
from leastwise.sample.groupings import GroupIndex
from leastwise.sample.ordering import FileOrderBlock, UsableBlock, index_groups, sort_by_time
from leastwise.sample.periods import find_calendar_with_gaps
from leastwise.sample.plan import SamplePlan
from leastwise.sample.sample import EstimationSample
from leastwise.sample.split import make_splitter
from leastwise.sample.statistics import SUBSAMPLE_ROWS, SampleStatistics, compute_statistics, get_subsample_size
from leastwise.sample.strata import add_stratum_sizes, count_psus
from leastwise.settings import Settings
from leastwise.settings.report import OUTPUTS

MIN_RIDGE_ROWS = 5
MANY_LEVELS = 200
MAX_WORK = 2e11  # rows × columns² + 20 columns³: about half a minute


def select_sample(table: Table, plan: SamplePlan, settings: Settings, runner: Runner) -> EstimationSample:
    """Return the rows of `table` that every design of `plan` can use, ordered and split as `settings` ask."""
    clean_blocks = table.select_columns(plan.numbers, plan.labels, runner)
    plan, statistics = compute_statistics(plan, clean_blocks, runner)
    if not statistics.rows_used:
        require_rows_kept(table, {reason for reason, _ in statistics.left_out})
    designs = plan.specification.designs
    if statistics.rows_used < 2:
        _require_rows(table, statistics, len(designs[0].terms) + designs[0].intercept)
    plan = plan.replace_designs(*(learn_design(design, statistics, table.columns, plan) for design in designs))
    designs = plan.specification.designs
    coefficient_count = max(_count_coefficients(design) for design in designs)
    ridge_only = bool(settings.ridge_lambda) and MIN_RIDGE_ROWS <= statistics.rows_used <= coefficient_count
    if ridge_only:
        _reject_least_squares_settings(plan, settings)
    else:
        _require_rows(table, statistics, coefficient_count)
    _require_variation(plan, statistics)
    _require_few_dummies(plan, statistics.rows_used, coefficient_count)

    if settings.allows_clustering and not (plan.sampling_design.clusters or plan.sampling_design.strata):
        units = find_absorbed_units(table, plan, statistics, runner)
        plan = replace(plan, sampling_design=replace(plan.sampling_design, clusters=units))

    index = GroupIndex(plan, {column: totals.consolidate()[0] for column, totals in statistics.groups.items()})
    subsample = index.index_rows(statistics.draw_subsample(get_subsample_size(coefficient_count), plan.seed))
    splitter = make_splitter(plan, statistics, subsample, settings, MIN_RIDGE_ROWS if ridge_only else coefficient_count)
    spans = zip(clean_blocks, statistics.offsets, statistics.counts, strict=True)
    unindexed = [FileOrderBlock(block, offset, count == block.row_count, index) for block, offset, count in spans]
    file_order, level_names = index_groups(plan, unindexed, runner)
    blocks: tuple[UsableBlock, ...] = file_order
    time, periods = plan.sampling_design.time, statistics.periods.count if statistics.periods else 0
    if time and statistics.periods and not statistics.periods.ordered:
        blocks, periods = sort_by_time(plan, time, file_order, runner)
    has_tied_times = 0 < periods < statistics.count_observations(plan.sampling_design)
    design = replace(plan.sampling_design, period_count=periods, has_tied_times=has_tied_times)
    if settings.has_survey_errors:
        is_declared = table.psu_counts and bool(design.clusters) == bool(settings.cluster)  # and no unit that was found
        psu_counts = table.psu_counts if is_declared else count_psus(table, design, runner)
        design = add_stratum_sizes(design, psu_counts, index.hashes, plan.seed)
    if time and statistics.times:
        times, is_date = statistics.times.consolidate()[0], table.columns[time].kind == "date"
        design = replace(design, calendar=find_calendar_with_gaps(time, times, is_date=is_date))
    plan = replace(plan, sampling_design=design)
    return EstimationSample(
        table, settings, plan, statistics, splitter, subsample, clean_blocks, file_order, blocks, runner, level_names
    )


def learn_design(
    design: Design, statistics: SampleStatistics, columns: Mapping[str, Column], plan: SamplePlan
) -> Design:
    """Return `design` with levels and knots from the `statistics` of `plan`, and with its columns' names."""

    @cache
    def get_subsample() -> Rows:
        rows = statistics.draw_subsample(min(SUBSAMPLE_ROWS[1], get_subsample_size(len(design.terms))), plan.seed)
        return expand_rows(rows, plan.sampling_design.frequency_column)

    def learn_variable(variable: Variable) -> Variable:
        if variable.kind == "category":
            column = variable.columns[0]
            return replace(variable, levels=order_levels(variable, statistics.levels[column], columns[column]))
        if variable.kind == "basis":
            values = evaluate_variable(variable, get_subsample())
            moments = statistics.values.get(variable.key) or Moments.from_values(values)
            state = learn_basis(
                variable, values, (moments.low, moments.high), statistics.count_observations(plan.sampling_design)
            )
            return replace(variable, state=variable.state | {"basis": state})
        return variable

    return code_terms(design.map_variables(learn_variable))


def _count_coefficients(design: Design) -> int:
    """Return the number of coefficients of `design` or, if it has more, of its first stage."""
    count, instruments = len(get_column_names(design)) - (not design.intercept), design.instruments
    if not instruments:
        return count
    endogenous_count = sum(len(term.names) for term in design.terms if term.name in instruments.endogenous)
    return count + max(0, sum(len(term.names) for term in instruments.terms) - endogenous_count)


def _require_rows(table: Table, statistics: SampleStatistics, coefficients: int) -> None:
    if statistics.rows_used > coefficients:
        return
    message = (
        f"Too few rows: {table.name} has {statistics.rows_used} usable rows, "
        f"and a model of {coefficients} coefficients needs at least {coefficients + 1}."
    )
    if statistics.left_out:
        (reason, subject), tally = max(statistics.left_out.items(), key=lambda item: item[1].count)
        message += f" {tally.count} rows were left out as {reason.replace('_', ' ')}"
        message += f" in {subject!r}." if subject else "."
    ridge = ", or fit ridge alone with --lambda cv" if statistics.rows_used >= MIN_RIDGE_ROWS else ""
    raise InputError(f"{message} Add rows, or name fewer predictors with --features{ridge}.")


def _reject_least_squares_settings(plan: SamplePlan, settings: Settings) -> None:
    needs = {
        "--focus": settings.focus,
        "--at": settings.at,
        "--contrast": settings.contrast,
        "--versus": settings.versus,
        "--explain-from": settings.explain_from,
        "--scenario": settings.scenario,
        "Absorbing": plan.specification.designs[0].absorbed,
        "Instrumenting": plan.specification.designs[0].instruments,
        "--impute": settings.impute,
        "--weight-type": settings.weight_type != "precision",
        **{f"--format {name}": OUTPUTS[name].needs_least_squares for name in settings.format},
    }
    for name in (name for name, is_requested in needs.items() if is_requested):
        raise InputError(
            f"{name} needs least squares, and with no more rows than columns only ridge can be fitted. "
            "Drop it, or name fewer predictors."
        )


def _require_variation(plan: SamplePlan, statistics: SampleStatistics) -> None:
    for response in (design.response for design in plan.specification.designs):
        if (target := statistics.values.get(response.key) or statistics.moments[response.columns[0]]).sd == 0:
            raise InputError(
                f"The target {response.name!r} is constant: every usable row has {target.mean:g}. "
                "There is nothing to explain, so choose another target."
            )
    for column in plan.sampling_design.clusters:
        if len(statistics.groups[column].consolidate()[0]) < 2:
            if plan.sampling_design.weight_type == "sampling":
                raise InputError(
                    "All usable rows are in one primary sampling unit, so no error can be estimated. Keep more rows."
                )
            raise InputError(f"The cluster column {column!r} has a single value. Name another, or drop --cluster.")


def _require_few_dummies(plan: SamplePlan, row_count: int, column_count: int) -> None:
    """Stop at once where a category's dummies would take minutes and gigabytes, and absorbing it would not."""
    if row_count * column_count**2 + 20 * column_count**3 <= MAX_WORK:
        return
    for design in plan.specification.designs:
        large = [name for name, variable in design.variables.items() if len(variable.levels) > MANY_LEVELS]
        uses = {name: [term.variables for term in design.terms if name in term.variables] for name in large}
        if main_effects := [name for name in large if uses[name] == [(name,)]]:
            terms = tuple(term for term in design.terms if term.name not in main_effects)
            absorbed = (*design.absorbed, *(design.variables[name].columns[0] for name in main_effects))
            formula = format_formula(replace(design, terms=terms, absorbed=absorbed))
            raise InputError(
                f"Column {main_effects[0]!r} has {len(design.variables[main_effects[0]].levels):,} levels, "
                "whose dummies would take minutes and gigabytes. Absorb them, which gives the same slopes: "
                f"--formula {shlex.quote(formula)}"
            )
