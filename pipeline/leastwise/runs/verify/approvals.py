"""Checks approvals: that each copy is of its run and states what the journal does, and who signed it."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from leastwise.errors import MachineError
from leastwise.results.runs import Event
from leastwise.runs.archive.approved_copy import ApprovalRecord, list_report_pdfs, read_approval_record
from leastwise.runs.archive.certificates import normalize_name
from leastwise.runs.archive.history import History
from leastwise.runs.archive.journal import JOURNAL, Journal
from leastwise.runs.archive.manifest import find_file_fault
from leastwise.runs.archive.signing import TrustRoots, read_signatures
from leastwise.runs.verify.audit import Audit
from leastwise.runs.verify.chain import describe_event

STATED_FIELDS = ("run", "manifest", "name", "time", "note", "certificate")


@dataclass
class Evidence:
    """What the copies of one approval show."""

    faults: list[str] = field(default_factory=list)  # of integrity, which always fail the verification
    trust_faults: list[str] = field(default_factory=list)  # why the approver's name is not proven
    notes: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


def check_approvals(history: History, run: str, roots: TrustRoots, audit: Audit) -> None:
    """Check the approvals of `run`, and add the outcome to `audit`. With `roots`, each must be proven by a signature.

    The journal is append-only, so an unproven approval is corrected by a later, proven one that has the same name or
    certificate.
    """
    checked = [(event, _collect_evidence(history, event, roots)) for event in history.journal.approvals.get(run, ())]
    for index, (event, evidence) in enumerate(checked, 1):
        proven = (later for later, result in checked[index:] if not (result.faults or result.trust_faults))
        if roots and evidence.trust_faults and not evidence.faults and any(_is_same_approver(event, e) for e in proven):
            audit.notes.append(f"A later signed approval of {run} replaces the unproven one at {event.time}.")
        else:
            _report_evidence(event, evidence, roots, audit)


def check_copy(path: Path, roots: TrustRoots, audit: Audit) -> None:
    """Check the approval and the signatures of the PDF at `path`, if it has any, and add the outcome to `audit`."""
    pdf, evidence = path.read_bytes(), Evidence()
    record, journal_entry = read_approval_record(pdf), _find_journal_entry(path.resolve())
    if journal_entry and hashlib.sha256(pdf).hexdigest() != journal_entry[1]:
        evidence.faults.append(f"{path.name} is not the copy that {JOURNAL} records")
    if record and not _starts_with_report(pdf, record.report_size, record.report_sha256):
        evidence.faults.append(f"{path.name} is not a copy of the report that was approved")
    approval = record or (journal_entry[0] if journal_entry else None)
    if b"/ByteRange" in pdf or (approval and approval.certificate):
        _check_signatures(path.name, pdf, approval, roots, evidence)
    elif approval:
        evidence.trust_faults.append("it is not signed")
    else:
        return
    _report_evidence(approval, evidence, roots, audit)


def _find_journal_entry(path: Path) -> tuple[Event, str] | None:
    """Return the approval that lists the file at `path`, with the file's hash, if that is in a job directory."""
    for directory in path.parents[2:4]:  # A group adds one level.
        name = path.relative_to(directory).as_posix()
        for events in Journal.from_directory(directory).approvals.values():
            if event := next((event for event in events if name in event.files), None):
                return event, event.files[name]
    return None


def _is_same_approver(event: Event, signed: Event) -> bool:
    return normalize_name(event.name) == normalize_name(signed.name) or event.certificate == signed.certificate


def _report_evidence(
    approval: Event | ApprovalRecord | None, evidence: Evidence, roots: TrustRoots, audit: Audit
) -> None:
    label = f"the approval of {approval.run} in the name of {approval.name!r}" if approval else "the signer"
    audit.differences += evidence.faults
    audit.unchecked += evidence.unchecked
    if evidence.faults:
        return
    trust_faults = dict.fromkeys(evidence.trust_faults)
    if roots and trust_faults:
        audit.differences += (f"{label} is not proven: {fault}" for fault in trust_faults)
        return
    audit.notes += [f"{approval.run} was approved {describe_event(approval)}"] if approval else []
    audit.notes += evidence.notes
    audit.unchecked += (f"who made {label} ({fault})" for fault in trust_faults)
    audit.has_trusted_signature |= bool(roots)


def _collect_evidence(history: History, event: Event, roots: TrustRoots) -> Evidence:
    evidence, run = Evidence(), history.journal.runs.get(event.run)
    if not run or event.manifest != run.manifest:
        return Evidence([f"the approval of {event.run} by {event.name} is of another run"])
    copies = history.journal.get_copies(event)
    reports = {path: path.split("/", 2)[-1] for path in copies}
    directory, is_pruned = history.directory / event.run, event.run in history.journal.pruned
    report_hashes = {} if is_pruned else list_report_pdfs(directory)
    if not (event.certificate and copies):
        evidence.trust_faults.append("it is not signed")
    if copies and not is_pruned and directory.is_dir() and set(reports.values()) != report_hashes.keys():
        evidence.faults.append(f"the approval of {event.run} by {event.name} does not have a copy of each report")
    for path, digest in copies.items():
        if fault := find_file_fault(history.directory, path, digest):
            evidence.faults.append(str(fault))
            continue
        pdf, original = (history.directory / path).read_bytes(), directory / reports[path]
        if original.is_file() and not _starts_with_report(
            pdf, original.stat().st_size, report_hashes.get(reports[path])
        ):
            evidence.faults.append(f"{path} is not a copy of the run's {reports[path]}")
        evidence.faults += _compare_record(path, read_approval_record(pdf), event)
        if event.certificate:
            _check_signatures(path, pdf, event, roots, evidence)
    return evidence


def _starts_with_report(pdf: bytes, size: int, digest: str | None) -> bool:
    return hashlib.sha256(pdf[:size]).hexdigest() == digest


def _compare_record(path: str, record: ApprovalRecord | None, event: Event) -> Iterator[str]:
    """Yield a message if the `record` in the copy at `path` differs from `event`. Only a signed copy may have none."""
    if not (record or event.certificate):
        yield f"{path} holds no record of its approval"
    elif record and (keys := [key for key in STATED_FIELDS if getattr(record, key) != getattr(event, key)]):
        yield f"{path} and {JOURNAL} differ in the approval's {', '.join(keys)}"


def _check_signatures(
    path: str, pdf: bytes, approval: Event | ApprovalRecord | None, roots: TrustRoots, evidence: Evidence
) -> None:
    """Add to `evidence` what the signatures in `pdf`, the content of the file `path`, show about `approval`."""
    try:
        signatures = read_signatures(pdf, roots)
    except MachineError as error:  # There are no `roots`, since loading them also requires pyHanko.
        evidence.unchecked.append(f"the signature of {path} ({str(error).rstrip('.')})")
        return
    if not signatures:
        evidence.faults.append(f"{path} has no signature")
    for signature in signatures:
        identity, name = signature.identity, approval.name if approval else signature.name
        if signature.fault:
            evidence.faults.append(f"{path}: {signature.fault}")
        elif approval and approval.certificate:
            if approval.certificate != identity.fingerprint:
                evidence.faults.append(f"{path}: it was signed with another certificate")
            elif (signature.name, signature.reason) != (approval.name, approval.note):
                evidence.faults.append(f"{path}: its signature states another name or note than the approval")
        if name and not identity.has_name(name):
            evidence.trust_faults.append(f"its certificate ({identity.subject}) does not name {name!r}")
        if roots and signature.trust_fault:
            evidence.trust_faults.append(f"its certificate ({identity.subject}) {signature.trust_fault}")
        evidence.notes.append(f"The signature of {path} is intact: {identity.subject}, SHA-256 {identity.fingerprint}.")
        evidence.unchecked += [] if roots else ["who issued the signer's certificate (give --trust)"]
