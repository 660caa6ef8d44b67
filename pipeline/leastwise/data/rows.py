"""Cleaned rows: the output of the reading stage and the input of the statistics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats, Ints, Mask, hash_to_unit_interval
from leastwise.results.data import Reason


@dataclass(frozen=True)
class LabelColumn:
    """A column of labels. Each block has its own `levels`, which are distinct, unordered and not all in use."""

    codes: Ints  # -1 is missing
    levels: pa.StringArray

    def __getitem__(self, index: Ints | Mask | slice) -> LabelColumn:
        return LabelColumn(self.codes[index], self.levels)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Concatenate `parts`, and recode them against the union of their levels."""
        encoded = pa.concat_arrays([part.levels for part in parts]).dictionary_encode()
        recoded = np.split(encoded.indices.to_numpy(), np.cumsum([len(part.levels) for part in parts[:-1]], dtype=int))
        codes = [np.concatenate([mapping, [-1]])[part.codes] for part, mapping in zip(parts, recoded, strict=True)]
        return cls(np.concatenate(codes), encoded.dictionary)

    def drop_unused_levels(self) -> LabelColumn:
        """Return the column without the levels that no row has."""
        used, codes = np.unique(np.concatenate([self.codes, [-1]]), return_inverse=True)
        return LabelColumn(codes[:-1] - 1, self.levels.take(used[1:]))

    def count_levels(self) -> dict[str, int]:
        """Return the row count of each level that occurs."""
        counts = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]
        present = np.flatnonzero(counts)
        return dict(zip(self.levels.take(present).to_pylist(), counts[present].tolist(), strict=True))

    def get_level_indices(self, levels: tuple[str, ...]) -> Ints:
        """Return the index of each row's label in `levels`, or -1 if it is missing or not among them."""
        indices = {level: index for index, level in enumerate(levels)}
        return np.array([*(indices.get(level, -1) for level in self.levels.to_pylist()), -1])[self.codes]


@dataclass(frozen=True)
class Rows:
    """Columns by their names in the file. One column may be held both as numbers and as labels."""

    row_numbers: Ints  # From 1 under the header, counting rows that are left out
    numbers: Mapping[str, Floats]  # NaN is missing; a date counts days from 1970-01-01
    labels: Mapping[str, LabelColumn]
    # For each derived column, the masks of its missing values by reason. Slices and concatenations drop them.
    missing_reasons: Mapping[str, Mapping[tuple[Reason, str | None], Mask]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, index: Ints | Mask | slice) -> Rows:
        numbers = {name: values[index] for name, values in self.numbers.items()}
        return Rows(self.row_numbers[index], numbers, {name: labels[index] for name, labels in self.labels.items()})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Concatenate `parts`, which must have the same columns."""
        numbers = {name: np.concatenate([part.numbers[name] for part in parts]) for name in parts[0].numbers}
        labels = {name: LabelColumn.concatenate([part.labels[name] for part in parts]) for name in parts[0].labels}
        return cls(np.concatenate([part.row_numbers for part in parts]), numbers, labels)

    def to_arrow(self) -> pa.Table:
        """Return an Arrow table. Column names have the prefix `n` for numbers and `l` for labels."""
        columns = {"row": self.row_numbers} | {f"n{name}": values for name, values in self.numbers.items()}
        for name, labels in self.labels.items():
            codes = pa.array(labels.codes.astype(np.int32), mask=labels.codes < 0)
            columns[f"l{name}"] = pa.DictionaryArray.from_arrays(codes, labels.levels)
        return pa.table(columns)

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        """Restore rows from a `table` that `to_arrow` returned."""
        numbers, labels = {}, {}
        for key, column in zip(table.column_names[1:], table.columns[1:], strict=True):
            if key[0] == "n":
                numbers[key[1:]] = column.to_numpy()
            else:
                encoded = column.combine_chunks()
                labels[key[1:]] = LabelColumn(encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary)
        return cls(table.column(0).to_numpy(), numbers, labels)


def hash_labels(labels: pa.StringArray, seed: int) -> Floats:
    """Hash each of `labels` to [0, 1) under `seed`, by tabulation: a sum of one random number per (offset, byte)."""
    labels = labels.cast(pa.large_string())
    _, offsets, data = labels.buffers()
    ends = np.frombuffer(offsets, np.int64)[labels.offset : labels.offset + len(labels) + 1]
    text = np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]]
    ends = ends - ends[0]
    sums, active = np.zeros(len(labels), np.uint64), np.flatnonzero(ends[1:] > ends[:-1])
    cursors, stops, totals = ends[active], ends[active + 1], sums[active]
    for offset in range(np.diff(ends).max(initial=0)):
        byte_hashes = (hash_to_unit_interval(np.arange(256) + offset * 256, 0) * 2.0**53).astype(np.uint64)
        totals += byte_hashes.take(text.take(cursors))
        cursors += 1
        if (done := cursors == stops).any():
            sums[active[done]] = totals[done]
            active, cursors, stops, totals = (values[~done] for values in (active, cursors, stops, totals))
    return hash_to_unit_interval(sums, seed)
