"""Tables whose fields are aligned with spaces, where a cell may be blank or hold a space of its own."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile

from leastwise.data.sources.layout import RULE, VALUE
from leastwise.data.sources.names import fold_words

MAX_HEADER_CANDIDATES = 10
TWO_CELLS = re.compile(r".*  .*|[-+]?[\d.,]+ [-+]?[\d.,]+")


@dataclass(frozen=True)
class FixedWidth:
    """The column boundaries of a fixed-width table."""

    boundaries: tuple[int, ...]  # the offsets at which the second and later columns start

    def split_line(self, line: str) -> list[str]:
        """Return the fields of `line`. If its text crosses a boundary, it is split at whitespace instead."""
        if any(" " not in line[i - 1 : i + 1] for i in self.boundaries if i < len(line)):
            return line.split()
        return [line[start:stop].strip() for start, stop in pairwise((0, *self.boundaries, None))]

    def to_tab_separated(self, text: str) -> str:
        """Return `text` with the fields of each line separated by tabs."""
        return re.sub(r"[^\r\n]+", lambda line: "\t".join(self.split_line(line[0])), text)


def detect_fixed_width(lines: Sequence[str], required: Collection[str]) -> FixedWidth | None:
    """Return the columns under a line of `lines` that names a `required` one, or None if whitespace splits alike."""
    lines = [line.rstrip() for line in lines]
    candidates = (i for i, line in enumerate(lines) if any(name in fold_words(line) for name in required or [""]))
    for index in islice(candidates, MAX_HEADER_CANDIDATES):
        below = [line for line in lines[index + 1 :] if not RULE.fullmatch(line)]
        body = list(takewhile(bool, below[1:] if below[:1] == [""] else below))
        while body and (not _has_value(body[-1]) or re.match(r"\(|\w+:", body[-1])) and "  " not in body[-1]:
            body.pop()  # a closing note
        table = [lines[index], *body]
        has_tabs = re.search(r"[\t;|]", lines[index]) or any("\t" in line for line in body)
        if not body or has_tabs or not any("  " in line for line in table):
            continue
        columns = _infer_columns(lines[index], body)
        rows = [columns.split_line(line) for line in table]
        words = [line.split() for line in table]
        has_required = not required or any(fold_words(name) in required for name in rows[0])
        is_named = has_required and not any(name.endswith(",") for name in rows[0])
        is_split = not any(TWO_CELLS.fullmatch(cell) or cell.startswith('"') for row in rows[1:] for cell in row)
        keeps_width = len(set(map(len, words))) > 1 or len(words[0]) == len(rows[0])
        if columns.boundaries and is_named and is_split and keeps_width:
            return columns if rows != words else None
    return None


def _infer_columns(header: str, body: Sequence[str]) -> FixedWidth:
    """Place a boundary wherever `header` and all of `body` are blank, but not inside a name or label of two words."""

    def is_flush_left(span: range) -> bool:
        return all(line[span.start] != " " for line in [header, *body] if line[span.start : span.stop].strip())

    named, filled = _find_nonblank_offsets([header]), _find_nonblank_offsets(body)
    mask = "".join("x" if i in named or i in filled else " " for i in range(max(named | filled) + 1))
    spans = [range(*match.span()) for match in re.finditer("x+", mask)]
    i = 0
    while i < len(spans) > 1:
        span = spans[i]
        span_lines = [line for line in [header, *body] if line[span.start : span.stop].strip()]
        joins_left = i > 0 and all(re.fullmatch(r"\S \S", line[span.start - 2 : span.start + 1]) for line in span_lines)
        joins_right = all(re.fullmatch(r"\S \S", line[span.stop - 1 : span.stop + 2]) for line in span_lines)
        # Row names have no heading. Words that repeat, one space before more text, begin a label instead.
        starts = {line[: span.stop].strip() for line in body}
        is_row_names = i == 0 and "" not in starts
        is_row_names &= len(starts) == len(body) or not joins_right or not _has_only_words(span, body)
        if (named.isdisjoint(span) and not is_row_names) or (filled.isdisjoint(span) and (joins_left or joins_right)):
            i -= i > 0 and (not joins_right or (joins_left and _has_only_words(spans[i - 1], body)))
            spans[i : i + 2] = [range(spans[i].start, spans[i + 1].stop)]
        else:
            i += 1

    # Later lines may have longer cells, which grow away from the side that they are aligned on.
    return FixedWidth(tuple(right.start if is_flush_left(right) else left.stop for left, right in pairwise(spans)))


def _has_only_words(span: range, body: Sequence[str]) -> bool:
    return not any(VALUE.fullmatch(line[span.start : span.stop].strip()) for line in body)


def _find_nonblank_offsets(lines: Sequence[str]) -> set[int]:
    return {index for line in lines for index, character in enumerate(line) if character != " "}


def _has_value(line: str) -> bool:
    return any(map(VALUE.fullmatch, line.split()))
