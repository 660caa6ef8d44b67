"""The date, time and duration formats of SAS, SPSS and Stata, and the structure of SAS transport files."""

import gzip
from dataclasses import replace
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from leastwise import analyze
from leastwise.errors import InputError

SAS_DAY = (date(2023, 12, 1) - date(1960, 1, 1)).days
SPSS_SECOND = (date(2023, 12, 1) - date(1582, 10, 14)).days * 86_400
DAY, EVENING = "2023-12-01", "2023-12-01 18:30:00"
SAS_DATES = (
    "DATE9. MONYY7. YYQ6. YYQR8. WORDDATE18. YYMMN6. YYMON7. MMYYS7. YEAR4. JULIAN7. WEEKV11. NLDATE20. EURDFDE9."
)
CASES = [
    *(("xpt", name, SAS_DAY, DAY) for name in SAS_DATES.split()),
    *(
        ("xpt", name, SAS_DAY * 86_400 + 66_600, EVENING)
        for name in ("DATETIME20.", "DTDATE9.", "DTMONYY7.", "E8601DN10.", "E8601DZ26.", "NLDATM30.", "TOD8.")
    ),
    *(("sav", name, SPSS_SECOND, DAY) for name in ("DATE11", "ADATE10", "JDATE7", "MOYR8", "QYR8", "WKYR10")),
    *(("sav", name, SPSS_SECOND + 66_600, EVENING) for name in ("DATETIME20", "YMDHMS19")),
    *(("dta", name, SAS_DAY, DAY) for name in ("%td", "%-td", "%d", "%dD_m_Y", "%dCY-N-D", "%tdMon_CCYY")),
    *(("dta", name, SAS_DAY * 86_400_000 + 66_600_000, EVENING) for name in ("%tc", "%tcDDmonCCYY_HH:MM", "%tcHH:MM")),
    ("dta", "%tC", SAS_DAY * 86_400_000 + 66_627_000, EVENING),  # 27 leap seconds
]
DURATIONS = [
    *(("xpt", name, 1) for name in ("TIME8.", "TIME12.2", "HHMM5.", "HOUR4.", "MMSS8.", "E8601TM8.")),
    *(("sav", name, 1) for name in ("TIME8", "DTIME11", "MTIME8")),
    *(("dta", name, 1000) for name in ("%tcHH:MM:SS", "%tchh:MM", "%tcMM:SS.sss")),
]


@pytest.fixture
def write(tmp_path):
    def write_file(extension, declared, values, **options):
        writer = getattr(pyreadstat, "write_xport" if extension == "xpt" else f"write_{extension}")
        frame = pd.DataFrame({"t": np.array(values, float), "y": np.random.default_rng(0).normal(size=len(values))})
        writer(frame, path := tmp_path / f"a.{extension}", variable_format={"t": declared}, **options)
        return path

    return write_file


@pytest.mark.parametrize(("extension", "declared", "value", "expected"), CASES)
def test_dates_follow_declared_format(read, write, extension, declared, value, expected):
    result = read(source=write(extension, declared, [value, np.nan]))
    assert (result.table.columns["t"].kind, result.labels("t")) == ("date", [expected, None])


@pytest.mark.parametrize(("extension", "declared", "ticks"), DURATIONS)
def test_durations_count_days_without_wrapping(read, write, extension, declared, ticks):
    path = write(extension, declared, np.array([6, 60, -12, np.nan]) * 3600 * ticks)
    assert read(source=path).numbers("t") == read(source=path, target="t").numbers("t") == [0.25, 2.5, -0.5, None]
    labels = read(source=path, columns={"t": {"type": "category"}}).labels("t")
    assert labels == ["06:00:00", "60:00:00", "-12:00:00", None]


@pytest.mark.parametrize(
    ("extension", "declared"), [("sav", "WKDAY3"), ("sav", "MONTH3"), ("dta", "%ty"), ("xpt", "BEST12.")]
)
def test_other_formats_stay_numbers(read, write, extension, declared):
    assert read(source=write(extension, declared, [3, 5])).values["t"] == [3, 5]


def test_column_of_format_2_keeps_its_raw_numbers(read, write):
    path = write("sav", "MTIME8", [43_200, 86_400])
    fitted = read(source=path).table.columns["t"]
    assert read(source=path, like={"t": fitted}).numbers("t") == [0.5, 1]
    assert read(source=path, like={"t": replace(fitted, time_basis=None)}).numbers("t") == [43_200, 86_400]


def test_weeks_from_1_january_keep_their_lags(write):
    assert analyze(write("dta", "%tw", range(3100, 3220)), formula="y ~ lag(y)", time="t").results.data.rows_used == 119
    starts = [datetime(year, 1, 1) + timedelta(weeks=week) for year in (2022, 2023) for week in range(53)]
    path = write("sav", "WKYR10", [(start - datetime(1582, 10, 14)).total_seconds() for start in starts])
    assert analyze(path, formula="y ~ lag(y)", time="t").results.data.rows_used == 105


@pytest.mark.parametrize("version", [5, 8])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_truncated_transport_file_raises(read, tmp_path, version, compress):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(103, 3)), columns=[*"abc"])
    pyreadstat.write_xport(frame, tmp_path / "a.xpt", file_format_version=version)
    data = (tmp_path / "a.xpt").read_bytes()
    assert read(compress(data)).table.rows_read == 103
    start = data.index(b"HEADER RECORD*******OBS") + 80
    # Version 5 has no row count, so a cut between two records that is also between two rows cannot be detected.
    for size in (start + 24 * 7, start + 800, len(data) - 1, *[start + 240] * (version == 8)):
        with pytest.raises(InputError, match="truncated"):
            read(compress(data[:size]))


@pytest.mark.parametrize("version", [5, 8])
def test_second_member_raises(read, write, version):
    data = write("xpt", "BEST12.", range(9), file_format_version=version).read_bytes()
    with pytest.raises(InputError, match="2 data sets"):
        read(data + data[240:])
