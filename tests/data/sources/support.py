"""Reads a source through the whole reading layer, into plain Python values."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from leastwise.data.read import read_table
from leastwise.data.table import Table, select_default_predictors
from leastwise.engine.runner import Runner
from leastwise.settings import Settings

FILES = Path(__file__).with_name("files")
X = [1.5, 2.25, 3.0, 4.75, 5.5, 7.0]
Y = [10.0, 21.0, 29.0, 42.0, 48.0, 71.0]
GROUP = ["north", "south", "north", "south", "north", "south"]
VALUES = {"x": X, "group": GROUP, "y": Y}
LINES = ["x,group,y", *(f"{x},{group},{y:g}" for x, group, y in zip(X, GROUP, Y, strict=True))]
CSV = "\n".join(LINES) + "\n"


@dataclass
class Read:
    table: Table
    runner: Runner

    def numbers(self, name):
        """The observations of a column, with None for missing."""
        return self._column(name, lambda rows: [None if np.isnan(v) else v for v in rows.numbers[name].tolist()])

    def labels(self, name):
        def decode_labels(rows):
            levels = [*rows.labels[name].levels.to_pylist(), None]
            return [levels[code] for code in rows.labels[name].codes]

        return self._column(name, decode_labels, as_labels=True)

    @property
    def values(self):
        columns = self.table.columns.items()
        return {n: self.numbers(n) if c.kind in ("number", "date") else self.labels(n) for n, c in columns}

    @property
    def left_out(self):
        result = {}
        for block in self.table.select_columns((), (), self.runner):
            for reason, rows in block.get_non_data_rows().items():
                result.setdefault(reason, []).extend(rows.tolist())
        return result

    def predictors(self, *reserved):
        return select_default_predictors(self.table, reserved)[0]

    def passed_over(self):
        return {decision.column: decision.value for decision in select_default_predictors(self.table, ())[1]}

    def decision(self, kind):
        (result,) = self.decisions(kind)
        return result

    def decisions(self, kind):
        return [decision for decision in self.table.decisions if decision.kind == kind]

    def _column(self, name, extract, as_labels=False):
        excluded = {row for rows in self.left_out.values() for row in rows}
        blocks = self.table.select_columns(*(((), [name]) if as_labels else ([name], ())), self.runner)
        pairs = (
            pair
            for rows in (block.read_rows() for block in blocks)
            for pair in zip(rows.row_numbers, extract(rows), strict=True)
        )
        return [value for row, value in pairs if row not in excluded]


def make_reader(directory, runner):
    def read(content=None, *, name="data.csv", like=None, **settings):
        """Read text or bytes as a file, a data frame as it is, or else the `source` setting."""
        if isinstance(content, str | bytes):
            (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
            content, settings["source"] = None, directory / name
        return Read(read_table(content, Settings.parse(settings), runner, like), runner)

    return read


def column(*cells, name="v", separator=","):
    """A file with these cells beside a column of whole numbers."""
    rows = (f'{number * 7 % 11}{separator}"{cell}"' for number, cell in enumerate(cells))
    return "\n".join([f"other{separator}{name}", *rows, ""])
