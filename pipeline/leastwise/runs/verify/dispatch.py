"""Dispatches `verify` on its target: a job directory, a run, one of its reports or a PDF."""

from collections.abc import Sequence
from pathlib import Path

from leastwise.errors import InputError
from leastwise.results.migrations import LaterFormatError
from leastwise.runs.archive.history import History, is_job_dir, locate_run
from leastwise.runs.archive.journal import JOURNAL
from leastwise.runs.archive.manifest import read_manifest
from leastwise.runs.archive.run_directory import RESULTS
from leastwise.runs.archive.signing import TrustRoots, load_trust_roots
from leastwise.runs.verify.approvals import check_approvals, check_copy
from leastwise.runs.verify.audit import Audit
from leastwise.runs.verify.chain import check_kept_data, check_link, check_order
from leastwise.runs.verify.inspection import StoredReports, inspect_run
lazy from leastwise.runs.archive.kept_data import restore_data
lazy from leastwise.runs.verify.recompute import recompute_run

NOT_RECOMPUTED = "whether the numbers follow from the data (give {})"


def verify_path(path: Path, data: tuple[str, ...], trust: Sequence[Path], *, recompute: bool) -> Audit:
    """Verify the job, run, group or PDF at `path`, and return the audit.

    Results are recomputed from `data` or, with `recompute`, from the job's kept data. With the certificates in
    `trust`, there must be a signature, and each approval must have one that chains to them and names the approver.
    """
    if data and recompute:
        raise InputError("--recompute uses the data in the archive. Give either that or --data.")
    roots, is_job = load_trust_roots(trust), is_job_dir(path)
    if is_job and data:
        raise InputError(f"--data belongs to one run. Name it, such as {path / 'latest'}, or use --recompute.")
    audit = _verify_job(History(path), roots, recompute) if is_job else _verify_run(path, data, roots, recompute)
    if roots and not (audit.has_trusted_signature or audit.differences):
        audit.differences.append("it has no signature to check against --trust")
    return audit


def _verify_run(path: Path, data: tuple[str, ...], roots: TrustRoots, recompute: bool) -> Audit:
    audit, reports = inspect_run(path)
    if path.is_file():
        check_copy(path, roots, audit)
    location = next(filter(None, map(locate_run, (path, *path.resolve().parents[:2]))), None)
    history = History(location[0]) if location else None
    if history and location:
        audit.differences += check_link(history, location[1])
        check_approvals(history, location[1], roots, audit)
        check_kept_data(history, [location[1]], audit)
        audit.unchecked.append(f"the job's other runs (verify {history.directory})")
    has_kept_data = bool(history and location and history.journal.runs[location[1]].files)
    if recompute and not has_kept_data:
        raise InputError(f"The archive keeps no data for {path}. Give it with --data, and set keep_data in the job.")
    if history and location and recompute:
        _recompute_kept(history, location[1], path, reports, audit)
    elif data and reports:
        recompute_run(path, reports, data, audit)
    else:
        audit.unchecked.append(NOT_RECOMPUTED.format("--recompute" if has_kept_data else "--data"))
    return audit


def _verify_job(history: History, roots: TrustRoots, recompute: bool) -> Audit:
    audit, names, journal = Audit(), history.list_runs()[::-1], history.journal
    check_order(history, audit)
    check_kept_data(history, names, audit)
    recomputed = sum(bool(journal.runs[name].files) for name in names) if recompute else 0
    for name in names:
        run_audit = _verify_job_run(history, name, recompute)
        audit.differences += (f"{name}: {line}" for line in run_audit.differences)
        audit.tolerated += (f"{name}: {line}" for line in run_audit.tolerated)
        audit.notes += (f"{name}: {line}" for line in run_audit.notes if run_audit.differences or run_audit.tolerated)
        audit.unchecked += run_audit.unchecked
    for name in journal.approvals:
        check_approvals(history, name, roots, audit)

    if not audit.differences:
        suffix = f" Recomputed from kept data: {recomputed:,}." if recompute else ""
        audit.notes.append(f"Runs that match their manifests, in order and with no gap: {len(names):,}.{suffix}")
        audit.notes.append(f"The journal ends in {journal.head}. Keep that elsewhere, to prove later what it held.")
    if unchained := sum(not record.name for name in names if (record := history.get_record(name))):
        audit.unchecked.append(f"gaps among the {unchained:,} runs of Leastwise 0.1.0 before {JOURNAL} was begun")
    if recomputed < len(names):
        option = f"--data, one run at a time: {len(names) - recomputed:,} keep none" if recompute else "--recompute"
        has_kept_data = any(event.files for event in journal.runs.values())
        audit.unchecked.append(NOT_RECOMPUTED.format(option if has_kept_data else "one run and its --data"))
    if roots and (unapproved_count := sum(name not in journal.approvals for name in names)):
        audit.unchecked.append(f"signatures of the runs that have no approval ({unapproved_count:,} of {len(names):,})")
    audit.unchecked.append("the history's index.html")
    return audit


def _verify_job_run(history: History, name: str, recompute: bool) -> Audit:
    run, event = history.directory / name, history.journal.runs[name]
    if not run.is_dir():
        failed = f" It had failed {', '.join(event.failed_gates)}." if event.failed_gates else ""
        return Audit([f"the run is missing, and no pruning is recorded.{failed}".rstrip(".")])
    try:
        audit, reports = inspect_run(run)
    except LaterFormatError:
        raise
    except InputError:
        return Audit(["its directory contains no readable run"])
    audit.differences += (*check_link(history, name), *_check_baselines(history, name, reports))
    if recompute and event.files:
        _recompute_kept(history, name, run, reports, audit)
    return audit


def _check_baselines(history: History, name: str, reports: StoredReports) -> set[str]:
    """Return the faults in the baseline name and hash that each of `reports` stores, as those of 0.1.0 also do."""
    faults = set()
    for stored in reports.values():
        against = stored.results.changes.against if stored.results.changes else None
        if against and not against.is_baseline and against.name in history.journal.runs:
            manifest = read_manifest(history.directory / against.name) or {}
            hashes = {digest for file, digest in manifest.items() if file.endswith(RESULTS)}
            if against.name >= name or (hashes and against.sha256 not in hashes):
                faults.add(f"it was compared with {against.name}, and that directory now contains another run")
    return faults


def _recompute_kept(history: History, name: str, path: Path, reports: StoredReports, audit: Audit) -> None:
    record = history.get_record(name)
    if record and reports and all((history.directory / file.path).is_file() for file in record.data):
        with restore_data(history.directory, record.data) as sources:
            recompute_run(path, reports, sources, audit)
