"""Content-addressed copies of a job's data in its archive."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from leastwise.data.sources.files import find_hashable_files, make_modified_error
from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.errors import InputError, explain_temp_file_errors
from leastwise.results.reading import Input
from leastwise.results.runs import KeptFile
from leastwise.runs.archive.manifest import hash_file
from leastwise.runs.archive.workspace import guard_writes, write_durably
from leastwise.settings import Settings

DATA = "data"


def keep_data(table: Table, settings: Settings, runner: Runner, job: Path, staging: Path) -> tuple[KeptFile, ...]:
    """Copy the inputs of `table` that `job` lacks into `staging`, and return a record of each input.

    The rows of a query are stored as Parquet.
    """
    paths_by_hash = {path.stem: path for path in (job / DATA).glob("*")}

    def keep_file(source: Input, original: Path | None) -> KeptFile:
        path = paths_by_hash.get(source.sha256 or "")
        name = path.name if path else f"{source.sha256}{original.suffix if original else '.parquet'}"
        # A damaged copy is rewritten. The Parquet file of a query has no source hash to check.
        if not (path and path.is_file() and (not original or hash_file(path) == source.sha256)):
            path = paths_by_hash[source.sha256 or ""] = staging / DATA / name
            if original:
                with original.open("rb") as file:
                    write_durably(path, file)
            else:
                _write_cells(table, runner, path)
        if (digest := hash_file(path)) != source.sha256 and original:
            raise make_modified_error(source.name)
        return KeptFile(source.name, f"{DATA}/{name}", digest)

    paths = find_hashable_files(settings)
    if not paths and table.inputs[0].size is not None:
        raise InputError("keep_data cannot copy a pipe, which is read only once. Save the data in a file.")
    with guard_writes(job):
        return tuple(map(keep_file, table.inputs, paths or [None], strict=False))


def _write_cells(table: Table, runner: Runner, path: Path) -> None:
    """Write `table` as Parquet. A column whose type varies between blocks is promoted, to string if necessary."""

    def unify_fields(fields: Sequence[pa.Field]) -> pa.Field:
        try:
            return pa.unify_schemas([pa.schema([field]) for field in fields], promote_options="permissive")[0]
        except pa.ArrowInvalid, pa.ArrowTypeError:
            return fields[0].with_type(pa.string())

    blocks = table.select_columns([], [], runner)
    schema = pa.schema(map(unify_fields, zip(*(block.read_cells().schema for block in blocks), strict=True)))
    path.parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(path, schema) as writer:
        for block in blocks:
            writer.write_table(block.read_cells().cast(schema, safe=False))


@contextmanager
def restore_data(job: Path, files: Sequence[KeptFile]) -> Iterator[tuple[str, ...]]:
    """Yield temporary copies of `files` under their original names, since directory names may encode columns."""
    with tempfile.TemporaryDirectory() as temporary:
        sources = []
        with explain_temp_file_errors():
            for index, file in enumerate(files):
                head, separator, _ = file.name.partition("/")
                is_query_table = bool(separator) and "=" not in head  # A query names the dataset by this directory.
                directory = Path(temporary, "tables" if is_query_table else str(index))
                (copy := directory / file.name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(job / file.path, copy)
                if is_query_table:
                    (directory := directory / head).joinpath("_SUCCESS").touch()
                sources.append(str(directory if separator else copy))
        yield tuple(dict.fromkeys(sources))
