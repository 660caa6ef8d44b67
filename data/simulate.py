"""Writes the simulated tables of the guides in docs/guides. Each docstring states the true model."""

from pathlib import Path

import numpy as np
import pandas as pd


def simulate_stores(rng: np.random.Generator) -> pd.DataFrame:
    """Sales fall by 40 per unit of price, and rise by 60 with a promotion and 0.5 per visitor. Prices rise in Q2."""
    quarter = np.repeat(["Q1", "Q2"], 200)
    price = rng.normal(np.where(quarter == "Q1", 10, 11), 1).round(2)
    promo = rng.binomial(1, np.where(quarter == "Q1", 0.2, 0.4))
    visitors = rng.normal(800, 100, 400).round().astype(int)
    sales = 600 - 40 * price + 60 * promo + 0.5 * visitors + rng.normal(0, 30, 400)
    columns = {"quarter": quarter, "price": price, "promo": promo, "visitors": visitors, "sales": sales.round(1)}
    return pd.DataFrame(columns)


def simulate_prices(rng: np.random.Generator) -> pd.DataFrame:
    """The price elasticities are -0.5 for coffee, -1.2 for tea and -2 for juice. A promotion adds 0.2 to log(units)."""
    tables = []
    for product, list_price, elasticity in (("coffee", 6, -0.5), ("tea", 4, -1.2), ("juice", 3, -2)):
        price, promo = (list_price * rng.lognormal(0, 0.15, 120)).round(2), rng.binomial(1, 0.25, 120)
        units = 300 * (price / list_price) ** elasticity * np.exp(0.2 * promo + rng.normal(0, 0.1, 120))
        tables.append(pd.DataFrame({"product": product, "price": price, "promo": promo, "units": units.astype(int)}))
    return pd.concat(tables)


def simulate_pay(rng: np.random.Generator) -> pd.DataFrame:
    """At equal grade and tenure, women's log pay is 0.04 lower. Women are also less often in the higher grades."""
    is_woman = rng.random(600) < 0.5
    grade = rng.binomial(2, np.where(is_woman, 0.35, 0.5))
    tenure = rng.uniform(0, 20, 600).round(1)
    pay = 40_000 * np.exp(0.25 * grade + 0.01 * tenure - 0.04 * is_woman + rng.normal(0, 0.08, 600))
    sex, grade_name = np.where(is_woman, "woman", "man"), np.array(["junior", "mid", "senior"])[grade]
    return pd.DataFrame({"sex": sex, "grade": grade_name, "tenure": tenure, "pay": pay.round(-1).astype(int)})


def simulate_trial(rng: np.random.Generator) -> pd.DataFrame:
    """Tutoring, assigned at random to half of the pupils, raises the score after it by 4."""
    arm = rng.permutation(np.repeat(["control", "tutoring"], 100))
    before = rng.normal(60, 10, 200).round(1)
    after = 15 + 0.8 * before + 4 * (arm == "tutoring") + rng.normal(0, 5, 200)
    return pd.DataFrame({"arm": arm, "before": before, "after": after.round(1)})


def simulate_survey(rng: np.random.Generator) -> pd.DataFrame:
    """Spending rises by 0.3 per unit of income in towns, and by 0.6 in the oversampled countryside: 0.36 overall."""
    district = np.repeat(np.arange(40), 15)
    is_rural = district >= 20
    income = rng.normal(3000, 600, 600).round()
    spending = 1500 + np.where(is_rural, 0.6, 0.3) * (income - 3000) + rng.normal(0, 80, 40)[district]
    return pd.DataFrame(
        {
            "area": np.where(is_rural, "rural", "urban"),
            "district": [f"D{number + 1:02}" for number in district],
            "weight": np.where(is_rural, 50, 200),
            "income": income.astype(int),
            "spending": (spending + rng.normal(0, 150, 600)).round().astype(int),
        }
    )


if __name__ == "__main__":
    for simulate in (simulate_stores, simulate_prices, simulate_pay, simulate_trial, simulate_survey):
        path = Path(__file__).with_name(f"{simulate.__name__.removeprefix('simulate_')}.csv")
        simulate(np.random.default_rng(2027)).to_csv(path, index=False, lineterminator="\n")
