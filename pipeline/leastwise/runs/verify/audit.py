"""The result of `verify`."""

from dataclasses import dataclass, field


@dataclass
class Audit:
    """The messages that verification collects, by category."""

    differences: list[str] = field(default_factory=list)  # Any entry fails the verification.
    tolerated: list[str] = field(default_factory=list)  # differences allowed between releases or library versions
    notes: list[str] = field(default_factory=list)  # what was checked, and any known cause
    unchecked: list[str] = field(default_factory=list)
    has_trusted_signature: bool = False  # True once a signature is proven against --trust
    is_same_software: bool = True  # False if the run is recomputed with other software versions
