"""Detects a file's format from its content, and rejects the settings that do not apply to it."""

import re
from collections.abc import Collection
from typing import Literal

from leastwise.data.sources.delimited import read_delimited
from leastwise.data.sources.files import SQLITE_START, FileVersion, find_files, wrap_read_errors
from leastwise.data.sources.parts import SourceTable
from leastwise.data.sources.request import ReadRequest
from leastwise.data.sources.streams import DECOMPRESSION_ERRORS, Stream, decompress_stream
from leastwise.errors import InputError
from leastwise.settings import Settings
lazy from leastwise.data.sources.columnar import read_feather, read_parquet
lazy from leastwise.data.sources.database import read_database
lazy from leastwise.data.sources.jsonlines import read_json
lazy from leastwise.data.sources.readstat_formats import read_statistical_file
lazy from leastwise.data.sources.workbook import read_workbook

Format = Literal[
    "text", "json", "workbook", "parquet", "feather", "dta", "sav", "por", "sas7bdat", "xport", "database", "frame"
]

# Each has a control byte or is long, so that no column name matches it.
SIGNATURES: tuple[tuple[Format, bytes], ...] = (
    ("parquet", rb"PAR1[\x15\0]"),
    ("feather", rb"ARROW1\0|\xff{4}"),
    ("workbook", rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    ("database", SQLITE_START),
    ("dta", rb"<stata_dta><header>|[\x68-\x73][\x01\x02]\x01"),
    ("sav", rb"\$FL[23].{60}([\x02\x03]\0{3}|\0{3}[\x02\x03])"),
    ("por", rb".{40}ASCII SPSS PORT FILE"),
    ("sas7bdat", rb"\0{12}\xc2\xea\x81\x60"),
    ("xport", rb"HEADER RECORD\*{7}LIB"),
)
TEXT_START = rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*"
JSON_START = rb'(?:(?:#|//|```).*\s+)*+(\[\s*)?\{\s*("(?:[^"\\]|\\.)*"\s*:|\})'
APPLIES_TO: frozendict[str, tuple[str, Collection[Format]]] = frozendict(
    query=("a database, or files given by their paths", ["database"]),  # `read_table` takes a query over files.
    sheet=("a workbook", ["workbook"]),
    header_row=("a text table or a workbook", ["text", "workbook"]),
    separator=("a text table", ["text"]),
    quotes=("a text table", ["text"]),
    encoding=("text, or a Stata, SPSS or SAS file", ["text", "json", "dta", "sav", "sas7bdat", "xport"]),
)


def reject_inapplicable_settings(settings: Settings, name: str, formats: Collection[Format]) -> None:
    """Raise InputError if one of `settings` applies to none of `formats`: the report would list it as if it had."""
    for key in _find_inapplicable_settings(settings, formats):
        is_fit = settings.target or settings.formula
        advice = " To fit a model on only some rows, use --where." if key == "query" and is_fit else ""
        kind, _ = APPLIES_TO[key]
        raise InputError(f"The setting {key!r} applies only to {kind}, and {name} is not one. Remove it.{advice}")


def reset_inapplicable_settings(settings: Settings) -> Settings:
    """Return `settings` with those reset that apply to none of its files. A stored run may hold some."""
    formats = {detect_format(Stream.from_file(FileVersion.from_path(path))) for path in find_files(settings) or ()}
    return settings.model_copy(update=_find_inapplicable_settings(settings, formats)) if formats else settings


def _find_inapplicable_settings(settings: Settings, formats: Collection[Format]) -> dict[str, object]:
    """Return the default of each of `settings` that is set and applies to none of `formats`."""
    keys = (key for key, (_, applicable) in APPLIES_TO.items() if set(formats).isdisjoint(applicable))
    defaults = {key: Settings.model_fields[key].default for key in keys}
    return {key: default for key, default in defaults.items() if getattr(settings, key) != default}


def detect_format(stream: Stream) -> Format:
    """Return the format of `stream`, from its first bytes after decompression."""
    with wrap_read_errors(stream.name, *DECOMPRESSION_ERRORS):
        head = decompress_stream(stream).read_head(4096)
    for file_format, signature in SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            return file_format
    text = head.replace(b"\0", b"")
    if re.match(TEXT_START + rb"(?i:<(!doctype|html|\?xml|table)(\s|>(?![,;|]))|%PDF-\d\.\d)", text):
        raise InputError(f"{stream.name} is a web page or a document, not a table. Export it as CSV or Excel.")
    return "json" if re.match(TEXT_START + JSON_START, text) else "text"


def read_stream(stream: Stream, request: ReadRequest) -> SourceTable:
    """Open the table in `stream` with the reader for its format, whose library is imported only then."""
    file_format = detect_format(stream)
    with wrap_read_errors(stream.name, UnicodeError, RecursionError, *DECOMPRESSION_ERRORS):
        stream = decompress_stream(stream)
        match file_format:
            case "text":
                return read_delimited(stream, request)
            case "json":
                return read_json(stream, request)
            case "parquet" | "feather":
                return (read_parquet if file_format == "parquet" else read_feather)(stream, request)
            case "workbook":
                return read_workbook(stream, request)
            case "database":
                if stream.file is None:
                    raise InputError(f"{stream.name} holds a SQLite database. Save it as a plain file, and name that.")
                return read_database(stream.file.path, request)[0]
            case _:
                return read_statistical_file(file_format, stream, request)
