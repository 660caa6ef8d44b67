"""leastwise verify"""

from pathlib import Path

import click

from leastwise.cli.flags import Command, resolve_run_path
from leastwise.cli.output import print_lines
from leastwise.errors import NOT_PASSED_EXIT_CODE
lazy from leastwise.runs.verify.dispatch import verify_path

MAX_LINES = 40
PATH = click.Path(path_type=Path)


@click.command(cls=Command)
@click.argument("path", metavar="JOB_FOLDER|RUN_DIR|report.pdf", type=PATH, callback=resolve_run_path)
@click.option("--data", metavar="FILE", multiple=True, help="Recompute the results from this data. May be repeated.")
@click.option("--recompute", is_flag=True, help="Recompute the results from the data that the job has kept.")
@click.option(
    "--trust",
    type=PATH,
    multiple=True,
    help="Require signed approvals that chain to this certificate. May be repeated.",
)
@click.option("--all", "show_all", is_flag=True, help="List every difference, not only the first ones.")
def verify(path: Path, data: tuple[str, ...], recompute: bool, trust: tuple[Path, ...], show_all: bool) -> int:
    """Check a run's files or a job's whole archive, and with the data, the results."""
    audit = verify_path(path, data, trust, recompute=recompute)
    _print_list("Difference", audit.differences, None if show_all else MAX_LINES)
    print_lines(*audit.notes)
    _print_list("Not an estimate", audit.tolerated, None if show_all else MAX_LINES // 4)
    if audit.differences:
        print_lines(f"{path} is not verified. Differences: {len(audit.differences):,}.", err=True)
        return NOT_PASSED_EXIT_CODE
    print_lines(*(f"Not checked: {item}." for item in dict.fromkeys(audit.unchecked)))
    return 0


def _print_list(heading: str, lines: list[str], max_lines: int | None) -> None:
    print_lines(*(f"{heading}: {line}" for line in lines[:max_lines]))
    if omitted_count := len(lines) - len(lines[:max_lines]):
        print_lines(f"And {omitted_count:,} more. Use --all to list them.")
