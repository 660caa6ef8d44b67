"""leastwise prune"""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import click

from leastwise.cli.flags import Command
from leastwise.cli.output import print_lines
from leastwise.errors import InputError
lazy from leastwise.runs.pruning import RetentionPolicy, prune_runs


@click.command(cls=Command)
@click.argument("directory", metavar="JOB_FOLDER", type=click.Path(path_type=Path))
@click.option("--keep", type=click.IntRange(min=1), metavar="N", help="Prune all but the newest N runs.")
@click.option("--before", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="Prune runs before this day in UTC.")
@click.option(
    "--run", "runs", multiple=True, metavar="RUN", help="Prune this run, even if it is gone. May be repeated."
)
@click.option("--name", default="", help="Who prunes. Only --dry-run does without it.")
@click.option("--note", default="", help="Why.")
@click.option("--dry-run", is_flag=True, help="Only list what would be pruned.")
def prune(
    directory: Path, keep: int | None, before: datetime | None, runs: Sequence[str], name: str, note: str, dry_run: bool
) -> None:
    """Delete old runs of a job, and record that in its journal."""
    if not (keep or before or runs):
        raise InputError("Say which runs to prune, with --keep, --before or --run.")
    if not (name.strip() or dry_run):
        raise InputError("The journal records who prunes. Give a person's name with --name.")
    retention = RetentionPolicy({Path(run).name for run in runs}, keep, before.date() if before else None)
    pruned, retained = prune_runs(directory, retention, name.strip(), note, dry_run=dry_run)
    print_lines(*(f"{'Would prune' if dry_run else 'Pruned'} {run}" for run in pruned))
    print_lines(*(f"Kept {run}: the job needs its latest run and its baseline." for run in retained))
    if not (pruned or retained):
        print_lines("There is nothing to prune.")
