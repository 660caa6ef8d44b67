"""Selects the sheet of a workbook that holds the observations, and not one that describes or summarizes them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from leastwise.data.sources.layout import MAX_BOX_ROWS, Header, HeadRow
from leastwise.data.sources.names import fold_words


@dataclass(frozen=True)
class SheetPreview[T]:
    """The first `rows` of `sheet` as text, with their `header`. `required` has the folded names that a run needs."""

    sheet: T
    cell_count: int
    rows: Sequence[Sequence[str]]
    header: Header
    required: Collection[str]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The folded column names."""
        return tuple(map(fold_words, self.header.names))

    @cached_property
    def counts(self) -> tuple[int, int]:
        """The numbers of values and of words in the required column that has most values."""
        body = self.rows[self.header.start + self.header.units_rows : self.header.end]
        positions = [i for i, name in enumerate(self.names) if name in self.required]
        columns = (HeadRow(0, [row[i] for row in body if i < len(row)]) for i in positions)
        return max(((len(column.values), len(column.words)) for column in columns), default=(0, 0))

    def lists_columns_of(self, other: SheetPreview[T]) -> bool:
        """Return whether one column holds most of the column names of `other`, as in a codebook."""
        names = set(other.names) - {""}
        columns = ({*map(fold_words, column)} for column in zip_longest(*self.rows, fillvalue=""))
        return any(len(names & column) > max(1, len(names) / 2) for column in columns)

    def summarizes(self, other: SheetPreview[T]) -> bool:
        """Return whether it has a few values where `other` has many, under another header or among words."""
        value_count, word_count = self.counts
        is_small = value_count < MAX_BOX_ROWS and 2 * value_count < other.counts[0]
        return is_small and (self.names != other.names or word_count > 0 or not value_count)


def select_sheet[T](previews: Iterable[SheetPreview[T]], *, is_fit: bool) -> T | None:
    """Return the first sheet of `previews` with a required column that describes no other, or else the largest.

    Unless `is_fit`, the rows are to be predicted, so a small sheet is no summary. `previews` is read only as needed.
    """
    seen = []
    for preview in previews:
        seen.append(preview)
        if preview.header.has_required and preview.counts[0] >= MAX_BOX_ROWS and not preview.counts[1]:
            break
    candidates = [preview for preview in seen if preview.header.has_required]
    for preview in candidates:
        others = [other for other in candidates if other is not preview]
        if not any(preview.lists_columns_of(other) or (is_fit and preview.summarizes(other)) for other in others):
            return preview.sheet
    return max(candidates or seen, key=lambda preview: preview.cell_count).sheet if seen else None
