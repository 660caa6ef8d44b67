"""leastwise init"""

import shlex
from pathlib import Path
from typing import Any

import click

from leastwise.cli.flags import Command, add_setting_flags, collect_flag_values
from leastwise.cli.output import print_lines
from leastwise.errors import InputError
from leastwise.settings import Settings
lazy from leastwise.runs.archive.directory_names import sanitize_name
lazy from leastwise.runs.archive.workspace import open_atomic
lazy from leastwise.runs.jobs.draft import draft_job
lazy from leastwise.runs.jobs.job_file import get_job_name, is_job_file


@click.command(cls=Command)
@click.argument("sources", metavar="SOURCE...", nargs=-1)
@click.option("--out", "path", type=click.Path(path_type=Path), help="Job file to write. Default: NAME.toml.")
@click.option("--force", is_flag=True, help="Replace the job file if it exists.")
@add_setting_flags(Settings.model_fields.keys() - {"out"})
def init(sources: tuple[str, ...], path: Path | None, force: bool, **flags: Any) -> None:
    """Write a job file that pins what the data is like today."""
    settings = Settings.parse({"source": sources, **collect_flag_values(flags)})
    path = path or Path(f"{sanitize_name(get_job_name(settings))}.toml")
    if not is_job_file(path.name):
        raise InputError(f"The name of a job file ends in .toml, and {path} does not.")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Name another file with --out, or replace it with --force.")
    text, advice = draft_job(settings, path.parent)
    with open_atomic(path) as file:
        file.write(text.encode())
    print_lines(f"Wrote {path}", *advice, f"Run it with: leastwise run {shlex.quote(str(path))}")
