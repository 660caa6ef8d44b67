"""leastwise run"""

import logging
import shlex
from pathlib import Path
from typing import Any

import click

from leastwise.cli.flags import Command, add_setting_flags, collect_flag_values
from leastwise.cli.output import configure_logging, print_lines
from leastwise.errors import InputError, LeastwiseError
from leastwise.settings import Settings
from leastwise.settings.report import OUTPUTS
lazy from leastwise.results.runs import get_worst_exit_code
lazy from leastwise.runs.archive.manifest import read_manifest
lazy from leastwise.runs.archive.pages import format_gate
lazy from leastwise.runs.jobs.job_file import is_job_file, read_job
lazy from leastwise.runs.jobs.run import JobOutcome, run_job

TABLE_SUFFIXES = (".csv", ".tex", ".xlsx")

log = logging.getLogger(__name__)


@click.command(cls=Command)
@click.argument("sources", metavar="SOURCE... | JOB.toml...", nargs=-1)
@add_setting_flags()
@click.option("--force", is_flag=True, help="Make a new run even if nothing has changed.")
@click.option("--quiet", "-q", is_flag=True, help="Print only failures.")
def run(sources: tuple[str, ...], force: bool, quiet: bool, **flags: Any) -> int:
    """Analyse a data file, or run job files, and write the report. Flags override a job's settings."""
    configure_logging(quiet=quiet)
    values = collect_flag_values(flags)
    if not any(map(is_job_file, sources)):
        return _run_and_report(Settings.parse({"source": sources, **values}), "", force, quiet)
    if not all(map(is_job_file, sources)):
        raise InputError("Name either data files or job files. A job file names its own data.")
    if len(sources) == 1:
        return _run_and_report(read_job(Path(sources[0]), values), "", force, quiet)
    if conflicts := {"out", "name"} & values.keys():
        raise InputError(f"Several jobs cannot share one --{min(conflicts)}. Set it in each job file.")

    exit_codes = []
    for job in sources:
        log.info("Job %s", job)
        try:
            exit_codes.append(_run_and_report(read_job(Path(job), values), f"{job}: ", force, quiet))
        except LeastwiseError as error:
            log.error("%s: Error: %s", job, error)
            exit_codes.append(error.exit_code)
        except Exception:
            log.exception("%s: The program failed.", job)
            exit_codes.append(LeastwiseError.exit_code)
    return get_worst_exit_code(exit_codes)


def _run_and_report(settings: Settings, prefix: str, force: bool, quiet: bool) -> int:
    outcome = run_job(settings, force=force, progress=not quiet)
    if not quiet:
        _print_outcome(outcome)
    for report in outcome.reports:
        label = prefix + report.key.prefix[:1].upper() + report.key.prefix[1:]
        if report.error:
            log.error("%sError: %s", label, report.error)
        for name, gate in outcome.failed_gates(report).items():
            sentence = format_gate(settings, report, name, gate)
            log.error("%sThe gate %s failed. %s See %s", label, name, sentence, outcome.folder / report.folder)
    if any(map(outcome.failed_gates, outcome.reports)) and not (settings.out or outcome.approval):
        command = f"leastwise approve {shlex.quote(str(outcome.folder))} --name NAME --note WHY"
        log.info("Later runs are not compared with this one, unless you accept it: %s", command)
    return outcome.exit_code


def _print_outcome(outcome: JobOutcome) -> None:
    first = outcome.reports[0]
    if not outcome.is_new:
        reason = "data and settings are unchanged, so there is no new run"
        print_lines(f"Nothing has changed since {outcome.folder.name}: {reason}.", "Use --force to make one.")
    if outcome.approval:
        print_lines(f"{outcome.approval.name} approved that run on {outcome.approval.time[:10]}.")
    for notice in dict.fromkeys(notice for report in outcome.reports for notice in report.notices):
        log.info("%s", notice)
    if first.key.label is None:
        outputs = [output.name for output in OUTPUTS.values()]
        names = sorted(name for name in outputs if any(file.startswith(name) for file in first.files))
        print_lines(first.summary, *(outcome.folder / name for name in names))
        return
    for report in outcome.reports:
        if not report.error:
            alarms = "" if report.alarms is None else f", alarms {report.alarms}"
            pins = ", departs from the job's pins" if report.departures else ""
            fit = f"RMSE {report.rmse:.4g}, R-squared {report.r_squared:.3f}"
            print_lines(f"{report.key.label!r}: {report.rows:,} rows, {fit}{alarms}{pins}")
    tables = [name for name in read_manifest(outcome.folder) or () if "/" not in name and name.endswith(TABLE_SUFFIXES)]
    print_lines(*(outcome.folder / name for name in ("index.html", *tables)))
