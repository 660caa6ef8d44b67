"""Scans the blocks in order, and parses plainly numeric text columns directly to floats.

This fast path avoids analyzing the format of each cell. It applies to a column once the first block has shown its
decimal point, and for as long as the column holds only plain numbers. Cells parsed this way are no evidence of the
decimal mark, so they are rescanned if other cells contradict it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from leastwise.data.cells.style import TypeEvidence
from leastwise.data.scan import BlockScan, Scanner, ScanTask
from leastwise.engine.runner import Runner


def scan_blocks(tasks: Sequence[ScanTask], scanner: Scanner, runner: Runner) -> Iterator[BlockScan]:
    """Yield the scan of each of `tasks`, in order."""
    (first_scan,) = runner.map(scanner.scan_block, tasks[:1], "Reading")
    yield first_scan
    float_columns = _select_float_columns(first_scan)
    # The generator is lazy, so it sees `float_columns` shrink. The first block of each file is always scanned in full.
    later_tasks = (task if task.starts_file else replace(task, float_columns=float_columns) for task in tasks[1:])
    for scan in runner.map(scanner.scan_block, later_tasks, "Reading", total=len(tasks) - 1):
        float_columns &= scan.plain
        yield scan


def has_decimal_point(evidence: TypeEvidence) -> bool:
    """Return whether `evidence` establishes a decimal point, so that further cells with one cannot change the style."""
    return evidence.marks.flipped is False and not evidence.marks.is_weak and "," not in evidence.ambiguous_marks


def _select_float_columns(first_scan: BlockScan) -> frozenset[int]:
    numeric = {index: column for index, column in enumerate(first_scan.columns) if column.style.form == "number"}
    if any(column.style.flipped for column in numeric.values()):
        return frozenset()
    has_point = {i for i, scan in numeric.items() if has_decimal_point(scan.evidence) and not scan.style.missing}
    return first_scan.plain & has_point
