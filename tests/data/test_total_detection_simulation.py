"""Total-row detection on simulated small tables: observations are kept without error, and totals are never fitted."""

import itertools

import numpy as np
import pytest

from leastwise.errors import InputError

TABLE_COUNT = 40  # of each kind


def simulate_claims(rng):
    row_count, unit = rng.integers(8, 40), rng.choice([1, 10, 100])
    kinds = np.where(rng.random(row_count) < rng.choice([0.1, 0.3]), "Total", "Partial")
    paid = np.where(kinds == "Total", rng.normal(22_000, 4000, row_count), rng.uniform(500, 2500, row_count))
    rows = [
        (kind, rng.integers(1, 15), int(round(amount / unit) * unit)) for kind, amount in zip(kinds, paid, strict=True)
    ]
    return sorted(rows, key=lambda row: row[2]) if rng.random() < 0.7 else rows


def simulate_center_points(rng):
    factor_count, decimals = rng.integers(1, 4), rng.integers(0, 3)
    corners = [("corner", *point) for point in itertools.product(*[(100, 200), (10, 30), (-1, 1)][:factor_count])]
    points = corners * rng.integers(2, 4) + [("average", *(150, 20, 0)[:factor_count])] * rng.integers(1, 5)
    return [(*point, round(0.1 * sum(point[1:]) + rng.normal(0, 0.5), decimals)) for point in points]


def simulate_pupils(rng):
    row_count, subject_count, max_mark = rng.integers(6, 30), rng.integers(2, 5), rng.choice([5, 20, 100])
    marks = rng.integers(1, max_mark + 1, (row_count, subject_count))
    rows = [(f"Pupil {number}", *cells) for number, cells in enumerate(marks)]
    rows.insert(rng.choice([0, row_count // 2, row_count]), ("Max", *marks.max(axis=0)))
    return rows


def simulate_statistic_levels(rng):
    names = [
        ("poor", "average", "good"),
        ("min", "mean", "max"),
        ("N", "SE", "SD", "TX"),
        ("All", "Some"),
        ("Total", "Sub"),
    ]
    levels, row_count = names[rng.integers(len(names))], rng.integers(6, 30)
    rows = [
        (rng.choice(levels), rng.integers(1, 6), round(rng.normal(50, 10), rng.integers(2))) for _ in range(row_count)
    ]
    return sorted(rows, reverse=bool(rng.integers(2))) if rng.random() < 0.5 else rows


def simulate_skewed_counts(rng):
    counts = np.sort(np.ceil(rng.lognormal(1, 1.5, (rng.integers(6, 25), 2))), axis=0).astype(int)
    return [("a", *cells) for cells in counts]


def to_csv(rows):
    header = ["kind", *(f"x{index}" for index in range(1, max(map(len, rows))))]
    return "".join(",".join(map(str, row)) + "\n" for row in [header, *rows])


SIMULATORS = [
    simulate_claims,
    simulate_center_points,
    simulate_pupils,
    simulate_statistic_levels,
    simulate_skewed_counts,
]


@pytest.mark.parametrize("simulate", SIMULATORS)
def test_total_detection_has_no_false_positives(read, simulate):
    for seed in range(TABLE_COUNT):
        assert read(to_csv(simulate(np.random.default_rng(seed)))).left_out == {}, seed


def simulate_rows_and_total(rng):
    """Return some rows, and a total of their values before rounding."""
    row_count, decimals = rng.integers(4, 30), rng.integers(0, 3)
    values = rng.lognormal(rng.uniform(2, 6), 0.6, (row_count, rng.integers(2, 5)))
    rows = [(f"shop {index}", *cells) for index, cells in enumerate(values.round(decimals))]
    return rows, ("Total", *values.sum(axis=0).round(decimals))


def test_total_row_is_dropped_or_raises(read):
    error_count = 0
    for seed in range(TABLE_COUNT):
        rows, total = simulate_rows_and_total(np.random.default_rng(seed))
        try:
            assert read(to_csv([*rows, total])).left_out == {"total": [len(rows) + 1]}, seed
        except InputError:
            error_count += 1
    assert error_count <= TABLE_COUNT / 20
