"""Datasets that are directories of files, as Spark, Hive and pyarrow write them."""

import re
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from leastwise.errors import InputError

NOT_DATA = re.compile(r"\.|~\$|_(SUCCESS|temporary|(common_)?metadata|(started|committed)_.*)$")
TABLE_LOGS = frozendict({"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"})
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def list_dataset_files(directory: Path) -> list[Path]:
    """Return the data files of a `directory` that is one table: partitioned, marked `_SUCCESS`, or all Parquet."""
    for log, kind in TABLE_LOGS.items():
        if any(directory.glob(log)):
            raise InputError(f"{directory} is a {kind} table, whose files hold deleted rows too. Export it as Parquet.")
    is_complete = (directory / "_SUCCESS").exists()
    files, pending = [], [directory]
    while pending:
        for path in (path for path in pending.pop().iterdir() if not NOT_DATA.match(path.name)):
            if path.is_dir() and "=" in path.name:
                pending.append(path)
            elif path.is_file() and (is_complete or path.parent != directory or path.suffix in (".parquet", ".pq")):
                files.append(path)
            else:
                pattern = directory / ("*.parquet" if any(directory.glob("*.parquet")) else "*.csv")
                raise InputError(f"{directory} is a directory. Name a file, or a pattern such as '{pattern}'.")
    if not files:
        raise InputError(f"{directory} is a directory with no data in it. Check the path.")
    return files


def get_partition_directories(path: Path) -> tuple[str, ...]:
    """Return the `key=value` directories that directly enclose `path`, outermost first."""
    return tuple(takewhile(lambda name: "=" in name[1:], reversed(path.parent.parts)))[::-1]


def parse_partition_values(name: str) -> dict[str, str | None]:
    """Return the partition columns and their values in a `name` such as `year=2024/part-0.parquet`."""
    pairs = (directory.split("=", 1) for directory in name.split("/")[:-1])
    return {unquote(key): None if value == NULL_PARTITION else unquote(value) for key, value in pairs}
