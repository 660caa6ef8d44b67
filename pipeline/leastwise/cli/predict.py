"""leastwise predict"""

from collections import Counter
from pathlib import Path
from typing import Any, Literal

import click
lazy import pyarrow as pa

from leastwise.cli.flags import READING_FLAGS, Command, add_setting_flags, collect_flag_values, resolve_run_path
from leastwise.cli.output import open_standard_output, print_lines
from leastwise.settings import Settings
lazy from leastwise.data.sources.files import find_files
lazy from leastwise.engine.runner import open_runner
lazy from leastwise.report.exports.table_file import write_table
lazy from leastwise.runs.archive.destinations import check_destination
lazy from leastwise.runs.archive.workspace import open_atomic
lazy from leastwise.runs.predict import collect_prediction_warnings, names_whole_run, read_models, score_rows

type FitKind = Literal["ols", "ridge"]


@click.command(cls=Command)
@click.argument("run_dir", type=click.Path(path_type=Path), callback=resolve_run_path)
@click.argument("new", metavar="NEW...", nargs=-1)
@click.option("--out", type=click.Path(path_type=Path), help="CSV, XLSX or Parquet file. Default: standard output.")
@click.option("--force", is_flag=True, help="Let --out replace a file that holds more than predictions.")
@click.option("--model", type=click.Choice(["ols", "ridge"]), default="ols", help="Ridge has no intervals.")
@click.option(
    "--total", metavar="PERIOD", help="Write a total for each period: all, day, week, month, quarter, year or a column."
)
@add_setting_flags(READING_FLAGS | {"intervals", "scenario"})
def predict(
    run_dir: Path, new: tuple[str, ...], out: Path | None, force: bool, model: FitKind, total: str | None, **flags: Any
) -> None:
    """Score new rows with a stored run. In a run with groups, each row goes to its own group's model.

    With several targets, each row gets a prediction of each.
    """
    settings, models = Settings.parse({"source": new, **collect_flag_values(flags)}), read_models(run_dir)
    if out := None if out == Path("-") else out:
        check_destination(out, find_files(settings) or (), force=force)
    print_lines(*(f"Warning: {warning}" for warning in collect_prediction_warnings(run_dir, models)), err=True)
    is_whole_run = names_whole_run(run_dir, models)
    targets = [model.key.target for model in models if is_whole_run and model.key.target]
    # By column prefix. The totals of several targets share their columns.
    names = {f"{target}_": target for target in targets if not total} or {
        "": ", ".join(targets) or models[0].model.target
    }
    counts, is_written = {prefix: Counter[str]() for prefix in names}, False

    def count_rows(table: pa.Table) -> pa.Table:
        for prefix, count in counts.items():
            count["rows"] += len(table)
            count["explained"] += len(table) - table[f"{prefix}reason"].null_count
            count["scored"] += len(table) - table["total" if total else f"{prefix}prediction"].null_count
            count["extrapolated"] += 0 if total else sum(c.true_count for c in table[f"{prefix}extrapolation"].chunks)
        return table

    with open_runner(progress=True) as runner:
        scored = score_rows(models, None, settings, model, total, runner, is_whole_run=is_whole_run)
        with open_atomic(out) if out else open_standard_output() as file:
            write_table(map(count_rows, scored), file, out.suffix if out else ".csv")
            is_written = True
    for prefix, count in counts.items():
        if is_written and count["rows"]:
            print_lines(_format_summary(names[prefix], f"{prefix}reason", count, is_total=bool(total)), err=out is None)


def _format_summary(target: str, reason_column: str, counts: Counter[str], *, is_total: bool) -> str:
    lacks_number = "why the others have no number" if counts["scored"] < counts["rows"] else ""
    lacks_interval = counts["explained"] - (counts["rows"] - counts["scored"])
    explanations = [lacks_number, f"why the interval is missing for {lacks_interval:,}" if lacks_interval else ""]
    explanation = f" The {reason_column} column says {', and '.join(filter(None, explanations))}."
    return (
        f"Predicted {target} for {counts['scored']:,} of {counts['rows']:,} "
        + ("totals." if is_total else f"rows, {counts['extrapolated']:,} of them by extrapolation.")
        + (explanation if counts["explained"] else "")
    )
