import gzip

import pandas as pd
import pyreadstat
import pytest

from data.sources.support import FILES
from leastwise.data.sources import readstat_file
from leastwise.engine import worker
from leastwise.errors import InputError

STARTS = {"dta": b"<stata_dta>", "sav": b"$FL2", "zsav": b"$FL3", "xpt": b"HEADER RECORD", "sas7bdat": bytes(12)}
TENURE = ["Rents", "Owns", None, "Mortgage", "Owns"]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", STARTS)
def test_values_missing_codes_and_variable_labels(read, kind, compress):
    data = (FILES / f"survey.{kind}").read_bytes()
    assert data.startswith(STARTS[kind])
    result = read(compress(data))
    assert (result.numbers("income"), result.numbers("born")) == ([31.5, 42.25, None, 27, 55.125], [1, 2, 3, None, -5])
    assert result.table.columns["income"].label == "Yearly income"


@pytest.mark.parametrize("cells", [10, 10**6])
@pytest.mark.parametrize("kind", ["dta", "sav", "zsav"])
def test_category_requires_all_codes_labeled(read, monkeypatch, kind, cells):
    monkeypatch.setattr(readstat_file, "CELLS_PER_READ", cells)
    result = read(source=FILES / f"survey.{kind}")
    assert (result.values["tenure"], result.values["rooms"]) == (TENURE, [1, 2, 3, 4, 5])
    assert result.table.columns["tenure"].levels == ("Owns", "Mortgage", "Rents")
    assert result.values["town"] == ["Zürich", "Genève", "Zürich", None, "Bern"]


@pytest.mark.parametrize(
    "settings", [{"target": "tenure"}, {"formula": "tenure ~ income"}, {"columns": {"tenure": {"type": "number"}}}]
)
def test_codes_numeric_when_number_required(read, settings):
    assert read(source=FILES / "survey.sav", **settings).values["tenure"] == [10, 1, None, 2, 1]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_new_rows_follow_training_types(read, tmp_path, version):
    def write(codes):
        labels = {"grade": {1: "low", 2: "high", 3: "high"}}
        pd.DataFrame({"grade": codes}).to_stata(
            tmp_path / "a.dta", write_index=False, value_labels=labels, version=version
        )
        return tmp_path / "a.dta"

    first = read(source=write([3, 1, 2]))
    assert first.values == {"grade": ["high (3)", "low", "high (2)"]}
    assert read(source=write([1, 7]), like=first.table.columns).values == {"grade": ["low", "7"]}
    as_numbers = read(source=write([1, 7])).table.columns
    assert read(source=write([1, 2]), like=as_numbers).values == {"grade": [1, 2]}


@pytest.mark.parametrize("kind", ["dta", "sav", "zsav", "sas7bdat"])
def test_truncated_file_rejected(read, kind):
    data = (FILES / f"survey.{kind}").read_bytes()
    with pytest.raises(InputError, match=r"(?i)export it again"):
        read(data[: len(data) * 19 // 20])


def test_category_must_agree_across_files(read, tmp_path):
    for name, codes in {"a": [1, 2], "b": [3, 1], "c": [1, 9]}.items():
        labels = {"grade": {1: "low", 2: "middle", 3: "high"}}
        pd.DataFrame({"grade": codes}).to_stata(tmp_path / f"{name}.dta", write_index=False, value_labels=labels)
    assert read(source=tmp_path / "[ab].dta").table.columns["grade"].levels == ("low", "middle", "high")
    with pytest.raises(InputError, match="labels in some of the files"):
        read(source=tmp_path / "*.dta")
    assert read(source=tmp_path / "*.dta", columns={"grade": {"type": "number"}}).numbers("grade") == [1, 2, 3, 1, 1, 9]


@pytest.mark.parametrize(
    ("unit", "starts"),
    [
        ("tw", ["1959-12-24", "2024-08-12"]),
        ("tm", ["1959-12-01", "2024-08-01"]),
        ("tq", ["1959-10-01", "2024-07-01"]),
        ("th", ["1959-07-01", "2024-07-01"]),
    ],
)
def test_stata_periods_parsed_as_dates(read, tmp_path, unit, starts):
    frame = pd.DataFrame({"t": pd.to_datetime(["1959-12-25", "2024-08-15", None]), "y": [1, 5, 2]})
    frame.to_stata(tmp_path / "a.dta", write_index=False, convert_dates={"t": unit})
    result = read(source=tmp_path / "a.dta")
    assert (result.labels("t"), result.decision("dates").column) == ([*starts, None], "t")
    assert read(source=tmp_path / "a.dta", columns={"t": {"type": "number"}}).numbers("t")[0] == -1
    assert read(source=tmp_path / "a.dta", time="t").table.columns["t"].kind == "date"


def test_stata_custom_day_format(read, tmp_path):
    frame = pd.DataFrame({"t": [0.0, 366.0]})
    pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_format={"t": "%tdDD/NN/CCYY"})
    assert read(source=tmp_path / "a.dta").labels("t") == ["1960-01-01", "1961-01-01"]


def test_value_label_not_treated_as_missing(read, tmp_path):
    labels = {"c": {1: "None", 2: "NA", 3: "10"}}
    pyreadstat.write_sav(pd.DataFrame({"c": [1.0, 2.0, 3.0]}), tmp_path / "a.sav", variable_value_labels=labels)
    assert read(source=tmp_path / "a.sav").labels("c") == ["None", "NA", "10"]


@pytest.mark.parametrize("kind", STARTS)
def test_rows_keep_order_when_worker_reads_alternate_blocks(read, monkeypatch, kind):
    expected = read(source=FILES / f"survey.{kind}").values
    monkeypatch.setattr(readstat_file, "MIN_PARALLEL_BYTES", 0)
    monkeypatch.setattr(readstat_file, "CELLS_PER_READ", 10)
    worker.start_worker()
    assert read(source=FILES / f"survey.{kind}").values == expected
