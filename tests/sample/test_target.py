"""Classification of the target as binary, count, few-valued or continuous."""

import numpy as np
import pandas as pd
import pytest

from leastwise.data.read import read_table
from leastwise.engine.runner import open_runner
from leastwise.results.target import Target
from leastwise.sample.plan import make_plan
from leastwise.sample.prepare import select_sample
from leastwise.sample.target import classify_target
from leastwise.settings import Settings

RNG = np.random.default_rng(0)
CASES = {
    "0/1": (RNG.integers(0, 2, 300), "y", Target("binary", (0, 1))),
    "1/2": (RNG.integers(1, 3, 300), "y", Target("binary", (1, 2))),
    "a comparison": (RNG.normal(size=300), "I(y > 0)", Target("binary", (0, 1))),
    "one fraction beyond the subsample": (np.r_[0.5, RNG.integers(0, 2, 400_000)], "y", Target("continuous")),
    "rare events": (RNG.poisson(0.5, 300), "y", Target("count")),
    "visits": (RNG.negative_binomial(2, 0.2, 300), "y", Target("count")),
    "rating": (RNG.integers(1, 6, 300), "y", Target("few_values", (1, 2, 3, 4, 5))),
    "ages": (RNG.integers(18, 70, 300), "y", Target("continuous")),
    "prices": (RNG.lognormal(9, 1, 300).round(), "y", Target("continuous")),
    "few rows": (np.array([3, 9, 4, 1, 12, 7]), "y", Target("continuous")),
}


@pytest.mark.parametrize(("values", "response", "expected"), CASES.values(), ids=CASES)
def test_target_kind_classification(values, response, expected):
    settings = Settings(formula=f"{response} ~ 1")
    with open_runner() as runner:
        table = read_table(pd.DataFrame({"y": values}), settings, runner)
        sample = select_sample(table, make_plan(table, settings, runner), settings, runner)
    assert classify_target(sample, sample.specification.designs[0].response) == expected
