from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from data.sources.support import GROUP, VALUES, X, Y
from leastwise.data.sources import parts
from leastwise.data.sources.files import fingerprint_source
from leastwise.data.sources.sources import open_source
from leastwise.errors import InputError
from leastwise.settings import Settings


@pytest.fixture(params=["frame", "parquet", "feather"])
def read_saved(request, read, tmp_path):
    def read_saved(frame):
        if request.param == "frame":
            return read(frame)
        getattr(frame, f"to_{request.param}")(tmp_path / "saved")
        return read(source=tmp_path / "saved")

    return read_saved


@pytest.mark.parametrize("source", ["sales", "sales/*/*/*", "sales/**/*"])
def test_partitioned_directory_adds_columns(read, tmp_path, source):
    sites = ["a/b", "a/b", None, "c d", "c d", "c d"]
    pq.write_to_dataset(pa.table(VALUES | {"site": sites, "year": [9, 10] * 3}), tmp_path / "sales", ["site", "year"])
    (tmp_path / "sales/_SUCCESS").touch()
    (tmp_path / "sales/._SUCCESS.crc").write_bytes(b"crc")
    result = read(source=tmp_path / source)
    rows = sorted(zip(*(result.values[name] for name in ("x", "group", "y", "site", "year")), strict=True))
    assert rows == list(zip(X, GROUP, Y, sites, [9, 10] * 3, strict=True))
    assert result.table.inputs == fingerprint_source(Settings(source=tmp_path / source))


def test_partition_rename_changes_fingerprint(tmp_path):
    pq.write_to_dataset(pa.table(VALUES), tmp_path, ["group"])
    before = fingerprint_source(Settings(source=tmp_path))
    (tmp_path / "group=south").rename(tmp_path / "group=west")
    assert fingerprint_source(Settings(source=tmp_path)) != before


def test_delta_table_rejected(read, tmp_path):
    pq.write_table(pa.table(VALUES), tmp_path / "part-0.parquet")
    assert read(source=tmp_path).values == VALUES
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        read(source=tmp_path)


def test_pandas_dtypes_round_trip(read_saved):
    frame = {
        "grade": pd.Categorical([3, 1, 3]),
        "size": pd.Categorical(["small", "large", "small"], ["small", "large"], ordered=True),
        "month": pd.period_range("1970-01", periods=3, freq="M"),
        "quarter": pd.PeriodIndex(["2024Q1", None, "2024Q1"], freq="Q"),
        "band": pd.IntervalIndex.from_tuples([(0, 5), (5, 9), (0, 5)]),
    }
    result = read_saved(pd.DataFrame(frame))
    assert result.values["grade"] == ["3", "1", "3"]
    assert result.table.columns["size"].levels == ("small", "large")
    assert (result.numbers("month"), result.labels("quarter")) == ([0, 31, 59], ["2024Q1", None, "2024Q1"])
    assert result.values["band"] == ["(0, 5]", "(5, 9]", "(0, 5]"]


def test_int96_timestamps_outside_nanosecond_range(read, tmp_path):
    timestamps = [datetime(1500, 1, 1), datetime(2500, 1, 1, 12)]
    pq.write_table(
        pa.table({"t": timestamps}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    days = [(timestamp - datetime(1970, 1, 1)).total_seconds() / 86_400 for timestamp in timestamps]
    assert read(source=tmp_path / "t.parquet").numbers("t") == days


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc", "write_ndjson", None])
def test_nested_fields_flattened(read, tmp_path, method):
    frame = pl.DataFrame({"home": [{"size": {"m2": 5.5}, "city": "a"}, None, {"size": None, "city": "b"}], "y": Y[:3]})
    if method:
        getattr(frame, method)(tmp_path / "saved")
    result = read(source=tmp_path / "saved") if method else read(frame)
    assert result.values == {"home.size.m2": [5.5, None, None], "home.city": ["a", None, "b"], "y": Y[:3]}


@pytest.mark.parametrize("scale", [0, 4])
def test_long_decimal_keys_exact(read, scale):
    keys = [10**17 + 1, 10**17 + 2]
    for table in (
        pa.table({"key": pa.array(keys, pa.decimal128(30, scale))}),
        pd.DataFrame({"key": map(Decimal, keys)}),
    ):
        assert read(table).labels("key") == list(map(str, keys))


@pytest.mark.parametrize("kind", ["parquet", "arrow", "polars"])
def test_block_size_bounded_with_repeated_long_strings(tmp_path, runner, monkeypatch, kind):
    monkeypatch.setattr(parts, "BLOCK_BYTES", 2**20)
    notes = pa.DictionaryArray.from_arrays(np.repeat([0, 1], [15_000, 5000]), ["ok", "word " * 400])
    table = pa.table({"y": np.arange(20_000.0), "note": notes})
    pq.write_table(table, tmp_path / "notes.parquet", store_schema=False)
    frame = {"arrow": table, "polars": pl.read_parquet(tmp_path / "notes.parquet")}.get(kind)
    (opened,) = open_source(frame, Settings(source=tmp_path / "notes.parquet"), runner).tables
    blocks = [part.read([1]).columns[0] for part in opened.parts]
    assert max(block.nbytes for block in blocks) < 2 * 2**20
    assert pa.concat_arrays(blocks) == notes.dictionary_decode()


def test_block_size_bounded_with_repeated_strings_in_lists(tmp_path, runner, monkeypatch):
    monkeypatch.setattr(parts, "BLOCK_BYTES", 2**20)
    pq.write_table(pa.table({"notes": [["word " * 400, "ok"]] * 5000}), tmp_path / "notes.parquet")
    (opened,) = open_source(None, Settings(source=tmp_path / "notes.parquet"), runner).tables
    blocks = [part.read([0]).columns[0] for part in opened.parts]
    assert sum(map(len, blocks)) == 5000
    assert max(block.nbytes for block in blocks) < 2 * 2**20
