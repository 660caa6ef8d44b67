"""A job's journal: a line of JSON for each run, approval and pruning, each chained by hash to the line before."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from leastwise.results.runs import Event

JOURNAL = "journal.jsonl"


@dataclass
class Journal:
    """An append-only event log. An unreadable line is preserved as evidence, and listed in `faults`."""

    lines: list[bytes] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    head: str = ""  # the hash of the last valid line, which depends on all earlier lines
    runs: dict[str, Event] = field(default_factory=dict)  # in the journal's order
    approvals: dict[str, list[Event]] = field(default_factory=dict)
    pruned: dict[str, Event] = field(default_factory=dict)
    last_approval_follows: str = ""  # the newest run at the time of the newest approval
    saved_count: int = 0  # number of lines saved to disk

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Read and validate the journal in the job `directory`. A missing file gives an empty journal."""
        path, journal = directory / JOURNAL, cls()
        for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), 1):
            journal.lines.append(line)
            try:
                fields = json.loads(line)
                digest, event = fields.pop("sha256"), _get_event_adapter().validate_python(fields)
            except ValueError, LookupError, TypeError, AttributeError, RecursionError:
                journal.faults.append(f"line {number} of {JOURNAL} cannot be read")
                continue
            if digest != _hash_fields(fields):
                journal.faults.append(f"line {number} of {JOURNAL}, the {event.kind} of {event.run}, was edited")
                continue
            if event.follows != journal.head:
                journal.faults.append(f"{JOURNAL} has a gap before line {number}, the {event.kind} of {event.run}")
            journal._index_event(event, digest)
        journal.saved_count = len(journal.lines)
        return journal

    def add_event(self, event: Event) -> None:
        """Append `event` in memory, chained to the current head."""
        event = replace(event, follows=self.head)
        fields = {key: value for key, value in asdict(event).items() if value or key in ("follows", "manifest")}
        self.lines.append(json.dumps(fields | {"sha256": _hash_fields(fields)}).encode())
        self._index_event(event, _hash_fields(fields))

    def get_copies(self, event: Event) -> dict[str, str]:
        """Return the hashes by path of the approved copies of `event`. Only signed ones are kept after a pruning."""
        return event.files if event.certificate or event.run not in self.pruned else {}

    def to_bytes(self) -> bytes:
        """Return the content of the journal file."""
        return b"".join(line + b"\n" for line in self.lines)

    def _index_event(self, event: Event, digest: str) -> None:
        self.head = digest
        if event.kind == "run":
            self.runs.setdefault(event.run, event)
        elif event.kind == "pruning":
            self.pruned[event.run] = event
        else:
            self.approvals.setdefault(event.run, []).append(event)
            self.last_approval_follows = next(reversed(self.runs), "")


def _hash_fields(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


@cache
def _get_event_adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)
