"""Whole numbers that are codes or identifiers, by their name, their values or the file's declarations."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from data.sources.support import column
from leastwise.data.columns.levels import sort_levels
from leastwise.errors import InputError
from leastwise.report.sentences.ledger import select_column_notices

CODES = [311, 52, 4451, 7] * 10
HOURS = [*range(10, 46), 97, 98, 97, 20]


@pytest.mark.parametrize(
    "name", ["industry_code", "Subject", "storeId", "firmid", "ZIP", "naics2", "Participant No.", "postal code", "SKU"]
)
def test_few_named_codes_are_a_category(read, name):
    result = read(column(*CODES, name=name), features=name)
    assert (result.values[name], result.decision("codes").count) == (list(map(str, CODES)), 4)
    assert sort_levels(result.table.columns[name], ["311", "52", "7"]) == ["7", "52", "311"]


@pytest.mark.parametrize(
    ("name", "level_count", "is_predictor"),
    [("Subject", 6, False), ("id", 6, False), ("store_id", 6, True), ("store_id", 20, False), ("zipcode", 20, True)],
)
def test_subjects_get_dummies_only_when_named(read, name, level_count, is_predictor):
    result = read(column(*[*range(1, level_count + 1)] * 4, name=name))
    assert (result.table.columns[name].kind, name in result.predictors()) == ("category", is_predictor)


@pytest.mark.parametrize("name", ["lines_of_code", "lipid", "paid", "mobile", "n_subjects", "carbon number", "dose"])
def test_amounts_with_similar_names_are_numbers(read, name):
    assert read(column(*CODES, name=name)).values[name] == CODES


def test_codes_with_decimal_zeros_and_markers(read):
    assert read(column(*["7.0", "52.0", "311.0", "-"] * 9, name="code")).values["code"][:4] == ["7", "52", "311", None]


def test_number_type_overrides_a_code_name(read):
    result = read(column(*CODES, name="store_id"), columns={"store_id": {"type": "number"}})
    assert (result.values["store_id"], result.decisions("type_set")) == (CODES, [])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("store_phone", [2025550163 + n * 10**8 for n in range(30)]),
        ("Mobile", [f"+4477009001{n % 5:02}" for n in range(30)]),
        ("EAN", [40063813 + 17 * n for n in range(30)]),
        ("order_id", [f"4.0231{n % 7}E+11" for n in range(30)]),
        ("artikel", [4006381333931 + 1013 * n for n in range(30)]),
        ("phone_primary", [20255501 + 977 * n for n in range(30)]),
        ("customer", [10007 + 977 * n for n in range(30)]),
        ("item", [7 * 10**10 + 10**10 * n + n for n in range(30)]),
        ("USUBJID", [1001 + n // 5 for n in range(30)]),
        ("v", [f"PC {17599 + n}" if n % 4 == 0 else 2000 + 977 * n for n in range(60)]),
        ("patient", [n // 3 for n in range(600)]),
    ],
)
def test_identifiers_are_no_default_predictors(read, small_blocks, name, cells):
    assert read(column(*cells, name=name)).predictors("other") == ()


def test_long_amounts_stay_predictors(read):
    assert read(column(*(10**12 + n * 10**10 for n in range(30)), name="gdp")).predictors("other") == ("gdp",)


def test_nominal_level_and_variable_label_declare_codes(read, tmp_path):
    frame = pd.DataFrame({"q1": CODES, "q2": CODES, "q3": CODES, "q4": [0, 1] * 20}, dtype=float)
    measures = {"q1": "nominal", "q2": "scale", "q4": "nominal"}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_measure=measures, column_labels={"q3": "Industry code"})
    columns = read(source=tmp_path / "a.sav").table.columns
    assert [column.kind for column in columns.values()] == ["category", "number", "category", "number"]


@pytest.mark.parametrize(("write", "name"), [(pyreadstat.write_sav, "a.sav"), (pyreadstat.write_dta, "a.dta")])
def test_codes_labeled_as_nonresponse_are_missing(read, tmp_path, write, name):
    labels = {"hours": {97: "Refused", 98: "Don’t know", 45: "45 or more"}}
    write(pd.DataFrame({"hours": [*HOURS, 99]}), tmp_path / name, variable_value_labels=labels)
    result = read(source=tmp_path / name)
    assert result.numbers("hours") == [*range(10, 46), None, None, None, 20, 99]
    assert result.decision("nonresponse").examples == ("97 = Refused", "98 = Don’t know")
    assert read(source=tmp_path / name, missing_codes="none").numbers("hours") == [*HOURS, 99]


@pytest.mark.parametrize("labels", [{97: "Ei vastausta", 98: "En tiedä"}, {10: "Below detection limit"}])
def test_other_labeled_codes_stop_the_run(read, tmp_path, labels):
    pyreadstat.write_sav(
        pd.DataFrame({"v": np.array(HOURS, float)}), tmp_path / "a.sav", variable_value_labels={"v": labels}
    )
    with pytest.raises(InputError, match=f"Column 'v'.* {min(labels)} .*missing"):
        read(source=tmp_path / "a.sav").numbers("v")


@pytest.mark.parametrize(
    ("values", "labels", "is_code"),
    [
        ([*range(40), -1], {-1: "Not in labour force"}, True),
        ([*range(40), 96], {96: "Varies"}, True),
        ([*range(-3, 4)], {-3: "Worse", 3: "Better"}, False),
        ([*range(1, 8)], {1: "Never", 6: "Often", 7: "Always"}, False),
        ([0, *range(15, 90, 5), 100], {0: "Cold", 100: "Warm"}, False),
    ],
)
def test_labeled_value_stops_the_run_only_apart_from_the_scale(read, tmp_path, values, labels, is_code):
    frame = pd.DataFrame({"v": values * 2}, dtype=float)
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels={"v": labels})
    table = read(source=tmp_path / "a.sav").table
    assert (bool(table.get_selection_error("v", as_labels=False)), table.columns["v"].missing) == (is_code, 0)


@pytest.mark.parametrize("name", ["industry", "product_type", "cost_center"])
def test_classification_name_needs_codes_of_one_length(read, name):
    assert read(column(*[236, 311, 445, 522] * 10, name=name)).table.columns[name].kind == "category"
    assert read(column(*CODES, name=name)).values[name] == CODES


@pytest.mark.parametrize(("term", "is_noted"), [("store_id", True), ("C(store_id)", False)])
def test_slope_on_named_identifier_is_noted(analyze_quickly, term, is_noted):
    frame = pd.DataFrame({"store_id": np.arange(330) // 3, "y": np.random.default_rng(0).normal(size=330)})
    notices = select_column_notices(analyze_quickly(frame, formula=f"y ~ {term}").results.data)
    assert [notice.value for notice in notices] == ["amounts"] * is_noted
