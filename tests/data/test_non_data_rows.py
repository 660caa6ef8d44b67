import random
import statistics

import pyarrow as pa
import pytest

from data.sources.support import CSV, LINES, VALUES, X, Y
from leastwise.data.sources import parts
from leastwise.errors import InputError

SALES = [(f"shop {n}", 3 + n * 7 % 11, 100 + n * 37 % 101) for n in range(60)]


def to_csv(rows):
    return "shop,staff,sales\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def make_total(label, rows=SALES, scale=1):
    return (label, *(round(sum(row[index] for row in rows) * scale, 2) for index in (1, 2)))


def test_blank_rows_preserve_row_numbers(read):
    result = read("\n".join([*LINES[:3], "", ",,", "  ", *LINES[3:], ",,"]))
    assert (result.values, result.left_out, result.table.rows_read) == (VALUES, {"blank": [3, 4, 5, 10]}, 10)
    assert result.decision("blank_rows").count == 4


def test_repeated_header_is_dropped(read):
    result = read(CSV + "\ufeff" + CSV.replace("group", "Group"))
    assert (result.numbers("x"), result.left_out) == (X * 2, {"header": [7]})
    assert result.table.columns["group"].labels == ("north", "south")


def test_reordered_header_raises(read):
    with pytest.raises(InputError, match=r"Row 7 .* another order"):
        read(CSV + "y,group,x\n5,north,1\n")


def test_second_table_raises(read):
    with pytest.raises(InputError, match=r"Row 62 .* second table"):
        read(to_csv([*SALES, (), ("region", "rent", "area"), ("east", 900, 80)]), target="sales")


FOOTERS = {
    "total": [make_total("Total")],
    "grand total": [make_total("GRAND TOTAL:")],
    "chinese": [make_total("合计")],
    "described": [make_total("Total (all shops)")],
    "other language": [make_total("Yhteensä")],
    "no label": [make_total("")],
    "one cell": [("Total", "", make_total("")[2])],
    "with a rate": [("Total", 7.9, make_total("")[2])],
    "statistics": [
        make_total("Total"),
        make_total("Average", scale=1 / 60),
        ("Max", 13, 200),
        ("Median", 8, 150),
        ("SD", 3, 29),
    ],
}


@pytest.mark.parametrize("footer", FOOTERS.values(), ids=FOOTERS)
def test_footer_totals_are_dropped(read, small_blocks, footer):
    result = read(to_csv([*SALES, *footer]))
    assert result.left_out == {"total": list(range(61, 61 + len(footer)))}
    assert result.numbers("sales") == [row[2] for row in SALES]
    assert result.table.columns["staff"].missing == 0


@pytest.mark.parametrize(
    ("footer", "row"),
    [
        ([make_total("Total", scale=0.9)], 61),
        ([("Total", "", make_total("", scale=1.1)[2])], 61),
        ([(), ("Mean", 5.5, 120.5)], 62),
        ([make_total("Total"), ("Average", 5.5, 120.5)], 62),
        ([(), make_total("Total"), ("95% CI", 1.2, 7.7)], 63),
    ],
)
def test_mismatched_footer_total_raises(read, footer, row):
    content = to_csv([*SALES, *footer])
    with pytest.raises(InputError, match=f"Row {row} .* --exclude '{row}: summary'.* --keep-totals"):
        read(content)
    assert row not in read(content, exclude=f"{row}: summary").left_out.get("total", ())
    assert "total" not in read(content, keep_totals=True).left_out


def test_stale_subtotal_raises(read):
    groups = [SALES[index : index + 15] for index in range(0, 60, 15)]
    rows = [
        row
        for index, group in enumerate(groups)
        for row in [*group, make_total("Subtotal", group, 0.8 if index == 1 else 1)]
    ]
    with pytest.raises(InputError, match="--exclude '32: summary'"):
        read(to_csv(rows))


def test_nested_and_leading_subtotals_are_dropped(read):
    a, b, c, d = (SALES[index : index + 15] for index in range(0, 60, 15))
    rows = [
        row
        for first, second in ((a, b), (c, d))
        for row in [
            *first,
            make_total("Town total", first),
            *second,
            make_total("Town total", second),
            make_total("Region total", first + second),
        ]
    ]
    assert read(to_csv([*rows, make_total("Total")])).numbers("sales") == [row[2] for row in SALES]
    rows = [row for group in (a, b, c, d) for row in [make_total("Total", group), *group]]
    assert read(to_csv([*rows, make_total("Grand total")])).numbers("sales") == [row[2] for row in SALES]


def test_total_in_first_row_or_before_note_is_dropped(read):
    assert read(to_csv([make_total("All shops"), *SALES])).left_out == {"total": [1]}
    assert read(to_csv([*SALES, (), make_total("Total"), (), ("Source: tills",)])).left_out["total"] == [62]


def test_subtotals_are_dropped(read, small_blocks):
    groups = [SALES[:30], SALES[30:59], SALES[59:]]
    rows = [row for index, group in enumerate(groups) for row in [*group, make_total(f"Region {index} Total", group)]]
    assert read(to_csv([*rows, make_total("Grand Total")])).left_out == {"total": [31, 61, 63, 64]}


def test_totals_are_detected_per_file(read, tmp_path):
    (tmp_path / "a.csv").write_text(to_csv([*SALES[:20], make_total("Total", SALES[:20])]))
    (tmp_path / "b.csv").write_text(to_csv([*SALES[20:], make_total("Total", SALES[20:])]))
    assert read(source=tmp_path / "*.csv").left_out == {"total": [21, 62]}


def test_total_labeled_in_numeric_column_is_dropped(read):
    rows = "".join(f"{2000 + n},{y}\n" for n, y in enumerate(Y))
    result = read(f"year,y\n{rows}Total,{sum(Y)}\n")
    assert (result.left_out, result.decisions("unreadable")) == ({"total": [7]}, [])


@pytest.mark.parametrize("label", ["Total", "Total Wine", "Max", "Average"])
@pytest.mark.parametrize("index", [10, 60])
def test_observation_with_summary_label_is_kept(read, label, index):
    result = read(to_csv([*SALES[:index], (label, 11, 121), *SALES[index:]]))
    assert result.left_out == {}
    assert [decision.rows for decision in result.decisions("total_kept")] == [(index + 1,)] * (label == "Total")


def test_level_named_total_is_kept(read):
    rows = [("Total" if n % 3 == 2 else "Partial", 1 + n % 2, 1 + n * 5 % 4) for n in range(90)]
    assert read(to_csv(rows)).left_out == {}


def test_text_mentioning_total_is_kept(read):
    rng = random.Random(3)
    rows = [(f"total loss {n}" if n % 3 == 2 else "fine", rng.randint(1, 3), rng.randint(1, 3)) for n in range(90)]
    assert read(to_csv(rows)).left_out == {}


def test_frequent_subtotals_are_dropped(read):
    pairs = [SALES[index : index + 2] for index in range(0, 60, 2)] * 4
    result = read(to_csv([row for pair in pairs for row in [*pair, make_total("All", pair)]]))
    assert result.left_out == {"total": list(range(3, 361, 3))}


def test_keep_totals_disables_detection(read):
    assert read(to_csv([*SALES, make_total("Total")]), keep_totals=True).left_out == {}


RNG = random.Random(5)
MEASURED = [(n, round(RNG.gauss(50, 9), 1), round(RNG.gauss(120, 30), 1)) for n in range(1, 41)]
SUMMARIES = {
    **dict.fromkeys(["Mean", "AVG", "Gemiddelde", ""], statistics.mean),
    **dict.fromkeys(["SD", "StDev", "STDEV", "St. Dev.", "Afwijking", " "], statistics.stdev),
    "Var": statistics.variance,
    "CV": lambda values: statistics.stdev(values) / statistics.mean(values),
    "SEM": lambda values: statistics.stdev(values) / len(values) ** 0.5,
    "Range": lambda values: max(values) - min(values),
    "Median": statistics.median,
    "P90": lambda values: statistics.quantiles(values, n=10)[-1],
    "Max": max,
    "Sum": sum,
    "n": len,
}


def make_summaries(labels, rows=MEASURED):
    return [
        (label, *(round(SUMMARIES[label]([row[index] for row in rows]), 3) for index in (1, 2)))
        for label in labels.split("/")
    ]


@pytest.mark.parametrize("gap", [[], [()]], ids=["joined", "apart"])
@pytest.mark.parametrize("prefix", ["", "shop "])
@pytest.mark.parametrize(
    "labels",
    [
        *("Mean/StDev/n", "Mean/SD/CV", "AVG/STDEV/Range", "Mean/St. Dev./Var", "Mean/SD/SEM/n", "/ "),
        *("Gemiddelde/Afwijking", "Median/Mean/Max", "Sum/Mean/SD", "Mean", "n/Gemiddelde"),
    ],
)
def test_summary_block_is_dropped(read, small_blocks, gap, prefix, labels):
    rows = [(f"{prefix}{n}", x, y) for n, x, y in MEASURED]
    assert read(to_csv([*rows, *gap, *make_summaries(labels)])).numbers("sales") == [row[2] for row in MEASURED]


@pytest.mark.parametrize("prefix", ["", "shop "])
def test_unknown_statistic_in_summary_block_raises(read, prefix):
    rows = [(f"{prefix}{n}", x, y) for n, x, y in MEASURED]
    with pytest.raises(InputError, match="--exclude '43,44: summary'"):
        read(to_csv([*rows, (), *make_summaries("Mean/P90/SD")]))


def test_group_and_leading_summaries_are_dropped(read):
    groups = [MEASURED[:15], MEASURED[15:36], MEASURED[36:]]
    rows = [row for group in groups for row in [*group, *make_summaries("Mean/Median/SD", group)]]
    assert read(to_csv(rows)).numbers("sales") == [row[2] for row in MEASURED]
    assert read(to_csv([*make_summaries("Mean/SD"), *MEASURED])).left_out == {"total": [1, 2]}


def test_observations_near_summaries_are_kept(read):
    states = [*SALES, *((state, 5 + index, 130 + index) for index, state in enumerate(["SD", "TN", "TX", "UT"]))]
    assert read(to_csv([*states, make_total("Total", states)])).left_out == {"total": [65]}
    assert read(to_csv([*MEASURED, *make_summaries("Mean/SD"), (41, 47.5, 99.1)])).left_out == {"total": [41, 42]}
    assert read(to_csv([*MEASURED[:37], (), *MEASURED[37:]])).left_out == {"blank": [38]}


@pytest.mark.parametrize("seed", range(20))
def test_chance_matches_in_last_rows_are_kept(read, seed):
    rng = random.Random(seed)
    rows = [(rng.choice("yn"), rng.randint(1, 3), rng.randint(1, 3)) for _ in range(8 + seed)]
    assert read(to_csv([*rows[:-2], (), *rows[-2:]])).left_out.keys() == {"blank"}


@pytest.mark.parametrize("levels", [("N", "SE", "SD"), ("min", "mean", "max"), ("Average", "Below average")])
@pytest.mark.parametrize("seed", range(5))
def test_levels_named_like_statistics_are_kept(read, levels, seed):
    rng = random.Random(seed)
    rows = [(rng.choice(levels), rng.randint(0, 1), rng.randint(1, 5)) for _ in range(30)]
    assert read(to_csv([*rows[:-2], (), *rows[-2:]])).left_out == {"blank": [29]}


def test_center_point_is_kept(read):
    rows = [(a, b, a + b) for a in (100, 200) for b in (10, 30)] * 2
    assert read(to_csv([*rows, (150, 20, 170)])).left_out == {}


def test_unlabeled_sum_is_kept_in_prediction_input(read):
    content = to_csv([*SALES, make_total("")])
    assert read(content, like=read(content).table.columns).left_out == {}
    with pytest.raises(InputError, match="Row 6 "):
        read(pa.table({"a": [1, 2, 3, 4, 5, 15], "b": [2, 2, 2, 2, 2, 10]}))


def test_block_size_is_bounded_with_many_blank_lines(read, monkeypatch):
    monkeypatch.setattr(parts, "TEXT_LINES", 100)
    result = read(to_csv(SALES) + "\n" * 20_000 + '"a\nshop",4,150\n')
    assert max(len(block.row_numbers) for block in result.table.raw_blocks) <= 800
    assert (result.numbers("sales")[-2:], result.decision("blank_rows").count) == ([SALES[-1][2], 150], 20_000)


def test_rows_of_nulls_are_blank(read):
    result = read("x,y\n1,2\nNA,NA\n3,NA\n,NULL\n4,7\n")
    assert (result.left_out, result.numbers("y")) == ({"blank": [2, 4]}, [2, None, 7])
