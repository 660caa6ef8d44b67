"""Writes weekly_sales.csv, a synthetic series: two years of three invented shops. From week 92, discounts work less."""

import csv
from datetime import date, timedelta
from pathlib import Path

import numpy as np

SHOPS = {"harbour": 0, "market": 14, "station": -9}

rng = np.random.default_rng(2025)
with Path(__file__).with_suffix(".csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["week", "shop", "advertising", "discount", "rainy_days", "sales"])
    for week in range(1, 105):
        for shop, level in SHOPS.items():
            advertising, discount, rain = round(rng.uniform(2, 10), 1), 5 * rng.integers(5), rng.binomial(7, 0.3)
            lift = 1.2 if week < 92 else 0.3
            sales = 80 + level + 3 * advertising + lift * discount - 1.5 * rain + rng.normal(0, 4)
            writer.writerow(
                [date(2024, 12, 30) + timedelta(weeks=week), shop, advertising, discount, rain, f"{sales:.1f}"]
            )
