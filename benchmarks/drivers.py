"""Measures how often the 95% intervals of scenarios and decompositions cover, and what importance costs.

Usage: python benchmarks/drivers.py [coverage] [cost]     (no argument: both)
"""

import sys
import time

import numpy as np
import pandas as pd
from quick_settings import QUICK_SETTINGS

import leastwise
from leastwise import stages

TRIAL_COUNT = 200
SCENARIO = "price = price * 1.1"
QUESTIONS = {"scenario": SCENARIO, "explain_from": "week < 20", "explain_to": "week >= 20"}
# The formula, other settings, and the SD of each shop's own level and slope.
DESIGNS = {
    "Independent rows of unequal variance": ("y ~ price + ad", {}, 0.0),
    "The same, with a logged target": ("log(y) ~ price + ad", {}, 0.0),
    "12 clusters": ("y ~ price + ad", {"cluster": "shop"}, 0.1),
    "12 absorbed shops, with a logged target": ("log(y) ~ price + ad | shop", {}, 0.1),
}


def run_trial(seed, formula, settings, shop_sd):
    """Return whether the intervals cover the scenario's effect, the price's contribution and a rest of zero."""
    rng = np.random.default_rng(seed)
    shop, week = np.divmod(np.arange(12 * 40), 40)
    price, ad = rng.normal(3 + week / 40), rng.uniform(size=len(shop))
    levels, slopes = shop_sd * rng.normal(size=(2, 12))[:, shop]
    mean, sd = 5 - 0.3 * price + ad + levels, 0.2 + 0.3 * ad
    y = mean + slopes * (price - 3.5) / 2 * ("log" not in formula) + sd * rng.normal(size=len(shop))
    effect = np.mean(-0.03 * price)
    if "log" in formula:
        y, effect = np.exp(y), np.mean(np.exp(mean + sd**2 / 2) * np.expm1(-0.03 * price))
    table = pd.DataFrame({"shop": shop, "week": week, "price": price, "ad": ad, "y": y})
    options = settings | QUESTIONS | dict(QUICK_SETTINGS)
    results = leastwise.analyze(table, formula=formula, format="json", search=False, **options).results
    contribution = -0.3 * (price[week >= 20].mean() - price[week < 20].mean())
    intervals = (
        results.scenarios[SCENARIO],
        results.decomposition.contributions["price"],
        results.decomposition.adjusted,
    )
    truths = effect, contribution, 0
    return [item.robust_ci_low <= truth <= item.robust_ci_high for item, truth in zip(intervals, truths, strict=True)]


def print_coverage():
    """Print the coverage of each design."""
    print("| Design | Scenario | Contribution | Unexplained |\n|---|--:|--:|--:|")
    for name, design in DESIGNS.items():
        rates = np.mean([run_trial(seed, *design) for seed in range(TRIAL_COUNT)], axis=0)
        print(f"| {name} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |", flush=True)


def print_cost():
    """Print the processor time of importance, beside that of the analysis without rendering."""
    compute_importance, seconds = stages.compute_importance, []

    def time_importance(*arguments):
        start = time.thread_time()
        shares = compute_importance(*arguments)
        seconds.append(time.thread_time() - start)
        return shares

    stages.compute_importance = time_importance
    for row_count, predictor_count in ((200, 3), (200, 3), (2_000, 12), (5_000, 100), (50_000, 500)):
        x = np.random.default_rng(0).normal(size=(row_count, predictor_count + 1))
        table, start = pd.DataFrame(x[:, 1:]).add_prefix("x").assign(y=x.sum(axis=1)), time.process_time()
        leastwise.analyze(table, target="y", format="json")
        print(
            f"{row_count:,} × {predictor_count}: {seconds[-1]:.3f} s of {time.process_time() - start:.2f} s", flush=True
        )


if __name__ == "__main__":
    for case in sys.argv[1:] or ["coverage", "cost"]:
        {"coverage": print_coverage, "cost": print_cost}[case]()
