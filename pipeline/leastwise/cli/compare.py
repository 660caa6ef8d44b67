"""leastwise compare"""

import json
import logging
from dataclasses import replace
from pathlib import Path

import click
lazy from pydantic import TypeAdapter

from leastwise.cli.flags import Command, resolve_run_path
from leastwise.cli.output import print_lines
from leastwise.errors import InputError
lazy from leastwise.report.document import render_template
lazy from leastwise.results.changes import Changes
lazy from leastwise.runs.archive.manifest import find_damage
lazy from leastwise.runs.archive.run_directory import list_group_dirs, read_results
lazy from leastwise.runs.monitoring.drift.compare import StoredRun, compare_stored
lazy from leastwise.settings import Settings

log = logging.getLogger(__name__)


@click.command(cls=Command)
@click.argument("earlier", metavar="RUN_DIR", type=click.Path(path_type=Path), callback=resolve_run_path)
@click.argument("later", metavar="RUN_DIR", type=click.Path(path_type=Path), callback=resolve_run_path)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, like the changes in results.json.")
def compare(earlier: Path, later: Path, as_json: bool) -> None:
    """Say what changed from the first run to the second."""
    comparisons = {}
    for group, (first, second) in _match_groups(earlier, later).items():
        before, after = StoredRun.from_directory(first), StoredRun.from_directory(second)
        for directory in (first, second):
            if directory.is_dir() and (damage := find_damage(directory)):
                log.warning("The run %s is damaged: %s.", directory, damage[0])
        comparisons[group] = replace(after.results, changes=compare_stored(before, after))

    if as_json:
        changes = {group: results.changes for group, results in comparisons.items()}
        adapter: TypeAdapter[object] = TypeAdapter(Changes | dict[str, Changes])
        print_lines(json.dumps(adapter.dump_python(changes.get("", changes), mode="json"), indent=1))
        return
    for group, results in comparisons.items():
        settings = Settings.parse({key: results.settings[key] for key in ("lang", "columns")})
        if group:
            print_lines(f"\n{results.key.kind.capitalize()} {results.key.label!r}")
        print_lines(render_template("archive/comparison.txt", results, settings, medium="terminal").rstrip())


def _match_groups(earlier: Path, later: Path) -> dict[str, tuple[Path, Path]]:
    """Pair the report directories of the runs `earlier` and `later` by name. Runs of one report have the key ''."""
    first, second = (set(list_group_dirs(run)) for run in (earlier, later))
    if not (first or second):
        return {"": (earlier, later)}
    if not first & second:
        raise InputError(
            f"{earlier} and {later} have no group or target in common. Name the directory of one report in each."
        )
    for group in sorted(first ^ second):
        run = earlier if group in first else later
        log.warning("Only %s has the %s %r.", run, read_results(run / group).key.kind, group)
    return {group: (earlier / group, later / group) for group in sorted(first & second)}
