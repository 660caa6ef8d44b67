from dataclasses import replace

import pandas as pd
import pytest

from data.sources.support import column
from leastwise.data.columns.levels import sort_levels
from leastwise.errors import InputError

CANONICAL = ["São Paulo"] * 8


@pytest.mark.parametrize(
    "variant",
    [
        " São Paulo ",
        "São  Paulo",
        "São\xa0Paulo",
        "Sa\u0303o Paulo",
        "Ｓão Paulo",
        "são paulo",
        "São Paulo.",
        "SãoPaulo",
    ],
)
def test_spelling_variants_are_merged(read, small_blocks, variant):
    assert read(column(variant, *CANONICAL * 10, "Rio")).labels("v") == ["São Paulo", *CANONICAL * 10, "Rio"]


def test_label_merge_is_recorded_and_optional(read):
    text = column("são paulo", *CANONICAL, "Rio")
    merged = read(text).decision("labels_merged")
    assert (merged.value, merged.count, merged.examples) == ("São Paulo", 1, ("são paulo",))
    assert read(text, columns={"v": {"merge_labels": "none"}}).labels("v")[0] == "são paulo"


def test_frequent_variants_are_not_merged(read):
    cells = ["Aa", "AA", "aa", "AA"] * 5
    assert read(column(*cells)).labels("v") == cells
    assert read(column(*cells)).decision("labels_similar").examples == ("AA", "Aa", "aa")
    assert set(read(column(*cells), columns={"v": {"merge_labels": "all"}}).labels("v")) == {"AA"}


def test_default_missing_labels_exclude_none(read):
    result = read(column("None", "Full", "NA", "n/a", "#N/A", " ", "Full"))
    assert result.labels("v") == ["None", "Full", None, None, None, None, "Full"]
    assert result.table.columns["v"].missing == 4


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (column("NA", "EU", "APAC", "EU"), "NA"),
        (column("NA", "YES", "NO", "NO"), None),
        (column("NA", "M", "F", "F"), None),
        (column("NA", "EU", "APAC", "EU") + "NA,EU\n", None),
    ],
)
def test_na_label_among_uppercase_codes(read, text, expected):
    assert read(text).labels("v")[0] == expected


def test_configured_markers_replace_defaults(read):
    result = read(column("NA", "?", "tbc", "a", "a"), columns={"v": {"missing": ["tbc"]}})
    assert result.labels("v") == ["NA", "?", None, "a", "a"]


def test_zero_padded_codes_are_labels(read, small_blocks):
    cells = ["10115", "20095"] * 100 + ["01067"]
    result = read(column(*cells))
    assert (result.values["v"], result.decision("codes").column) == (cells, "v")
    assert result.numbers("v")[-1] == 1067
    assert read(column(*range(1, 200), "007")).table.columns["v"].kind == "number"


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (("2007.0", "2007", "-0", "+3", "1,000"), ("2007", "2007", "0", "3", "1000")),
        (("0.5", "1.0", "1", "NA"), ("0.5", "1", "1", None)),
        (("3.1", "3.10", "3.9", "4.0", "4"), None),
        (("3,1", "3,10", "4,25", "12,0"), ("3.1", "3.10", "4.25", "12.0")),
        (("1", "2", "3", "2", "4K", "3 p", "1", "-999"), None),
        (("12E3", "12000", "5", "6"), None),
        (("123456789012345678.0", "123456789012345679.0"), ("123456789012345678", "123456789012345679")),
        (("0.123456789012345678", "0.123456789012345679"), None),
    ],
)
def test_numeric_labels_preserve_source_text(read, small_blocks, cells, labels):
    result = read(column(*cells * 40))
    assert (result.table.columns["v"].kind, result.labels("v")) == ("number", list(labels or cells) * 40)


def test_label_disclosure_omits_numeric_decisions(read):
    result = read(column(1, 2, 3, "3b", 1, -999))
    assert result.labels("v") == ["1", "2", "3", "3b", "1", "-999"]
    disclosure = result.table.redact_records([], ["v"])
    assert (disclosure.decisions, disclosure.columns["v"].missing) == ((), 0)


def test_levels_sort_by_value_and_then_by_alphabet(read):
    result = read(column(1, 2)).table.columns["v"]
    assert sort_levels(result, ["10", "3b", "3.10", "9", "3.1"]) == ["3.1", "3.10", "9", "10", "3b"]
    assert sort_levels(replace(result, levels=("low", "high")), ["high", "other", "low"]) == ["low", "high", "other"]


def test_known_levels_match_by_value_only_if_absent(read):
    like = {"v": replace(read(column(0.5, 1)).table.columns["v"], labels=("0.5", "1", "2.50", "3.1"))}
    cells = column("0.50", "1.00", "2.5", "3.1", "3.10")
    assert read(cells, like=like).labels("v") == ["0.5", "1", "2.50", "3.1", "3.10"]
    assert read(cells, columns={"v": {"base": "0.5"}}).labels("v")[0] == "0.5"


@pytest.mark.parametrize(
    "pair",
    [("Bay 1 12", "Bay 11 2"), ("Ann Eames", "Anne Ames"), ("A1 B2", "A 1B 2"), ("10²", "102"), ("a0Bx7", "a0bX7")],
)
@pytest.mark.parametrize("rare_count", [1, 20])
def test_similar_distinct_labels_are_not_merged(read, pair, rare_count):
    cells = [pair[0]] * 20 + [pair[1]] * rare_count + ["other"] * 5
    assert read(column(*cells)).labels("v") == cells


def test_space_is_significant_only_between_letters(read):
    assert read(column(*["no table", "notable", "10 mg", "10mg"] * 9)).labels("v")[:4] == [
        "no table",
        "notable",
        "10mg",
        "10mg",
    ]


def test_large_integer_and_boolean_labels(read):
    assert read(column(2**60 + 1, 2**60 + 2, "5.0")).labels("v") == [str(2**60 + 1), str(2**60 + 2), "5"]
    assert read(column("TRUE", "false")).labels("v") == ["true", "false"]


def test_cluster_column_keeps_non_numeric_labels(read):
    assert read(column(1, 2, "2b", 1), cluster="v").labels("v") == ["1", "2", "2b", "1"]


def test_type_override_is_recorded(read):
    assert not read(column(1, 2, 1), columns={"v": {"type": "number"}}).decisions("type_set")
    result = read(column(1, "a", "b"), columns={"v": {"type": "number"}})
    assert (result.values["v"], result.decision("type_set").value) == ([1, None, None], "number")
    assert read(column(1, 2, 1), columns={"v": {"type": "category"}}).values["v"] == ["1", "2", "1"]
    with pytest.raises(InputError, match=r"column 'vv' that data.csv lacks"):
        read(column(1, 2), columns={"vv": {"type": "number"}})


def test_unused_columns_store_no_labels(read):
    assert read(column("a", "b", "a")).table.columns["v"].labels == ("a", "b")
    assert read(column("a", "b", "a"), features="other").table.columns["v"].labels == ()


def test_missing_count_beyond_level_limit(read):
    cells = [f"c{n % 15_000}" for n in range(30_000)] + ["NA"] * 3
    result = read(column(*cells))
    assert result.labels("v") == [*cells[:-3], None, None, None]
    assert (result.table.columns["v"].missing, result.predictors()) == (3, ("other",))


def repeat_labels(counts):
    return [label for label, count in counts.items() for _ in range(count)]


@pytest.mark.parametrize(
    "counts",
    [
        {"AA": 81, "Aa": 17, "aa": 2},
        {"mW": 85, "MW": 15, "kW": 20},
        {"mPa": 85, "MPa": 5, "bar": 20},
        {"Polish": 400, "polish": 50, "wax": 20},
        {"Polish": 40, "polish": 2},
    ],
)
def test_case_sensitive_levels_are_not_merged(read, counts):
    result = read(column(*repeat_labels(counts)))
    assert (result.labels("v"), result.predictors("other")) == (repeat_labels(counts), ("v",))


@pytest.mark.parametrize(
    ("canonical", "variant", "other"),
    [("Male", "male", "Female"), ("north", "North.", "south"), ("No", "no", "Yes"), ("M", "m", "F"), ("A", "A.", "B")],
)
def test_case_and_period_variants_are_merged(read, canonical, variant, other):
    assert read(column(*repeat_labels({canonical: 30, variant: 3, other: 9}))).labels("v") == repeat_labels(
        {canonical: 33, other: 9}
    )


@pytest.mark.parametrize(
    ("levels", "recase"),
    [
        (("Urban", "Rural", "Suburban"), str.upper),
        (("Urban", "Rural"), str.lower),
        (("part time", "full time"), str.upper),
        (("Strongly agree", "Agree", "Disagree"), str.title),
        (("NY", "CA", "TX"), str.lower),
        (("M", "F"), str.lower),
        (("Größe", "Köln"), str.upper),
    ],
)
@pytest.mark.parametrize("second_wave_size", [20, 60])
def test_labels_recased_in_a_later_wave_are_merged(read, small_blocks, levels, recase, second_wave_size):
    first_wave, second_wave = list(levels * 30), list(levels * second_wave_size)
    if recase is str.title:
        first_wave, second_wave = [*first_wave, "Not sure"], [*second_wave, "Not sure"]
    assert read(column(*first_wave, *map(recase, second_wave))).labels("v") == first_wave + second_wave


def test_reference_matching_keeps_case_sensitive_codes(read):
    like = read(column("mW", "kW", "mW", "kW")).table.columns
    assert read(column("MW", "kW"), like=like).labels("v") == ["MW", "kW"]


@pytest.mark.parametrize("template", ["{}:35", "14:{}:05"])
def test_many_clock_values_require_category_type(read, template):
    cells = [template.format(n) for n in range(10, 40)] * 3
    assert read(column(*cells)).passed_over() == {"v": "clock"}
    with pytest.raises(InputError, match="durations or times of day"):
        read(column(*cells), features="v").labels("v")
    assert read(column(*cells), columns={"v": {"type": "category"}}).labels("v") == cells


def test_declared_level_is_not_missing(read):
    cells = ["none", "NA", "some", "NA"]
    assert read(pd.DataFrame({"v": pd.Categorical(cells, ["none", "some", "NA"], ordered=True)})).labels("v") == cells
