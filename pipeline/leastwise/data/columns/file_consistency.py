"""Checks that the files of one table use the same number and date conventions.

An ambiguous cell such as 5,003 is resolved from other cells. Those may be in another file only if its own file does not
contradict them and both files have the same separator, which indicates the same kind of export.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from leastwise.data.cells.style import ReadingCounts, TypeEvidence
from leastwise.data.columns.specs import ColumnSpec
from leastwise.data.columns.style_selection import ChosenStyle, FileConventions, choose_style
from leastwise.engine.summaries import merge_all

FLAGS = {"number": "--decimal", "date": "--date-order"}


@dataclass(frozen=True)
class FileEvidence:
    """The type evidence of one file, or of all the files with one separator."""

    name: str
    separator: str | None
    evidence: Sequence[TypeEvidence]  # by column
    specs: Sequence[ColumnSpec]

    @cached_property
    def conventions(self) -> FileConventions:
        """The decimal mark and date order that these columns show."""
        return FileConventions.from_columns(zip(self.evidence, self.specs, strict=True))

    def choose_column_style(self, index: int) -> ChosenStyle:
        """Choose the style of the column at `index` from this evidence alone."""
        spec = replace(self.specs[index], separator=self.separator)
        return choose_style(self.evidence[index], spec, self.conventions)


def merge_file_evidence(by_file: Sequence[TypeEvidence]) -> TypeEvidence:
    """Merge one column's evidence `by_file`.

    If every file with ambiguous cells proves a convention, the conventions of the other files are ignored.
    """

    def merge_counts(counts: Sequence[ReadingCounts]) -> ReadingCounts:
        ambiguous = [count for count in counts if count.ambiguous]
        return merge_all(ambiguous if ambiguous and all(count.proven for count in ambiguous) else counts)

    marks, orders = merge_counts([file.marks for file in by_file]), merge_counts([file.orders for file in by_file])
    return replace(merge_all(by_file), marks=marks, orders=orders)


def check_file_consistency(files: Sequence[FileEvidence], choices: Sequence[ChosenStyle]) -> list[ChosenStyle]:
    """Return `choices`, with an error on each that one of `files` would not make for its ambiguous cells."""
    if len(files) < 2:
        return list(choices)
    pools = {separator: _pool_files(files, separator) for separator in {file.separator for file in files}}

    def iter_errors(index: int, choice: ChosenStyle) -> Iterator[str]:
        for file in files:
            form, evidence = choice.style.form, file.evidence[index]
            counts = evidence.orders if form == "date" else evidence.marks
            if form == "label" or not counts.ambiguous:
                continue
            file_choice = file.choose_column_style(index)
            is_weak = counts.flipped is not None and counts.is_weak
            if not file_choice.is_determined or file_choice.is_assumed or is_weak:
                file_choice = pools[file.separator].choose_column_style(index)
            if not file_choice.is_determined or file_choice.style.flipped != choice.style.flipped:
                yield (
                    f"holds {counts.ambiguous_example!r} in {file.name}, which may not write its {form}s as "
                    "the other files do. Export them all in the same way or, if they are alike, name it with "
                    f"{FLAGS[form]}."
                )

    errors = (choice.error or next(iter_errors(index, choice), None) for index, choice in enumerate(choices))
    return [replace(choice, error=error) for choice, error in zip(choices, errors, strict=True)]


def _pool_files(files: Sequence[FileEvidence], separator: str | None) -> FileEvidence:
    pool = [file for file in files if file.separator == separator]
    return replace(pool[0], evidence=[*map(merge_all, zip(*(file.evidence for file in pool), strict=True))])
