"""Reads Stata, SPSS and SAS files through ReadStat, with their variable labels and value labels."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyreadstat

from leastwise.data.sources.arrow import format_value, from_strings
from leastwise.data.sources.declared_times import TimeFormat, find_time_format, to_counts
from leastwise.data.sources.encodings import get_codec_name
from leastwise.data.sources.files import wrap_read_errors
from leastwise.data.sources.names import fold_words, normalize_text
from leastwise.data.sources.parts import BlockReader, ColumnMetadata, RawColumns, SourceTable, store_arrays
from leastwise.data.sources.readstat_file import ReadStatFile
from leastwise.data.sources.request import ReadRequest
from leastwise.data.sources.streams import Stream
from leastwise.data.sources.xport import check_transport_file
from leastwise.errors import InputError
from leastwise.results.reading import Decision

LABEL_KINDS = ("category", "identifier", "text")
type Decoder = Callable[[pa.Array], pa.Array]
type ValueLabels = Mapping[Any, str]  # by code


@dataclass(frozen=True)
class DecodingReader:
    """Reads some columns of numbers as the labels or the times that they stand for."""

    reader: BlockReader
    decoders: Mapping[int, Decoder]  # by position

    def read(self, positions: Sequence[int]) -> RawColumns:
        """Return the columns at `positions`, decoded."""
        raw = self.reader.read(positions)
        pairs = zip(raw.columns, map(self.decoders.get, positions), strict=True)
        return RawColumns(raw.row_count, [decode(column) if decode else column for column, decode in pairs])


def read_statistical_file(extension: str, stream: Stream, request: ReadRequest) -> SourceTable:
    """Read `stream` with pyreadstat's reader for `extension`. ReadStat converts user-missing codes to nulls."""
    encoding = request.settings.encoding
    options = {"disable_datetime_conversion": True, **({"encoding": get_codec_name(encoding)} if encoding else {})}
    file = ReadStatFile(extension, stream.file.path if stream.file else stream.read_head(), options)
    # The value labels come last.
    if stream.read_head(11) == b"<stata_dta>" and b"</stata_dta>" not in _read_tail(stream):
        raise InputError(f"{stream.name} is truncated. Export it again.")

    with wrap_read_errors(stream.name, pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError):
        header = file.read_header()
        if extension == "xport":
            check_transport_file(stream, sum(header.variable_storage_width.values()))
        names = header.column_names
        declared = [header.variable_value_labels.get(name, {}) for name in names]
        used_codes: list[set[Any]] = [set() for _ in names]  # of each column that has value labels
        kinds = [request.kinds.get(fold_words(name)) for name in names]
        time_formats = _find_time_formats(extension, header, request)
        max_counts = dict.fromkeys(time_formats, 0.0)
        blocks = []
        for columns in request.track_progress(file.iter_blocks(stream.name, header), "Opening"):
            for i in time_formats:
                max_counts[i] = float(np.fmax.reduce(np.abs(to_counts(columns[i])), initial=max_counts[i]))
            blocks.append(store_arrays(columns, request.store))
            for codes, labels, column in zip(used_codes, declared, columns, strict=True):
                if labels:
                    codes.update(pc.unique(column).drop_null().to_pylist())

    coded, metadata, decisions, decoders = {}, {}, [], dict[int, Decoder]()
    for i, (name, codes, labels) in enumerate(zip(map(normalize_text, names), used_codes, declared, strict=True)):
        is_fully_labeled = kinds[i] in (None, "empty") and codes - {""} <= set(labels)
        if codes and (is_fully_labeled or kinds[i] in LABEL_KINDS):
            coded[i] = _name_levels(codes, labels)
        is_duration = i in time_formats and time_formats[i].is_duration(max_counts[i])
        if i in coded:
            decoders[i] = partial(_decode_labels, labels=coded[i])
        elif is_duration:
            as_labels = kinds[i] in LABEL_KINDS
            decoders[i] = time_formats[i].format_durations if as_labels else time_formats[i].convert_durations
        elif i in time_formats and kinds[i] != "number":
            decoders[i] = time_formats[i].convert_times
        if i in coded or codes & set(labels):
            decisions.append(Decision("value_labels" if i in coded else "value_codes", name))
        label = normalize_text(header.column_labels[i] or "") or None
        levels = tuple(coded.get(i, {}).values())
        numeric_codes = () if i in coded else (code for code in codes & set(labels) if not isinstance(code, str))
        metadata[name] = ColumnMetadata(
            label,
            levels,
            is_category=i in coded,
            is_nominal=header.variable_measure.get(names[i]) == "nominal" and i not in time_formats,
            value_labels=frozendict({float(code): normalize_text(labels[code]) for code in sorted(numeric_codes)}),
            is_duration=is_duration,
        )
    parts = tuple(DecodingReader(block, decoders) for block in blocks)
    return SourceTable(stream.name, tuple(map(normalize_text, names)), parts, tuple(decisions), metadata=metadata)


def _find_time_formats(extension: str, header: Any, request: ReadRequest) -> dict[int, TimeFormat]:
    """Return the time format of each numeric variable of `header` that has one, by position."""
    formats = {}
    for i, name in enumerate(header.column_names):
        declared, reference = header.original_variable_types.get(name) or "", request.references.get(fold_words(name))
        is_numeric = header.readstat_variable_types[name] != "string"
        if is_numeric and (time_format := find_time_format(extension, declared, reference)):
            formats[i] = time_format
    return formats


def _read_tail(stream: Stream) -> bytes:
    tail = b""
    with stream.open() as file:
        while data := file.read(2**20):
            tail = (tail + data)[-4096:]
    return tail


def _name_levels(codes: set[Any], labels: ValueLabels) -> dict[Any, str]:
    """Return a level name for each of `codes`, in ascending order. Codes that share a label get distinct names."""
    texts = {code: normalize_text(labels.get(code, "")) or format_value(code) for code in sorted(codes - {""})}
    repeats = Counter(map(normalize_text, labels.values()))
    return {code: f"{text} ({format_value(code)})" if repeats[text] > 1 else text for code, text in texts.items()}


def _decode_labels(column: pa.Array, labels: ValueLabels) -> pa.Array:
    coded = column.dictionary_encode()
    return from_strings(labels.get(code, "") for code in coded.dictionary.to_pylist()).take(coded.indices)
