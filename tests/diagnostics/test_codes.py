"""The check for whole numbers that are codes: its statistic, size, power and remedy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

from leastwise import analyze
from leastwise.data.read import read_table
from leastwise.diagnostics.codes import check_codes
from leastwise.diagnostics.context import DiagnosticContext
from leastwise.engine.runner import open_runner
from leastwise.estimation import estimate_model, prepare_sample
from leastwise.settings import Settings


def make_table(seed, effects, row_count=150):
    """Return rows in which the whole number `sector` has `effects`, with errors whose variance depends on it."""
    rng = np.random.default_rng(seed)
    levels, x = rng.integers(len(effects), size=row_count), rng.normal(size=row_count)
    noise = rng.normal(size=row_count) * (0.5 + levels / len(effects))
    return pd.DataFrame({"sector": levels + 1, "x": x, "y": np.take(effects, levels) + x + noise})


def run_check(table, **options):
    settings = Settings.parse({"target": "y"} | options)
    with open_runner() as runner:
        estimated = estimate_model(prepare_sample(read_table(table, settings, runner), settings, runner))
        return check_codes(DiagnosticContext(estimated.model_matrix, estimated.fit))


def test_statistic_is_the_lack_of_fit_f():
    table = make_table(0, [0, 2, -1, 3, 0])
    expected = anova_lm(smf.ols("y ~ sector + x", table).fit(), smf.ols("y ~ C(sector) + x", table).fit()).F[1]
    assert run_check(table).statistic == pytest.approx(expected, rel=1e-9)


def test_size_and_power_under_heteroskedasticity():
    def count_flagged(effects):
        return sum(run_check(make_table(seed, effects)).status != "ok" for seed in range(40))

    assert count_flagged([0, 1, 2, 3, 4, 5]) <= 3
    assert count_flagged([0, 1, -0.5, 1, 0, 0.5]) >= 36


def test_smooth_curve_is_left_to_the_curvature_check():
    assert run_check(make_table(0, (np.arange(12) - 5.0) ** 2)).status == "ok"


def test_cluster_effects_are_not_codes():
    table = make_table(1, np.random.default_rng(0).normal(0, 3, 24), 480).rename(columns={"sector": "site"})
    table["size"] = table.site % 4
    assert run_check(table, features="size,x").status != "ok"
    assert run_check(table, features="size,x", cluster="site").status == "ok"


def test_continuous_and_binary_predictors_are_not_checked():
    assert run_check(make_table(0, [0, 1])) is None


def test_remedy_fits_a_dummy_for_each_value(analyze_quickly):
    checks = analyze_quickly(make_table(0, [0, 4, -3, 5, 0]), target="y").results.checks
    assert (checks["codes"].status, checks["codes"].next_step) == ("problem", "--formula 'y ~ C(sector) + x'")
    assert checks["codes"].remedy.outcome.status == "ok"
    assert checks["curvature"].remedy is None


def test_search_suggests_no_curve_in_codes():
    table = make_table(0, [0, 6, 9, 2, -4, 8, -5, 3], 400)
    results = analyze(table, target="y", format="json", sgd_max_iter=1, gd_max_iter=1).results
    refinements = results.suggestion.refinements if results.suggestion else ()
    assert (results.checks["codes"].subjects, results.checks["codes"].status) == (("sector",), "problem")
    assert not [refinement for refinement in refinements if "sector" in refinement.subjects]
