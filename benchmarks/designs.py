"""Coverage and power of the intervals of each study design, on seeded simulations.

Usage: python benchmarks/designs.py [RUNS] [NAME...]
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from leastwise.data.read import read_table
from leastwise.engine.runner import open_runner
from leastwise.estimation import EstimatedModel, estimate_study, prepare_sample
from leastwise.estimators.fit_summary import summarize_coefficients
from leastwise.estimators.robust_scores import estimate_inference
from leastwise.results.ols import Coefficient
from leastwise.settings import Settings

type Outcome = dict[str, bool]
type Generator = np.random.Generator


def estimate_table(table: pd.DataFrame, term: str, **values: object) -> tuple[EstimatedModel, Coefficient]:
    """Return the study of `table` under the settings in `values`, and its coefficient `term`, without any check."""
    settings = Settings.parse({"test_size": 0, **values})
    with open_runner() as runner:
        study = estimate_study(prepare_sample(read_table(table, settings, runner), settings, runner))
        inference = study.fit.inference or estimate_inference(study.model_matrix, study.fit.full_sample)
        return study, summarize_coefficients(study.model_matrix, study.fit, inference)[term]


def is_covered(estimate: object, value: float) -> bool:
    """Return whether the robust interval of `estimate` holds `value`."""
    return bool(estimate.robust_ci_low <= value <= estimate.robust_ci_high)


def simulate_staggered(rng: Generator, starts: list[float], pretrend: float = 0) -> Outcome:
    """Ten periods of AR(1) errors in units with these `starts`, and an effect that grows and differs by cohort."""
    shape, period = (len(starts), 10), np.arange(10)
    errors = rng.normal(size=shape)
    for index in period[1:]:
        errors[:, index] = 0.6 * errors[:, index - 1] + 0.8 * errors[:, index]
    start = np.array(starts)[:, None]
    effect = np.where(period >= start, 0.3 * (1 + period - start) * (1.5 - start / 10), 0)
    y = rng.normal(size=(shape[0], 1)) + period / 3 + pretrend * period * np.isfinite(start) + effect + errors
    units, periods = np.indices(shape).reshape(2, -1)
    table = pd.DataFrame({"id": units, "year": periods, "treated": 1 * (period >= start).ravel(), "y": y.ravel()})
    study, two_way = estimate_table(table, "treated", formula="y ~ treated | id + year")
    result, last = study.evidence.treatment_effect, np.max(starts)  # Later periods have no untreated unit.
    truth, first = (effect[(period < last) & mask].mean() for mask in (period >= start, period == start))
    return {
        "coverage": is_covered(result, truth),
        "power": result.robust_p_value < 0.05,
        "coverage at the start": is_covered(result.by_event_time["0"], first),
        "pre-trend rejected": result.pretrend_p_value < 0.05,
        "two-way coverage": is_covered(two_way, truth),
    }


def simulate_survey(rng: Generator, stratum_count: int, psu_count: int) -> Outcome:
    """Clustered rows of a population whose slope is 0.25, of which those with a large x·e are sampled more often."""
    psu = np.repeat(np.arange(stratum_count * psu_count), 150)
    x, errors = rng.normal(size=(2, len(psu))) + 0.5 * rng.normal(size=(2, psu[-1] + 1))[:, psu]
    probability = 0.04 + 0.25 * expit(2 * x * errors)
    columns = {
        "x": x,
        "y": 0.25 * x + errors,
        "w": 1 / probability,
        "stratum": psu // psu_count,
        "psu": psu % psu_count,
    }
    table = pd.DataFrame(columns)[rng.random(len(psu)) < probability]
    design = {"weights": "w", "weight_type": "sampling", "strata": "stratum", "cluster": "psu"}
    slope, unweighted = (estimate_table(table, "x", formula="y ~ x", **settings)[1] for settings in (design, {}))
    return {
        "coverage": is_covered(slope, 0.25),
        "power": slope.robust_p_value < 0.05,
        "unweighted coverage": is_covered(unweighted, 0.25),
    }


def simulate_instruments(rng: Generator, strength: float, count: int, violation: float = 0) -> Outcome:
    """An effect of 1, with `count` instruments whose expected first-stage F is 1 + `strength`, on 400 rows."""
    z, (v, e) = rng.normal(size=(400, count)), rng.normal(size=(2, 400))
    d = z.sum(axis=1) * (strength / 400) ** 0.5 + v
    y = d + (0.9 * v + 0.44 * e) * (0.7 + 0.4 * np.abs(z[:, 0])) + violation * z[:, 0]
    table = pd.DataFrame(z).add_prefix("z")
    study, slope = estimate_table(table.assign(d=d, y=y), "d", formula=f"y ~ 1 | d ~ {' + '.join(table)}")
    stage, agreement = study.evidence.instruments.first_stages["d"], study.evidence.instruments.over_identification
    is_in_set = any(not (interval.low > 1 or interval.high < 1) for interval in stage.anderson_rubin)
    return {
        "coverage": is_in_set if stage.is_weak else is_covered(slope, 1),
        "power": (stage.anderson_rubin_p_value if stage.is_weak else slope.robust_p_value) < 0.05,
        "called weak": stage.is_weak,
        "Anderson-Rubin coverage": is_in_set,
        "Wald coverage": is_covered(slope, 1),
        **({"instruments disagree": agreement.p_value < 0.05} if agreement else {}),
    }


def simulate_missing(rng: Generator, row_count: int, formula: str = "y ~ x + z") -> Outcome:
    """A slope of 0.5 on x, which is missing for a third of the rows, most often where y is high."""
    z, noise, errors, auxiliary = rng.normal(size=(4, row_count))
    x, term = 0.5 * z + noise, "x:z" if "*" in formula else "x"
    y = 0.5 * x + z + errors + 0.5 * x * z * (term != "x")
    incomplete = np.where(rng.random(row_count) < expit(y - 1), np.nan, x)
    table = pd.DataFrame({"y": y, "x": incomplete, "z": z, "a": x + 1.5 * auxiliary})
    pooled, complete = (estimate_table(table, term, formula=formula, impute=count)[1] for count in (20, None))
    return {
        "coverage": is_covered(pooled, 0.5),
        "power": pooled.robust_p_value < 0.05,
        "complete-case coverage": is_covered(complete, 0.5),
    }


SIMULATIONS: dict[str, Callable[[Generator], Outcome]] = {
    "staggered, 60 units": partial(simulate_staggered, starts=[3, 5, 7, np.inf] * 15),
    "staggered, 5 of 30 treated": partial(simulate_staggered, starts=[2, 3, 5, 6, 8, *[np.inf] * 25]),
    "staggered, all 16 treated": partial(simulate_staggered, starts=[2, 4, 6, 8] * 4),
    "staggered, with a pre-trend": partial(simulate_staggered, starts=[3, 5, 7, np.inf] * 15, pretrend=0.3),
    "survey, 15 strata of 2 PSUs": partial(simulate_survey, stratum_count=15, psu_count=2),
    "survey, 10 strata of 8 PSUs": partial(simulate_survey, stratum_count=10, psu_count=8),
    "instruments, 1 weak": partial(simulate_instruments, strength=2, count=1),
    "instruments, 1 borderline": partial(simulate_instruments, strength=18, count=1),
    "instruments, 4 weak": partial(simulate_instruments, strength=2, count=4),
    "instruments, 3 strong": partial(simulate_instruments, strength=60, count=3),
    "instruments, 1 of 3 invalid": partial(simulate_instruments, strength=60, count=3, violation=0.3),
    "missing, 150 rows": partial(simulate_missing, row_count=150),
    "missing, 1,000 rows": partial(simulate_missing, row_count=1000),
    "missing, interaction": partial(simulate_missing, row_count=400, formula="y ~ x * z"),
}


def measure_rates(name: str, run_count: int) -> dict[str, float]:
    """Return the rate of each outcome over `run_count` seeded runs of the simulation `name`."""
    outcomes = [SIMULATIONS[name](np.random.default_rng(seed)) for seed in range(run_count)]
    return pd.DataFrame(outcomes).mean().to_dict()


if __name__ == "__main__":
    for name in (name for name in SIMULATIONS if not sys.argv[2:] or any(word in name for word in sys.argv[2:])):
        rates = measure_rates(name, int(sys.argv[1]) if sys.argv[1:] else 1000)
        print(f"{name}: {', '.join(f'{key} {rate:.1%}' for key, rate in rates.items())}", flush=True)
