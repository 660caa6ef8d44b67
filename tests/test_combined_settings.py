"""Any three to six settings, on any awkward table, give an analysis or an `InputError`, and no other exception.

`python tests/test_combined_settings.py FIRST LAST` runs a longer range of seeds.
"""

import random
import sys
import traceback
import warnings
from contextlib import suppress
from functools import cache
from typing import Literal, get_args, get_origin

import numpy as np
import pandas as pd
import pytest

from leastwise import InputError, analyze
from leastwise.report.document import build_figures, render_document
from leastwise.runs.predict import predict_rows
from leastwise.settings import Settings

SEED_COUNT = 40
LABELS = ("g", "shop", "flag", "same", "year", "name")
NUMBERS = ("x", "z", "w", "year", "twice", "zero")
FORMULAS = (
    *("y ~ x", "y ~ 1", "y ~ .", "y ~ g", "y ~ same", "y ~ zero", "y ~ x + twice", "y ~ 0 + g", "y ~ 0 + zero"),
    *("y ~ x * g", "y ~ g * flag", "y ~ x:same", "y ~ g:C(year)", "y ~ C(shop) + x", "y ~ name", "y ~ x + day"),
    *("y ~ x | shop", "y ~ x + z | shop + year", "y ~ g | shop + year", "y ~ same | shop + year", "y ~ x | same"),
    *("y ~ flag:C(year) | shop + year", "y ~ x | name", "y ~ w | shop^year", "y ~ zero | g", "y ~ x * g | shop"),
    *("log(y) ~ log(x) + g", "sqrt(y) ~ z", "y - x ~ z + g", "flag ~ x + g", "log(y / w) ~ x", "y ~ x + offset(z)"),
    *("y ~ ns(x, df=3) + g", "y ~ poly(z, 2) * flag", "y ~ scale(x) + I(z > 0)", "y ~ x + month(day)"),
    *("y ~ lag(y) + x", "diff(y) ~ diff(x)", "y ~ lag(x, 2) | shop"),
    *("y ~ 1 | x ~ z", "log(y) ~ g | shop | x ~ z + w", "y ~ 1 | x + z ~ twice + g", "y ~ z | flag ~ zero + w"),
    *("y ~ treated | shop + year", "log(y) ~ treated + x | shop + day"),
)
# The values of each setting, other than a flag or a choice, whose values follow from its type.
VALUES = frozendict(
    target=("y", "x", "flag", "w", "g"),
    features=("x", "g", "x,z,g", "same", "x,twice,zero", "shop,year", "name", "day,flag"),
    formula=FORMULAS,
    weights=("w", "x", "flag", "year", "zero"),
    cluster=(*LABELS, "day", ("shop", "year"), ("g", "flag")),
    strata=("g", "same", "shop", "name"),
    impute=(2, 3),
    at=("x=2,5", "z=0", "year=1e9"),
    randomized=("g", "x", "flag"),
    time=("day", "year", "x", "zero"),
    unit=LABELS,
    by=("g", "flag", "same"),
    focus=("x", "g", "x,g", "same", "flag", "year"),
    contrast=("x", "x - z", "Intercept", "`g[T.b]`", "twice"),
    versus=(*FORMULAS[:24], ("y ~ x", "log(y) ~ x + z")),
    errors=("hc1", "hc3", "classical", "cr1", "cr2", "newey-west", "driscoll-kraay"),
    explain_from=("year == 2017",),
    explain_to=("year == 2020",),
    scenario=("x = x * 1.1", 'g = "b"'),
    confidence=(0.5, 0.999999),
    newey_west_lags=(0, 3, 500),
    where=("x > 5", 'g == "a"', "year == 2020", "z > 1.2", 'shop in ["s0", "s1"]', "flag == 1", 'day < "2019"'),
    derive=({"ratio": "y / w"}, {"large": "x > 5", "season": "quarter(day)"}),
    exclude=("1: fault", "2,3,5: fault", "30: fault", ({"match": {"name": "person 1"}, "reason": "fault"},)),
    ridge_lambda=(0, "cv", 1e-12, 0.5, 1e9),
    test_size=(0, 0.01, 0.6, 0.95),
    folds=(2, 3, 100),
    seed=(0, 2**32 - 1),
    miss_tolerance=(1e-9, 1e9),
    gd_learning_rate=(1e-9, 50),
    gd_start=("1,1", "1e300,0,0"),
    gd_tolerance=(1e3,),
    gd_max_iter=(1, 40),
    sgd_eta0=(1e-9, 50),
    sgd_steady_epochs=(0, 3),
    sgd_power_t=(0, 5),
    sgd_tol=(0, 10),
    sgd_max_iter=(1, 8),
    sgd_n_iter_no_change=(1,),
    sgd_validation_fraction=(0.01, 0.99),
    missing_codes=("none", "0,1"),
    label=("name", "y", "day", "same"),
    columns=({"g": {"base": "b"}}, {"year": {"type": "category"}}, {"x": {"label": "<X>", "unit": "%"}}),
    rename=({"z": "z z"},),
    format=("tex", "rows", "tex,rows", "xlsx", "docx"),
    sections=("summary", "influence,risk", "coefficients,models,forecast"),
    title=("<b>{{ 1 }}",),
    gates=({"min_rows": 50, "min_value": {"x": 0}}, {"min_holdout_r_squared": 0.5, "checks": "outliers"}),
)
# These describe a file, a destination or the branding, of no use to an in-memory table, or are set by a run.
UNDRAWN_SETTINGS = frozenset(
    {"source", "source_env", "query", "sheet", "encoding", "separator", "quotes", "header_row", "name", "out"}
    | {"archive", "baseline", "keep_data", "scheduler", "author", "logo", "accent", "notes", "sign_off", "templates"}
    | {"all_targets"}
)
QUICK_SETTINGS = frozendict(format="json", gd_max_iter=3, sgd_max_iter=2)
SOLVER_WEIGHT = 0.15  # The settings of the iterative solvers are many, and interact with few others.


def list_values(name):
    """Return the values to draw for the setting `name`."""
    field = Settings.model_fields[name]
    if field.annotation is bool:
        return (not field.default,)
    choices = (part for part in (field.annotation, *get_args(field.annotation)) if get_origin(part) is Literal)
    return VALUES.get(name) or get_args(next(choices, None))


def make_panel_table(shop_count, year_count):
    """Return a seeded panel with a constant label, a column of zeros, a collinear pair and a unique name."""
    rng, row_count = np.random.default_rng(0), shop_count * year_count
    shops, years = np.divmod(np.arange(row_count), year_count)
    x, z = rng.uniform(1, 9, row_count).round(2), rng.normal(size=row_count).round(2)
    y = 20 + x + z + rng.normal(size=shop_count)[shops] * 2 + rng.normal(size=row_count)
    return pd.DataFrame({
        "y": y.round(2), "x": x, "z": z, "w": rng.uniform(0.5, 3, row_count).round(1), "twice": 2 * x, "zero": 0.0,
        "g": rng.choice(["a", "b", "c"], row_count), "shop": [f"s{shop}" for shop in shops], "flag": shops % 2,
        "same": "only", "year": 2017 + years, "day": pd.to_datetime([f"{2017 + year}-03-01" for year in years]),
        "name": [f"person {row}" for row in range(row_count)], "treated": 1 * (years >= 2 + shops % 5),
    })  # fmt: skip


@cache
def make_tables():
    """Return the awkward tables by name."""
    panel, series = make_panel_table(10, 6), make_panel_table(1, 40)
    is_blank = np.random.default_rng(1).random(panel.shape) < 0.08
    return {
        "panel": panel,
        "series": series.assign(flag=series.index % 2, y=series.y.cumsum()),
        "tiny": make_panel_table(3, 2),
        "incomplete": panel.mask(is_blank).sample(frac=0.8, random_state=1),
        "exact": panel.assign(y=3 + 2 * panel.x),
        "lopsided": panel.assign(
            g=["b", "c", *"a" * 58], y=[1e9, *panel.y[1:]], w=[0, 1e6, *panel.w[2:]], x=[5.5] * 57 + [1, 2, 1e6]
        ),
        "counts": panel.assign(
            y=(panel.y - 25).clip(0).round(), x=panel.x.round(), g=panel.shop.map({"s0": "b"}).fillna("a")
        ),
    }


def draw_case(seed):
    """Return the name of a table, and a model with three to six further settings."""
    rng = random.Random(seed)
    settings = {"formula": rng.choice(FORMULAS)} if rng.random() < 0.7 else {"target": "y"}
    conflicting = {"features", "target"} if "formula" in settings else {"formula"}
    names = [name for name in Settings.model_fields if name not in {*UNDRAWN_SETTINGS, *conflicting, *settings}]
    weights = [SOLVER_WEIGHT if "gd_" in name else 1 for name in names]
    setting_count = len(settings) + rng.randint(3, 6)
    while len(settings) < setting_count:
        (name,) = rng.choices(names, weights)
        settings[name] = rng.choice(list_values(name))
    return rng.choice([*make_tables()]), settings


def run_case(table_name, settings):
    """Analyze the table, write its report and predict its rows. Return whether the settings were accepted."""
    table = make_tables()[table_name]
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", UserWarning)  # notices to the user, such as a group without an analysis
        try:
            outcome = analyze(table, **{**QUICK_SETTINGS, **settings})
        except InputError:
            return False
        analyses = [*outcome.values()] if "by" in settings else [outcome]
        for analysis in analyses:
            charts = build_figures(analysis.results, analysis.plot_data, analysis.settings)
            assert "<h1" in render_document(analysis.results, analysis.settings, charts, None)
            assert repr(analysis)
            assert "results.json" in analysis.render()[0]
        with suppress(InputError):
            assert len(outcome.predict(table)) == len(table)
            for total in ("all", "year"):
                assert len(predict_rows([analysis.results for analysis in analyses], table, "ols", total, {}))
    return True


def test_every_setting_has_values_to_draw():
    assert [name for name in Settings.model_fields if name not in UNDRAWN_SETTINGS and not list_values(name)] == []


@pytest.mark.parametrize("first_seed", range(0, SEED_COUNT, 10))
def test_combined_settings_raise_only_input_errors(first_seed):
    accepted = [run_case(*draw_case(seed)) for seed in range(first_seed, first_seed + 10)]
    assert any(accepted), "every case was refused, so none reached the report"


if __name__ == "__main__":
    accepted_count = 0
    for seed in range(*map(int, sys.argv[1:])):
        try:
            accepted_count += run_case(*draw_case(seed))
        except Exception:
            print(f"Seed {seed}: {draw_case(seed)}\n{traceback.format_exc(-4)}", flush=True)
        if seed % 100 == 99:
            print(f"Up to seed {seed}, {accepted_count} cases reached the report.", flush=True)
