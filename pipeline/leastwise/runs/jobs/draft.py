"""Drafts a commented job file that pins the current types, levels and units of the data."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit

from leastwise.data.read import read_table
from leastwise.data.sources.urls import is_database_url, redact_passwords
from leastwise.data.table import Table
from leastwise.design.formula import format_formula
from leastwise.engine.runner import Runner, open_runner
from leastwise.estimation import prepare_sample
from leastwise.results.reading import Column
from leastwise.runs.exclusions import fingerprint_rows, list_model_columns
from leastwise.runs.jobs.job_file import PATH_KEYS, SQLITE, get_job_name, get_suggested_settings
from leastwise.runs.monitoring.drift.columns import get_cell_unit
from leastwise.sample.plan import SamplePlan
from leastwise.sample.target_settings import split_targets
from leastwise.settings import Settings
from leastwise.settings.runs import DEFAULT_GATES
from leastwise.stages import run_stages

TABLE_KEYS = ("exclude", "derive")  # In TOML, no top-level key may follow them.
URL_VARIABLE = "LEASTWISE_DATABASE_URL"

HEADER = """\
# A Leastwise job. Keys are the flags of `leastwise run`, with underscores. Paths are relative to this file.

"""
COLUMNS = """
# What the data was like when this file was written. Later files are read in the same way.
# A new level, a lost level or a changed type or unit is reported, and a lost column stops the run.
# A column may also have a `label` and a `unit` for the report.
# If a column gets another name, map it back: under [rename], write "new name" = "old name".
"""
DEFAULT_GATE_COMMENTS = frozendict(
    max_total_difference="the new period's total, against the expected one",
    max_spread_increase="the SD of the errors",
    max_impossible_rows="far outside a column's earlier range",
    max_repeated_rows="as when a file is loaded twice",
    max_missing_periods="a gap in `time`",
    max_missing_share="of the new rows: absent, or unusable",
    max_changed_units="or types",
    max_shifted_columns="a predictor far from its usual value for the season",
    max_vanished_groups="a level or a group of `by` without new rows",
    max_shifted_groups="a level, also an absorbed one, far from its own past",
)
GATES = """
# A run that breaks a gate is still archived, says so on page one, and exits 3.
# Later runs are not compared with it until it is accepted with `leastwise approve`.
[gates]
# These are on in every job. Each fails only beyond both its limit and the job's own ordinary variation.
# Raise a limit to loosen it, or set it to false to switch it off.
{defaults}

# These are off until they are set.
# min_rows = {rows}
# max_left_out_share = 0.1
# max_holdout_rmse = 2.5            # in the target's unit
# min_holdout_r_squared = 0.5
# max_rmse_increase = 0.2           # hold-out RMSE, against the baseline's
# max_new_rows_rmse_increase = 0.2  # the baseline's model on new rows, against what was expected of it
# max_coefficient_drift = 4         # standard errors
# checks = ["leakage"]              # none of these may find a problem
# max_input_age_days = 8
# min_value = {{ price = 0 }}         # for columns of the model
# max_value = {{ price = 1000 }}
# max_new_levels = 0
# max_lost_levels = 0
# min_last_period_share = 0.8       # of the usual rows in a period; it needs `time`
# period = "week"                   # Default: each distinct time.
"""


def draft_job(settings: Settings, directory: Path) -> tuple[str, list[str]]:
    """Return the text of a job file for `settings`, with paths relative to `directory`, and messages for the user."""
    with open_runner(settings.scheduler, progress=True) as runner:
        table = read_table(None, settings, runner)
        plans, row_counts = [], []
        for model_settings in split_targets(table, settings):
            sample = prepare_sample(table, model_settings, runner)
            plans.append(sample.plan)
            row_counts.append(sample.row_count)
        is_pinned = settings.improve and not settings.has_several_reports  # Each report may choose another model.
        suggestion = run_stages(table, settings, runner).results.suggestion if is_pinned else None
        exclusions = _pin_exclusions(table, settings, runner)
        names = list_model_columns(table, settings, runner)
    levels: dict[str, list[tuple[str, ...]]] = {}  # in the rows of each target
    for variable in (variable for plan in plans for variable in plan.specification.variables):
        if variable.kind == "category":
            levels.setdefault(variable.columns[0], []).append(variable.levels)
    # A group may lack the file's first level, so no base level is pinned with `by`.
    pins = {name: _pin_column(table.columns[name], levels.get(name, ()), with_base=not settings.by) for name in names}

    source, advice = _describe_source(settings, directory)
    explicit = settings.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"source"})
    paths = {key: _make_relative(explicit[key], directory) for key in PATH_KEYS if key in explicit}
    values = {"name": get_job_name(settings), **source, **_describe_model(settings, plans), "archive": "reports"}
    values |= {key: value for key, value in explicit.items() if key not in values} | paths | exclusions
    if is_pinned:  # Searching on every run could select a different model each time.
        replaced = ("improve", "features") if suggestion else ("improve",)
        values = {key: value for key, value in values.items() if key not in replaced}
        values |= get_suggested_settings(suggestion) if suggestion else {}
        advice.append(f"The job pins {suggestion.formula}" if suggestion else "The search found no better model.")
    columns = tomlkit.dumps({"columns": pins})
    defaults = (f"{f'{name} = {limit}':<34}# {DEFAULT_GATE_COMMENTS[name]}" for name, limit in DEFAULT_GATES.items())
    gates = GATES.format(defaults="\n".join(defaults), rows=min(row_counts) // 2)
    return HEADER + _format_toml(values) + COLUMNS + columns + gates, advice


def _describe_model(settings: Settings, plans: Sequence[SamplePlan]) -> dict[str, Any]:
    """Return the job keys of the models in `plans`. Every predictor is listed, so that a later column stays out."""
    design, *others = designs = [plan.specification.designs[0] for plan in plans]
    target = [model.response.columns[0] for model in designs] if others else design.response.columns[0]
    if not settings.formula:
        return {"target": target, "features": [variable.columns[0] for variable in design.variables.values()]}
    if others:
        return {"target": target, "formula": format_formula(design, {design.response.name: ""}).strip()}
    return {"formula": format_formula(design)}


def _pin_exclusions(table: Table, settings: Settings, runner: Runner) -> dict[str, Any]:
    """Return `exclude` with each row's values as `match`. A duplicated row is left for the first run to identify."""
    rows = [(row, exclusion.reason) for exclusion in settings.exclude for row in exclusion.rows]
    pins = []
    for row in fingerprint_rows(table, settings, runner, rows):
        pins.append({"rows": [row.row], "reason": row.reason} | ({"match": row.content} if row.copies == 1 else {}))
    return {"exclude": pins} if pins else {}


def _pin_column(column: Column, level_lists: Sequence[tuple[str, ...]], *, with_base: bool) -> dict[str, Any]:
    """Return the pins of `column`, with the union of `level_lists`. A base level must be in each of the lists."""
    levels = [*dict.fromkeys(level for levels in level_lists for level in levels)]
    with_base = with_base and all(levels[0] in listed for listed in level_lists if listed)
    is_small = column.extent and max(-column.extent.low, column.extent.high) < 1000
    pins = {
        "type": None if column.kind in ("text", "empty") else column.kind,
        "decimal": column.decimal,
        "thousands": False if column.decimal and is_small and not levels else None,
        "date_order": column.date_order,
        "resolution": column.resolution,
        "percent": column.percent,
        "written_unit": None if levels else get_cell_unit(column),
        "levels": levels or None,
        "base": levels[0] if levels and with_base else None,
    }
    return {key: value for key, value in pins.items() if value is not None}


def _describe_source(settings: Settings, directory: Path) -> tuple[dict[str, Any], list[str]]:
    if settings.source_env:
        return {}, []
    first = settings.source[0]
    if (database := SQLITE.fullmatch(first)) and redact_passwords(first) == first:
        return {"source": database[1] + _make_relative(database[2], directory)}, []
    if is_database_url(first):
        advice = f"The job does not keep the database's URL. Put that in the environment variable {URL_VARIABLE}."
        return {"source_env": URL_VARIABLE}, [advice]
    sources = [source if source == "-" else _make_relative(source, directory) for source in settings.source]
    return {"source": sources if sources[1:] else sources[0]}, []


def _make_relative(name: str, directory: Path) -> str:
    """Return `name` relative to `directory`. The file itself is not resolved, as it may be a link to newer data."""
    path = Path(name).expanduser()
    return Path(os.path.relpath(path.parent.resolve() / path.name, directory.resolve())).as_posix()


def _format_toml(values: dict[str, Any]) -> str:
    comments = {field.alias or name: field.description for name, field in Settings.model_fields.items()}
    comments["exclude"] = "Rows to leave out. `match` holds a row's values, by which it is found wherever it moves."
    comments["derive"] = "Columns computed from others."
    comments["source"] = "The data."
    comments["features"] = "Predictors. A column that is not listed stays out of the model."
    keys = sorted(values, key=lambda key: key in TABLE_KEYS)
    return "".join(f"# {comments[key]}\n{tomlkit.dumps({key: values[key]})}" for key in keys)
