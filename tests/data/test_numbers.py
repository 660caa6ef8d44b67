import math
import random

import pytest

from data.sources.support import column
from leastwise.errors import InputError

FORMATS = {
    "plain": ([".11019", "760.", "+5", "-1e-3", "1E+5"], [0.11019, 760, 5, -0.001, 1e5]),
    "decimal commas": (["1,5", "-0,125", "2", "1,234", "1,5e3"], [1.5, -0.125, 2, 1.234, 1500]),
    "thousands commas": (["1,234.5", "12,345,678", "1,000", "12,34,567"], [1234.5, 12345678, 1000, 1234567]),
    "thousands points": (["1.234,5", "12.345.678", "1.000", "7"], [1234.5, 12345678, 1000, 7]),
    "thousands spaces": (["1 234,5", "12\xa0345", "1\u202f000,25"], [1234.5, 12345, 1000.25]),
    "apostrophes": (["1'234.5", "12’345", "'17"], [1234.5, 12345, 17]),
    "dollars": (
        ["$1,200", "-$3.50", "$-4", "($5.25)", "$ (6)", "$ -", "7", "USD 8"],
        [1200, -3.5, -4, -5.25, -6, 0, 7, 8],
    ),
    "euros": (["1.200,50 €", "-3,5\xa0€", "€4"], [1200.5, -3.5, 4]),
    "negatives": (["(12)", "−3.5", "4.5-", "–2"], [-12, -3.5, -4.5, -2]),
    "percentages": (["12.5%", "7 %", "-0.1%", "0", "(3%)"], [0.125, 0.07, -0.001, 0, -0.03]),
    "full width": (["１２．５", "－３", "１，２３４．５", "4"], [12.5, -3, 1234.5, 4]),
    "units": (["12 kg", "3.5kg", "4"], [12, 3.5, 4]),
    "booleans": (["TRUE", "false", "True", "0", "1"], [1, 0, 1, 0, 1]),
    "infinities": (["inf", "-Infinity", "∞", "1"], [math.inf, -math.inf, math.inf, 1]),
    "padding": ([" 1.5", "2.5 ", "\xa03.5", "4.5\0", "5\t"], [1.5, 2.5, 3.5, 4.5, 5]),
    "flags": (["8.9 p", "2510 [u]", "3.5 b ep", "4*", "7 (r)", "1,200.5[12]", "6 "], [8.9, 2510, 3.5, 4, 7, 1200.5, 6]),
    "magnitudes": (["870", "4.2K", "1.25M", "3 bn", "12k", "-1.001K"], [870, 4200, 1_250_000, 3e9, 12_000, -1001]),
    "money in millions": (["$1.5m", "$2 m", "($0.3m)", "$4b", "$5 b"], [1.5e6, 2e6, -3e5, 4e9, 5e9]),
    "magnitudes with a comma": (["4,2K", "950", "1,75万"], [4200, 950, 17_500]),
    "one slip of the mark": (["1.5", "2,5", "3.25"], [1.5, 2.5, 3.25]),
}


@pytest.mark.parametrize(("cells", "values"), FORMATS.values(), ids=FORMATS)
def test_number_formats_parse(read, cells, values):
    result = read(column(*cells))
    assert result.values["v"] == values
    assert result.table.columns["v"].missing == 0


def test_number_formats_are_correctly_rounded(read):
    rng = random.Random(1)
    digits = [(rng.randrange(10 ** rng.randint(1, 12)), rng.randrange(10**17)) for _ in range(500)]
    expected = [float(f"{integer}.{fraction}") for integer, fraction in digits]
    assert read(column(*(f"{integer}.{fraction}" for integer, fraction in digits))).numbers("v") == expected
    assert read(column(*(f"${integer:,}.{fraction}" for integer, fraction in digits))).numbers("v") == expected
    percent = [float(f"{integer}.{fraction}e-2") for integer, fraction in digits]
    assert read(column(*(f"{integer},{fraction}%" for integer, fraction in digits))).numbers("v") == percent


@pytest.mark.parametrize(
    "invalid_cell", ["approx 12", "<5", "10²", "1.2.3", "12,34,5", "5%", "TRUE", "2024-01-05", "(3", "3b"]
)
def test_unparsable_cell_is_missing_and_reported(read, invalid_cell):
    result = read(column("1.5", invalid_cell, "2.5", "3"))
    assert result.numbers("v") == [1.5, None, 2.5, 3]
    assert (result.decision("unreadable").rows, result.decision("unreadable").examples) == ((2,), (invalid_cell,))


def test_markers_do_not_make_a_column_text(read):
    result = read(column("?", "n/a", "#DIV/0!", "NaN", "-", "None", "", "1", "2"))
    assert result.numbers("v") == [*[None] * 7, 1, 2]
    assert (result.decision("missing_markers").count, result.table.columns["v"].missing) == (6, 7)


def test_flags_and_suffixes_are_in_the_ledger(read):
    result = read(column("870", "4.2K", "8.9 p", "950", ":", ": c", "[x]"))
    assert result.numbers("v") == [870, 4200, 8.9, 950, None, None, None]
    assert [result.decision(kind).rows for kind in ("magnitudes", "flags", "missing_markers")] == [
        (2,),
        (3,),
        (5, 6, 7),
    ]


@pytest.mark.parametrize(
    "cells", [("4K", "8K"), ("1B", "2B", "3B"), ("1 b", "2 c", "1 a"), ("3*", "4*"), ("0.5M", "1.5M")]
)
def test_few_suffixed_values_stay_labels(read, cells):
    assert read(column(*cells * 5)).values["v"] == list(cells * 5)


@pytest.mark.parametrize("cells", [("290", "295", "300K", "310"), ("1.5", "5m", "2.5", "3")])
def test_implausible_magnitude_suffix_raises(read, cells):
    with pytest.raises(InputError, match="could be a magnitude, a unit or part of a label"):
        read(column(*cells)).numbers("v")


def test_uniform_suffix_requires_number_type(read):
    text = column(*(f"{n}.5K" for n in range(20)))
    with pytest.raises(InputError, match="K after every number"):
        read(text).numbers("v")
    assert read(text, columns={"v": {"type": "number"}}).numbers("v") == list(range(500, 20_000, 1000))


def test_frequent_unknown_suffix_raises(read):
    with pytest.raises(InputError, match=r"unknown letters beside a number, such as '8\.9q', in 5 cells"):
        read(column(*range(50), 0.5, *["8.9q"] * 5)).numbers("v")


def test_alphanumeric_keys_stay_labels(read):
    keys = [*map(str, range(100, 140)), "207a", "207b", "208a"]
    assert read(column(*keys * 4)).values["v"] == keys * 4
    assert read(column(*keys)).passed_over() == {"v": "identifier"}
    with pytest.raises(InputError, match="unknown letters"):
        read(column(*keys), features="v").labels("v")


def test_percent_column_name_selects_points(read):
    assert read(column("12.5%", "7", name="rate_pct")).numbers("rate_pct") == [12.5, 7]
    assert read(column("12.5%", "7%"), columns={"v": {"percent": "points"}}).numbers("v") == [12.5, 7]


@pytest.mark.parametrize("cells", [("6 months", "1 year", "2 years"), ("under 1 year", "2 years", "3 years")])
def test_bands_are_labels(read, cells):
    assert read(column(*cells * 5)).values["v"] == list(cells * 5)


def test_mixed_units_are_missing_or_raise(read):
    assert read(column("$1", "$2", "€3", "$4")).numbers("v") == [1, 2, None, 4]
    with pytest.raises(InputError, match="mixes numbers in kg and in km"):
        read(column("1 kg", "2 kg", "300 km", "4 kg", "500 km")).numbers("v")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("v,w\n1.234,1\n2.345,2\n", [1.234, 2.345]),
        ('v,w\n"1,234",1\n"2,345",2\n', [1234, 2345]),
        ("v;w\n1.234;1,5\n2.345;2\n", [1234, 2345]),
        ("v;w\n1,234;1,5\n2,345;2\n", [1.234, 2.345]),
        ("v;w\n1.234;1.5\n2.345;2\n", [1.234, 2.345]),
        ("v;w\n1.234;1,5\n0.345;2\n", [1.234, 0.345]),
        ("v\tw\n1,200\t1\n950\t2\n", [1200, 950]),
        ('v,picks\n1.234,"1,2"\n2.345,3\n3.456,1\n', [1.234, 2.345, 3.456]),
    ],
)
def test_ambiguous_mark_is_resolved_from_file(read, text, values):
    assert read(text).numbers("v") == values


@pytest.mark.parametrize(
    "text", ["v;w\n1.234;1\n2.345;2\n", "v\tw\n1,234\t1\n2,345\t2\n", "v,w\n1.234,1\n1.200,2\n950,3\n"]
)
def test_unresolved_mark_raises_only_on_use(read, text):
    result = read(text)
    assert result.numbers("w")[:2] == [1, 2]
    with pytest.raises(InputError, match=r"Column 'v' of data.csv holds numbers like '1.234'.*--decimal"):
        result.numbers("v")
    as_point, as_comma = read(text, decimal=".").numbers("v"), read(text, columns={"V": {"decimal": ","}}).numbers("v")
    assert {as_point[0], as_comma[0]} == {1.234, 1234}


def test_assumed_mark_is_recorded(read):
    assert read("v,w\n1.234,1\n2.345,2\n").decision("decimal_assumed").examples == ("1.234",)
    assert not read("v,w\n1.234,1.5\n2.345,2\n").decisions("decimal_assumed")


def test_single_mark_conflicting_with_file_raises(read):
    text = "v,w\n" + '"1,234",0.5\n' * 99 + '"1,23",0.5\n'
    with pytest.raises(InputError, match="also holds '1,23'"):
        read(text).numbers("v")
    assert read(text, decimal=".").numbers("v")[0] == 1234


def test_decimal_setting_conflicting_with_cells_raises(read):
    with pytest.raises(InputError, match=r"set to the decimal mark ',', but holds '0.5'"):
        read(column("0.5", "1.234"), columns={"v": {"decimal": ","}}).numbers("v")


def test_text_column_as_numbers_raises(read):
    with pytest.raises(InputError, match=r"'v' of data.csv is not numeric: 3 of its 4 .* 'pending', 'see note'"):
        read(column("pending", "pending", "see note", "4")).numbers("v")
    with pytest.raises(InputError, match="has no values"):
        read(column("", "NA")).numbers("v")


def test_mostly_unparsable_target_raises(read):
    text = column("#REF!", "#REF!", "?", "4", "5")
    assert read(text).numbers("v") == [None, None, None, 4, 5]
    with pytest.raises(InputError, match=r"3 of its 5 .*#REF!"):
        read(text, target="v").numbers("v")


def test_yes_no_are_labels_unless_type_is_number(read):
    text = column("yes", "no", "yes")
    assert read(text).values["v"] == ["yes", "no", "yes"]
    assert read(text, columns={"v": {"type": "number"}}).values["v"] == [1, 0, 1]


@pytest.mark.parametrize(("late_cell", "value"), [("2.5", 2.5), ("?", None), ("1,5", 1.5), ("é", None)])
def test_non_integer_cell_in_later_block(read, small_blocks, late_cell, value):
    result = read(column(*range(1000), late_cell, 7).encode("cp1252"))
    assert result.numbers("v") == [*range(1000), value, 7]


def test_late_evidence_corrects_earlier_blocks(read, small_blocks):
    assert read(column(*["1.234"] * 500, "1.234,5", separator="\t")).numbers("v") == [*[1234] * 500, 1234.5]
    assert read(column(*["1.50"] * 200, *["big"] * 300)).values["v"] == [*["1.50"] * 200, *["big"] * 300]


def test_encoding_detection_after_300_000_ascii_rows(read):
    result = read(b"city,y\n" + b"Bern,1\n" * 300_000 + "Zürich,2.5\n".encode("cp1252"))
    assert (result.table.columns["city"].labels, result.decision("encoding").value) == (("Bern", "Zürich"), "cp1252")


@pytest.mark.parametrize("bound", ["5+", ">4", "5 or more", "4a"])
def test_censored_count_is_category(read, small_blocks, bound):
    cells = [*"012340123", bound] * 20
    result = read(column(*cells))
    assert (result.values["v"], result.decision("codes").examples) == (cells, (bound,))
    with pytest.raises(InputError, match="would bias the fit"):
        read(column(*cells), target="v").numbers("v")


@pytest.mark.parametrize("bound", ["<5", "> 100", "<LOD"])
def test_frequent_censored_measurements_raise(read, bound):
    text = column(*range(10, 100), *[bound] * 10)
    assert "v" in read(text).predictors()
    with pytest.raises(InputError, match=f"only a bound, such as '{bound}', in 10 cells.*type"):
        read(text).numbers("v")
    assert read(text, columns={"v": {"type": "number"}}).numbers("v") == [*range(10, 100), *[None] * 10]
    assert read(column(*range(10, 100), bound, "?")).numbers("v") == [*range(10, 100), None, None]


@pytest.mark.parametrize(
    ("training", "cells", "values"),
    [
        (("5%", "7%"), ("0.2", "30%", "0.4"), [0.2, 0.3, 0.4]),
        (("5%", "7%"), ("0.2", "130%", "40", "5%"), [0.2, 1.3, None, 0.05]),
        (("TRUE", "FALSE"), ("1", "0", "true", "yes"), [1, 0, 1, 1]),
        (("TRUE", "FALSE"), ("1", "0", "no"), [1, 0, 0]),
    ],
)
def test_new_rows_keep_the_format_of_the_training_file(read, training, cells, values):
    assert read(column(*cells), like=read(column(*training)).table.columns).numbers("v") == values


def test_percentages_after_bare_numbers_are_ambiguous(read):
    with pytest.raises(InputError, match="fitted on bare numbers"):
        read(column("30%", "40%"), like=read(column("5", "7.5")).table.columns).numbers("v")
    named = read(column("5", "7.5", name="pct")).table.columns
    assert read(column("30%", "40%", name="pct"), like=named).numbers("pct") == [30, 40]


def test_yes_no_target_error_suggests_formula(read):
    with pytest.raises(InputError, match=r"""--formula 'I\(v == "Yes"\) ~ \.'"""):
        read(column("Yes", "No", "Yes"), target="v").numbers("v")
