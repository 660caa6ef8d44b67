"""Reads the header and the rows of a Stata, SPSS or SAS file with pyreadstat.

pyreadstat holds the GIL while it makes a Python object of every cell, so the worker process reads half of a large file.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyreadstat

from leastwise.data.sources.arrow import from_python
from leastwise.engine.worker import delegate_call
from leastwise.errors import InputError

CELLS_PER_READ = 2_000_000
READ_GROWTH_DIVISOR = 16  # A read takes at least one row for every so many rows that it skips.
MIN_PARALLEL_BYTES = 32 * 2**20  # A smaller file is read before the worker has imported pyreadstat.


@dataclass(frozen=True)
class ReadStatFile:
    """The file at a path, or with the bytes, in `source`. `options` are for pyreadstat's reader of `extension`."""

    extension: str
    source: Path | bytes
    options: Mapping[str, object]

    def read_header(self) -> Any:
        """Return pyreadstat's metadata."""
        return self._read(metadataonly=True)[1]

    def read_rows(self, offset: int, limit: int) -> list[pa.Array]:
        """Return the columns of at most `limit` rows, from the row at `offset`."""
        return [from_python(cells) for cells in self._read(row_offset=offset, row_limit=limit)[0].values()]

    def iter_blocks(self, name: str, header: Any) -> Iterator[list[pa.Array]]:
        """Yield blocks of columns. Raise InputError if the file `name` has fewer rows than its `header` states."""
        step, total = max(1, CELLS_PER_READ // max(1, len(header.column_names))), 0
        for limit, columns in self._iter_reads(step):
            row_count = len(columns[0]) if columns else 0
            yield from ([column.slice(i, step) for column in columns] for i in range(0, row_count, step))
            total += row_count
            if row_count < limit:
                break
        if total < (header.number_rows or 0):
            raise InputError(f"{name} ends after {total:,} of its {header.number_rows:,} rows. Export it again.")

    def _iter_reads(self, step: int) -> Iterator[tuple[int, list[pa.Array]]]:
        """Yield the row limit and the columns of each read, without end."""
        spans = self._iter_spans(step)
        if isinstance(self.source, bytes) or self.source.stat().st_size < MIN_PARALLEL_BYTES:
            yield from ((limit, self.read_rows(offset, limit)) for offset, limit in spans)
        for first, second in itertools.batched(spans, 2, strict=True):
            with delegate_call(self.read_rows, *second) as get_result:
                reads = [(first[1], self.read_rows(*first)), (second[1], get_result())]
            yield from reads

    def _iter_spans(self, step: int) -> Iterator[tuple[int, int]]:
        """Yield each read's offset and limit. Outside Stata, skipped rows are decoded, so limits grow with offsets."""
        offset = 0
        while True:
            limit = step if self.extension == "dta" else step * (1 + offset // (READ_GROWTH_DIVISOR * step))
            yield offset, limit
            offset += limit

    def _read(self, **arguments: object) -> Any:
        # Given a path, ReadStat makes a system call for each row, which takes as long as decoding it.
        with BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb") as file:
            read = getattr(pyreadstat, f"read_{self.extension}")
            return read(file, output_format="dict", **self.options, **arguments)
