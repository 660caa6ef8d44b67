"""One table, written in random dialects, always gives the same fit."""

import csv
import gzip
import io
import random
from datetime import date, timedelta

import numpy as np
import pytest

import leastwise

ROW_COUNT = 60
NAMES = ["site", "opened", "dose", "cost", "share", "member", "profit"]
SITES = ["Zürich", "São Paulo", 'The "Old" Mill, Köln; Süd']
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y%m%d"]


@pytest.fixture(scope="module")
def records():
    rng = random.Random(0)
    return [
        (
            rng.choice(SITES),
            date(2024, 1, 1) + timedelta(rng.randrange(700)),
            round(rng.uniform(-9, 9), 3),
            round(rng.uniform(100, 90_000), 2),
            rng.randrange(1000) / 1000,
            rng.random() < 0.5,
            round(rng.gauss(0, 4000), 1),
        )
        for _ in range(ROW_COUNT)
    ]


def fit_least_squares(records):
    """The coefficients in model order, with São Paulo as the base level."""
    rows = [
        [1, site == SITES[2], site == SITES[0], (opened - date(1970, 1, 1)).days, *numbers]
        for site, opened, *numbers in records
    ]
    table = np.array(rows, float)
    scale = np.abs(table[:, :-1]).max(axis=0)
    return np.linalg.lstsq(table[:, :-1] / scale, table[:, -1])[0] / scale


def write_random_dialect(records, rng):
    mark, group = rng.choice([(".", ""), (".", ","), (".", " "), (".", "'"), (",", ""), (",", "."), (",", "\xa0")])
    money, negative = rng.choice(["{}", "${}", "{} €", "GBP {}"]), rng.choice(["-{}", "({})", "{}-"])
    day, truth = rng.choice(DATES), rng.choice([("0", "1"), ("FALSE", "TRUE"), ("false", "true")])
    as_percent = rng.random() < 0.5

    def format_number(value, decimals, form="{}"):
        digits = form.format(f"{abs(value):,.{decimals}f}".translate({ord(","): group, ord("."): mark}))
        return negative.format(digits) if value < 0 else digits

    rows = [
        [
            site,
            opened.strftime(day),
            format_number(dose, 3),
            format_number(cost, 2, money),
            format_number(share * 100, 1, "{}%") if as_percent else format_number(share, 3),
            truth[member],
            format_number(profit, 1, money),
        ]
        for site, opened, dose, cost, share, member, profit in records
    ]
    cost, profit = (format_number(sum(record[index] for record in records), 2, money) for index in (3, 6))
    extras = [
        (ROW_COUNT, ["Total", "", "", cost, "", "", profit]),
        (rng.randrange(1, ROW_COUNT), [""] * 7),
        (rng.randrange(1, ROW_COUNT), NAMES),
        (0, ["", "", "(mg)", "(net)", "", "", "(net)"]),
    ]
    for index, extra in extras:
        if rng.random() < 0.4:
            rows.insert(index, extra)
    order, tail = rng.sample(range(7), 7), [""] * rng.randrange(2)
    preamble = rng.choice([[], [["Branch figures"], []], [["Exported", "2025-01-31"], ["Rows", ROW_COUNT], []]])
    text = io.StringIO(newline="")
    csv.writer(
        text,
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows([*preamble, *([*(row[index] for index in order), *tail] for row in [NAMES, *rows])])
    data = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return gzip.compress(data) if rng.random() < 0.2 else data


@pytest.mark.parametrize("seed", range(40))
def test_fit_invariant_to_dialect(records, tmp_path, request, seed):
    if seed % 2:
        request.getfixturevalue("small_blocks")
    (tmp_path / "data.csv").write_bytes(write_random_dialect(records, random.Random(seed)))
    results = leastwise.analyze(tmp_path / "data.csv", target="profit", features=NAMES[:-1]).to_dict()
    estimates = [term["estimate"] for term in results["ols"]["coefficients"].values()]
    assert results["data"]["rows_used"] == ROW_COUNT
    assert estimates == pytest.approx(fit_least_squares(records), rel=1e-9)
