import hashlib
import io
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import CancelledError
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from data.sources.support import CSV, LINES, VALUES, X, Y, make_reader
from leastwise.data.sources import columnar
from leastwise.data.sources.files import FileVersion, fingerprint_file, fingerprint_source
from leastwise.data.sources.formats import reset_inapplicable_settings
from leastwise.data.sources.request import list_named_columns
from leastwise.engine.runner import open_runner
from leastwise.errors import InputError, MachineError
from leastwise.settings import Settings

RECORDS = pa.table(VALUES).to_pylist()


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch, dict])
def test_frame_types_read_equally(read, make):
    assert read(make(VALUES)).values == VALUES


def test_frame_hash_depends_on_content(read):
    def digest(frame):
        return read(frame).table.inputs[0].sha256

    assert digest(pd.DataFrame(VALUES)) == digest(pl.DataFrame(VALUES)) != digest(pd.DataFrame(VALUES | {"y": X}))


def test_pandas_types(read):
    frame = pd.DataFrame(
        {
            "mixed": [1.234, "2.5", None, "?"],
            "grade": pd.Categorical([1, 2, 1, 2]),
            "count": pd.array([1, None, 3, 4], "Int16"),
            "flag": [True, False, True, True],
            "when": pd.to_datetime(["1970-01-02", "1970-01-03", None, "1970-01-05"]),
            7: np.float32([0.5, np.inf, np.nan, 2]),
        },
        index=pd.Index([2001, 2003, 2002, 2010], name="year"),
    )
    result = read(frame)
    assert result.values == {
        "year": [2001, 2003, 2002, 2010],
        "mixed": [1.234, 2.5, None, None],
        "grade": ["1", "2", "1", "2"],
        "count": [1, None, 3, 4],
        "flag": [1, 0, 1, 1],
        "when": [1, 2, None, 4],
        "7": [0.5, np.inf, None, 2],
    }
    assert result.predictors() == ("mixed", "grade", "count", "flag", "7")


def test_pandas_bins_read_as_labels(read):
    assert read(pd.DataFrame({"bin": pd.cut([1, 7, 2], [0, 5, 10])})).values == {"bin": ["(0, 5]", "(5, 10]", "(0, 5]"]}


def test_arrow_types(read):
    table = pa.table(
        {
            "money": [Decimal("1.234"), Decimal("0.100")],
            "day": [date(1970, 1, 3), date(1969, 12, 31)],
            "moment": [datetime(1970, 1, 1, 12, tzinfo=UTC), None],
            "wait": [timedelta(hours=6), timedelta(days=2)],
            "nested": [[1, 2], [3]],
            "nothing": [None, None],
            "long": [2**60 + 1, 2**60 + 2],
        }
    )
    result = read(table)
    assert [result.numbers(name) for name in ("money", "day", "moment", "wait")] == [
        [1.234, 0.1],
        [2, -1],
        [0.5, None],
        [0.25, 2],
    ]
    assert result.labels("long") == [str(2**60 + 1), str(2**60 + 2)]
    assert (result.labels("nested"), result.table.columns["nothing"].kind) == (["[1, 2]", "[3]"], "empty")


def test_invalid_frames_rejected(read):
    with pytest.raises(InputError, match="not list"):
        read([1, 2])
    with pytest.raises(InputError, match="no rows"):
        read(pd.DataFrame({"x": []}))


@pytest.mark.parametrize("write", [pq.write_table, pyarrow.feather.write_feather])
def test_columnar_format_detected_by_content(read, tmp_path, write):
    write(pa.table(VALUES), tmp_path / "data.bin")
    assert read(source=tmp_path / "data.bin").values == VALUES


@pytest.mark.parametrize("has_store", [True, False])
@pytest.mark.parametrize("group_rows", [1, 3, 100])
def test_parquet_row_groups_become_blocks(tmp_path, runner, small_blocks, monkeypatch, group_rows, has_store):
    monkeypatch.setattr(columnar, "MEMORY_BUDGET", 0)
    values = {f"c{index}": [float(row * index % 13) + 0.5 for row in range(20)] for index in range(40)}
    pq.write_table(pa.table(values), tmp_path / "wide.parquet", row_group_size=group_rows)
    read = make_reader(tmp_path, runner if has_store else type(runner)(runner.executor, 1, None))
    result = read(source=tmp_path / "wide.parquet")
    assert len(result.table.raw_blocks) >= 7
    assert all(result.numbers(name) == values[name] for name in ("c1", "c39"))


@pytest.mark.parametrize("text", ["\n".join(map(json.dumps, RECORDS)), json.dumps(RECORDS, indent=1)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_lines_and_arrays(read, text, encoding):
    assert read(text.encode(encoding), name="data.jsonl").values == VALUES


def test_json_late_schema_change(read, small_blocks):
    records = [{"a": {"b": n}, "y": n} for n in range(100)] + [{"y": "n/a", "z": 1.234, "a": {"b": 2.5}}]
    assert read("\n".join(map(json.dumps, records))).values == {
        "a.b": [*range(100), 2.5],
        "y": [*range(100), None],
        "z": [*[None] * 100, 1.234],
    }


def test_json_comments_skipped(read):
    assert read('// exported today\n{"x": 1}\n\n{"x": 3}\n').values == {"x": [1, 3]}


def test_truncated_json_rejected(read):
    with pytest.raises(InputError, match=r"Line 2 of data.csv is not valid JSON, or is truncated"):
        read('{"x": 1}\n{"x": ')


def test_standard_input(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    result = read(source="-")
    assert result.values == VALUES
    assert result.table.inputs[0].sha256 == hashlib.sha256(CSV.encode()).hexdigest()


def test_files_aligned_by_name_in_natural_order(read, tmp_path):
    (tmp_path / "part-2.csv").write_text("\n".join(LINES[:4]))
    reversed_lines = [";".join(reversed(line.split(","))) for line in [LINES[0].upper(), *LINES[4:]]]
    (tmp_path / "part-10.csv").write_text("\n".join(["A title", *reversed_lines]))
    (tmp_path / "part-11.csv").write_text(LINES[0])
    result = read(source=tmp_path / "part-*.csv")
    assert result.values == VALUES
    assert result.decision("column_order").value == "part-10.csv"
    assert result.table.inputs == fingerprint_source(Settings(source=tmp_path / "part-*.csv"))


def test_mismatched_file_columns_rejected(read, tmp_path):
    (tmp_path / "a.csv").write_text(CSV)
    (tmp_path / "b.csv").write_text(CSV.replace("group", "region"))
    with pytest.raises(InputError, match=r"b.csv has no column 'group', which a.csv has"):
        read(source=[tmp_path / "a.csv", tmp_path / "b.csv"])


def test_path_resolution_errors(read, tmp_path):
    assert read(CSV, name="data [2024].csv").numbers("y") == Y
    for source, cause in [("data [2025].csv", "No file matches"), ("data 2024.csv", "Did you mean"), ("", "directory")]:
        with pytest.raises(InputError, match=cause):
            read(source=tmp_path / source)


@pytest.mark.parametrize("source", ["-", "sqlite:///data.db", ()])
def test_fingerprint_none_for_non_file_sources(source):
    assert fingerprint_source(Settings(source=source)) is None


def test_heavy_libraries_not_imported(tmp_path):
    (tmp_path / "data.csv").write_text(CSV + "NA,east,5\n")
    script = """
import sys
from leastwise.data.sources.files import fingerprint_source
from leastwise.settings import Settings
settings = Settings(source=sys.argv[1])
fingerprint_source(settings)
print({"numpy", "pyarrow"} & set(sys.modules))
from leastwise.data.read import read_table
from leastwise.engine.runner import open_runner
with open_runner() as runner:
    read_table(None, settings, runner).select_columns(["x"], ["group", "y"], runner)[0].read_rows()
print({"pandas", "sqlalchemy", "chardet"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "data.csv"]).split() == [b"set()"] * 2


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_same_size_file_replacement_detected(read, tmp_path, monkeypatch, runner, suffix):
    monkeypatch.setattr(columnar, "MEMORY_BUDGET", 0)
    path, newer = tmp_path / f"live.{suffix}", tmp_path / "newer"
    getattr(pd.DataFrame({"x": [1, 2, 3]}), f"to_{suffix}")(path)
    (block,) = read(source=path).table.select_columns([], [], runner)
    newer.write_bytes(path.read_bytes())
    os.utime(newer, ns=(0, path.stat().st_mtime_ns + 1000))
    newer.replace(path)
    with pytest.raises(InputError, match="changed while"):
        block.read_cells()


def test_file_change_before_hashing_detected(tmp_path):
    (path := tmp_path / "live.csv").write_text("x\n1\n")
    version = FileVersion.from_path(path)
    path.write_text("x\n1\n2\n")
    with pytest.raises(InputError, match="changed while"):
        fingerprint_file(version)


def test_hashing_canceled_when_runner_closes(tmp_path):
    (path := tmp_path / "data.csv").write_text("x\n1\n")
    with open_runner() as runner:
        assert fingerprint_file(FileVersion.from_path(path), runner.cancellation).size == 4
    with pytest.raises(CancelledError):
        fingerprint_file(FileVersion.from_path(path), runner.cancellation)


def test_full_temporary_disk_raises_machine_error(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x\n1\n")))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Path("/dev/full").open("w+b"))  # noqa: SIM115
    with pytest.raises(MachineError, match=r"No space left.*TMPDIR"):
        read(source="-")


@pytest.mark.parametrize("delimiter", ["\n", ","])
def test_json_with_unique_keys_rejected(read, delimiter):
    text = delimiter.join(json.dumps({"y": n, f"key {n}": 1}) for n in range(5000))
    with pytest.raises(InputError, match="5,001 different keys"):
        read(text if delimiter == "\n" else f"[{text}]")


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("frame", "query", "select 1"),
        *product(["csv", "parquet", "frame"], ["sheet"], ["2"]),
        *product(["parquet", "json", "frame"], ["header_row"], [0]),
        *product(["xlsx", "json"], ["separator"], [";"]),
        ("xlsx", "quotes", False),
        ("parquet", "encoding", "cp1252"),
    ],
)
def test_inapplicable_setting_rejected(read, tmp_path, kind, key, value):
    frame, path = pd.DataFrame(VALUES), tmp_path / f"data.{kind}"
    if kind != "frame":
        getattr(frame, {"xlsx": "to_excel"}.get(kind, f"to_{kind}"))(path)
        assert reset_inapplicable_settings(Settings(source=path, **{key: value})).to_record() == Settings().to_record()
    with pytest.raises(InputError, match=f"'{key}' applies only to"):
        read(frame, **{key: value}) if kind == "frame" else read(source=path, **{key: value})


def test_setting_applicable_to_some_files_accepted(read, tmp_path):
    (tmp_path / "a").write_text(CSV)
    pq.write_table(pa.table(VALUES), tmp_path / "b")
    assert read(source=tmp_path / "?", separator=",").numbers("y") == Y * 2


def test_rename_aligns_columns_across_files(read, tmp_path):
    (tmp_path / "a.csv").write_text(CSV)
    (tmp_path / "b.csv").write_text(CSV.replace("group", "Region"))
    result = read(source=tmp_path / "?.csv", rename={"region": "group", "absent": "x"})
    assert result.values == {name: values * 2 for name, values in VALUES.items()}
    assert (result.decision("renamed").column, result.decision("renamed").value) == ("group", "Region")
    with pytest.raises(InputError, match="two columns 'y'"):
        read(CSV, rename={"x": "y"})


def test_named_columns_from_formula_filter_and_derive():
    settings = Settings(formula="log(y) ~ ratio", where='`home town` == "New York"', derive={"ratio": "a / b"})
    assert list_named_columns(settings) == ["y", "home town", "a", "b"]
