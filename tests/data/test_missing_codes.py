"""A conventional code is missing if far from the other values, a value if near them, and an error in between."""

from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from data.sources.support import Read, column
from leastwise.data.groups import split_table
from leastwise.errors import InputError

WEATHER = [-4.5, 12.25, 31.0, 8.5, 19.75, 0.5]
AGES = [18, 25, 47, 90, 33, 61]
CODES = [-999, -9999, -99.99, -999.9, -999.25, -7999, 9999, 99999, 999.9, -666666666, -(2**31), -32768, 9.96921e36]


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("code_count", [1, 20])
def test_distant_code_is_missing(read, code, code_count):
    result = read(column(*WEATHER, *[code] * code_count), target="v")
    assert result.numbers("v") == [*WEATHER, *[None] * code_count]
    assert result.table.columns["v"].missing == result.decision("missing_codes").count == code_count
    assert result.decision("missing_codes").rows[0] == 7


@pytest.mark.parametrize("code", [*CODES, -3.4028235e38])
def test_float32_code_is_missing(read, code):
    stored = pa.array([*WEATHER, float(code)], pa.float32())
    assert read(pa.table({"v": stored})).numbers("v") == [*WEATHER, None]
    assert read(column(*stored.to_pylist())).numbers("v") == [*WEATHER, None]


@pytest.mark.parametrize("code", ["999999.99", "-9999.9999", "-999.900024"])
def test_long_code_is_missing(read, code):
    assert read(column(*WEATHER, code)).numbers("v")[-1] is None


def test_code_among_percentages_is_missing(read):
    result = read(column("18.4%", "4.8%", "-999%", "60%"))
    assert (result.numbers("v"), result.decision("missing_codes").examples) == ([0.184, 0.048, None, 0.6], ("-999",))


@pytest.mark.parametrize("code", [99991231, 99999999, 0])
def test_code_among_compact_dates_is_missing(read, code):
    assert read(column(code, *range(20240325, 20240331))).numbers("v") == [None, *range(19807, 19813)]


def test_configured_marker_matches_float32(read):
    frame = pa.table({"v": pa.array([1.5, -7.7, 2.5], pa.float32())})
    assert read(frame, columns={"v": {"missing": [-7.7]}}).numbers("v") == [1.5, None, 2.5]


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([0, 52_000, 310_000], [-999]),
        (AGES, [999, 998, 999]),
        ([1, 2, 5, 3], [99, 98, 99]),
        ([1990, 2024, 2001], [9999]),
        (WEATHER, [-9999, 9999, -999]),
        ([], [-9999, -9999]),
    ],
)
def test_codes_outside_typical_ranges_are_missing(read, values, codes):
    assert read(column(*values, *codes)).numbers("v") == [*values, *[None] * len(codes)]


@pytest.mark.parametrize(
    "values",
    [
        [-5000, -999, 200, 4000],
        [199, 499, 999, 999],
        [9, 19, 29, 99, 99],
        [97.1, 97.4, 99, 99],
        [1013, 1020, 999],
        [20_000, 9999, 90_000],
        [-97, -96.5, -99],
        [3, 10, 24, 99],
        [0, 0, 99, 99],
        [-13, 40, 172, -77],
        [1, 2, 3, -1, 1000],
    ],
)
def test_code_near_other_values_is_kept(read, values):
    assert read(column(*values)).numbers("v") == values


@pytest.mark.parametrize(
    ("values", "code"), [([120, 900, 3000], 9999), ([-300, 20, 800], -999), ([0, 12, 20, 99], 99), ([1, 5, 3, -9], -9)]
)
def test_ambiguous_code_requires_setting(read, values, code):
    text = column(*values, code)
    assert read(text).numbers("other")
    with pytest.raises(InputError, match=f"holds {code} in row 4.*--missing-codes {code}.*--missing-codes none"):
        read(text).numbers("v")
    for settings in ({"missing_codes": str(code)}, {"columns": {"v": {"missing": [code]}}}):
        assert read(text, **settings).numbers("v")[-1] is None
    for settings in ({"missing_codes": "none"}, {"columns": {"v": {"missing": []}}}):
        assert read(text, **settings).numbers("v") == [*values, code]


def test_ambiguous_code_in_excluded_row_is_ignored(read):
    assert read(column(120, 900, 3000, 9999), exclude="4: typo").numbers("v") == [120, 900, 3000, 9999]


def test_price_column_widens_ambiguous_range(read):
    with pytest.raises(InputError, match="If it is real"):
        read(column(5, 40, 120, 999, name="price")).numbers("price")


def test_listed_codes_need_not_be_conventional(read):
    assert read("a,b\n1,-5\n2,-1\n-1,3\n", missing_codes="-1,-9").values == {"a": [1, 2, None], "b": [-5, -1, 3]}


def test_code_classification_uses_all_blocks(read, small_blocks):
    assert read(column(*[-999] * 300, *WEATHER)).numbers("v") == [*[None] * 300, *WEATHER]
    values = [-999, *WEATHER * 100, -4000.5]
    assert read(column(*values)).numbers("v") == values


def test_groups_inherit_missing_codes(read, runner):
    groups = split_table(read("g,v\na,1\na,3\nb,-999\nb,2\n").table, "g", runner)
    assert (Read(groups["b"], runner).numbers("v"), groups["b"].columns["v"].missing) == ([None, 2], 1)


def test_code_classification_uses_training_range(read):
    ages, balances = (read(column(*values)).table.columns for values in (AGES, [-5000, 12_000]))
    assert read(column(9999), like=ages).numbers("v") == [None]
    assert read(column(-999, 5, 6, 9999), like=balances).numbers("v") == [-999, 5, 6, 9999]
    assert read(column(-1), like=read(column(*AGES, -1), missing_codes=-1).table.columns).numbers("v") == [None]


@pytest.mark.parametrize("code", ["9999-12-31", "9999-12-31 23:59:59", "31/12/9999", "1900-01-01"])
def test_sentinel_date_is_missing(read, code):
    result = read(column("2024-03-25", "2021-01-20", code))
    assert (result.numbers("v"), result.decision("missing_codes").examples) == ([19807, 18647, None], (code,))


def test_sentinel_detection_in_typed_and_historical_dates(read):
    assert read(pa.table({"v": [date(2024, 3, 25), date(2021, 1, 20), date.max]})).numbers("v")[-1] is None
    assert None not in read(column(*(f"{year}-01-01" for year in range(1900, 2000, 10)))).numbers("v")


def test_random_values_have_no_false_codes(read):
    rng = np.random.default_rng(0)
    draws = [rng.normal(0, 60, (20, 100)), rng.lognormal(3, 1, (20, 100)), rng.uniform(0, 1100, (20, 100))]
    values = np.hstack(draws).round()
    result = read(pa.table({f"c{index}": cells for index, cells in enumerate(values.T)})).table
    assert not result.decisions
    assert not any(result.get_selection_error(name, as_labels=False) for name in result.columns)
