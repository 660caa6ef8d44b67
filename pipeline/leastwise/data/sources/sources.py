"""Opens the source that the settings name, and aligns the columns of its files."""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from leastwise.data.sources import files
from leastwise.data.sources.arrow import hash_table
from leastwise.data.sources.datasets import parse_partition_values
from leastwise.data.sources.files import FileVersion, wrap_read_errors
from leastwise.data.sources.formats import detect_format, read_stream, reject_inapplicable_settings
from leastwise.data.sources.frames import read_frame
from leastwise.data.sources.names import deduplicate_names, match_names, normalize_text
from leastwise.data.sources.parts import MAX_COLUMNS, UNSUPPORTED_ON_DASK, ReorderedReader, Source, SourceTable
from leastwise.data.sources.request import ReadRequest, make_request
from leastwise.data.sources.streams import Stream
from leastwise.data.sources.urls import INVALID_URL, is_database_url
from leastwise.engine.runner import Runner
from leastwise.errors import InputError, explain_temp_file_errors
from leastwise.results.reading import Column, Decision, Input
from leastwise.settings import Settings
lazy from leastwise.data.sources.database import read_database

STDIN = "standard input"


def open_source(frame: object, settings: Settings, runner: Runner, like: Mapping[str, Column] | None = None) -> Source:
    """Open `frame`, or the source in `settings` if it is None. `like` has the columns of an earlier table."""
    request = make_request(settings, runner, like or {})
    paths = files.find_hashable_files(settings) if frame is None else None
    if runner.store is None and not paths:
        raise InputError(UNSUPPORTED_ON_DASK)
    if settings.source_env and (settings.source or frame is not None):
        raise InputError("Give either a source or source_env, not both.")
    if frame is not None:
        reject_inapplicable_settings(settings, "a table in memory", ["frame"])
        return _hash_and_join([(table := read_frame(frame), table)], settings)
    if paths:
        versions = files.get_file_versions(settings, paths)
        formats = {detect_format(Stream.from_file(version)) for version in versions}
        reject_inapplicable_settings(settings, versions[0].name, formats)
        hashes = [runner.executor.submit(files.fingerprint_file, version, runner.cancellation) for version in versions]
        read = partial(_read_file, replace(request, file_count=len(paths)))
        tables = list(map(read, versions) if runner.store else runner.map(read, versions, "Opening"))
        return _join_tables(tables, settings, lambda: tuple(future.result() for future in hashes))
    if addresses := _get_database_addresses(settings):
        reject_inapplicable_settings(settings, "the database", ["database"])
        return _hash_and_join([read_database(address, request) for address in addresses], settings)
    if len(settings.source) != 1:
        raise InputError("Name one source: a file, several files, a database URL, or - for standard input.")
    if settings.source == ("-",):
        return _read_pipe(STDIN, sys.stdin.buffer, request)
    pipe = Path(settings.source[0])
    with wrap_read_errors(pipe.name), pipe.open("rb") as file:
        return _read_pipe(pipe.name, file, request)


def _get_database_addresses(settings: Settings) -> Sequence[str | Path]:
    if settings.source_env:
        if address := os.environ.get(settings.source_env):
            return [address]
        variable = f" {settings.source_env}" if settings.source_env.isidentifier() else " that source_env names"
        raise InputError(f"The environment variable{variable} is not set. Set it to the database URL.")
    if not any(map(is_database_url, settings.source)):
        return files.find_files(settings) or ()  # SQLite files with a write-ahead log
    if re.match(r"https?:|ftp:|s3:|gs:", settings.source[0]):
        raise InputError("Leastwise does not download data. Save the file, and give its path.")
    if len(settings.source) > 1:
        raise InputError(INVALID_URL)
    return settings.source


def _read_file(request: ReadRequest, file: FileVersion) -> SourceTable:
    with file.guard_version():
        table = read_stream(Stream.from_file(file), request)
    partitions = parse_partition_values(file.name)
    values = {normalize_text(key): value for key, value in partitions.items() if not match_names(key, table.names)}
    if not values:
        return table
    order = (*range(len(table.names)), *values.values())
    parts = tuple(ReorderedReader(part, order) for part in table.parts)
    decisions = (*table.decisions, *(Decision("partition", key) for key in values))
    return replace(table, names=(*table.names, *values), parts=parts, decisions=decisions)


def _read_pipe(name: str, pipe: IO[bytes], request: ReadRequest) -> Source:
    """Copy `pipe` to an anonymous temporary file, hash it, and open the copy."""

    def read_chunk() -> bytes:
        with wrap_read_errors(name):
            return pipe.read(2**20)

    with explain_temp_file_errors(), tempfile.TemporaryFile() as copy:
        hasher = hashlib.sha256()
        for data in request.track_progress(iter(read_chunk, b""), "Copying"):
            hasher.update(data)
            copy.write(data)
        copy.flush()
        inputs = (Input(name, hasher.hexdigest(), copy.tell()),)

        def reopen_copy() -> IO[bytes]:
            os.lseek(copy.fileno(), 0, os.SEEK_SET)
            return os.fdopen(os.dup(copy.fileno()), "rb")

        stream = Stream(name, reopen_copy)
        reject_inapplicable_settings(request.settings, name, [detect_format(stream)])
        return _join_tables([read_stream(stream, request)], request.settings, lambda: inputs)


def _hash_and_join(pairs: Sequence[tuple[SourceTable, SourceTable]], settings: Settings) -> Source:
    """Join the first tables of `pairs`, which have no file. Each is identified by the hash of the second's cells."""
    inputs, tables = [], [table for table, _ in pairs]
    for _, table in pairs:
        blocks = (part.read(range(len(table.names))).columns for part in table.parts)
        inputs.append(Input(table.name, hash_table(table.names, blocks), None))
    return _join_tables(tables, settings, lambda: tuple(inputs))


def _join_tables(tables: Sequence[SourceTable], settings: Settings, inputs: Callable[[], tuple[Input, ...]]) -> Source:
    tables = [_rename_columns(table, settings.rename) for table in tables]
    first = tables[0]
    name = first.name if len(tables) == 1 else f"{first.name} and {len(tables) - 1} more"
    if len(first.names) > MAX_COLUMNS:
        raise InputError(f"{first.name} has {len(first.names):,} columns, and the limit is {MAX_COLUMNS:,}.")
    if not any(table.parts for table in tables):
        raise InputError(f"{name} has {'a header but ' if first.names else ''}no rows of data. Export the data again.")
    decisions = [Decision("files", count=len(tables))] if len(tables) > 1 else []
    aligned = [first]
    for table in tables[1:]:
        if table.names != first.names:
            order = _match_columns(first, table)
            table = replace(table, names=first.names, parts=tuple(ReorderedReader(part, order) for part in table.parts))
            if (positions := [i for i in order if i is not None]) != sorted(positions):
                decisions.append(Decision("column_order", value=table.name))
        aligned.append(table)
    decisions += dict.fromkeys(decision for table in tables for decision in table.decisions)
    labeled = {entry.column for entry in decisions if entry.kind == "value_labels"}
    if mixed := [entry.column for entry in decisions if entry.kind == "value_codes" and entry.column in labeled]:
        advice = 'Set its type to "category" or "number" in a job file.'
        raise InputError(f"All the codes of {mixed[0]!r} have labels in some of the files, and not in others. {advice}")
    return Source(name, tuple(aligned), inputs, tuple(decisions))


def _rename_columns(table: SourceTable, rename: Mapping[str, str]) -> SourceTable:
    """Apply `rename` to the columns of `table`. Names that the table lacks are ignored."""
    matches = ((key, name) for old, name in rename.items() for key in match_names(old, table.names))
    mapping = {key: normalize_text(name) for key, name in matches if key != name}
    for old, name in mapping.items():
        if [*table.names, *mapping.values()].count(name) > 1 + (name in mapping):
            raise InputError(f"{table.name} would have two columns {name!r} if {old!r} were renamed. Correct [rename].")
    decisions = [replace(entry, column=mapping.get(entry.column or "", entry.column)) for entry in table.decisions]
    decisions += [Decision("renamed", name, old) for old, name in mapping.items()]
    names = tuple(mapping.get(name, name) for name in table.names)
    metadata = {mapping.get(name, name): declared for name, declared in table.metadata.items()}
    return replace(table, names=names, metadata=metadata, decisions=tuple(decisions))


def _match_columns(first: SourceTable, later: SourceTable) -> tuple[int | None, ...]:
    """Return the position in `later` of each column of `first`. Only unnamed columns may be unmatched (None)."""
    unmatched = {name: position for position, name in enumerate(deduplicate_names(later.names))}
    order: list[int | None] = []
    for name, unique in zip(first.names, deduplicate_names(first.names), strict=True):
        candidates = match_names(unique, unmatched)
        if len(candidates) != 1 and name:
            raise _make_mismatch_error(later, first, name)
        order.append(unmatched.pop(candidates[0]) if len(candidates) == 1 else None)
    if extra_names := [later.names[position] for position in unmatched.values() if later.names[position]]:
        raise _make_mismatch_error(first, later, extra_names[0])
    return tuple(order)


def _make_mismatch_error(lacking: SourceTable, having: SourceTable, column: str) -> InputError:
    advice = "Files that are read as one table need the same columns, in any order."
    return InputError(f"{lacking.name} has no column {column!r}, which {having.name} has. {advice}")
