"""The size and the power of the test for coefficient drift."""

import numpy as np
import pandas as pd
import pytest
from alarms import Series, run_job

from leastwise.engine.runner import open_runner

ROW_COUNT, TRIAL_COUNT, POWER_TRIAL_COUNT = 400, 100, 25


def test_coefficient_drift_false_alarm_rate_and_power():
    false_alarms, detections, t_values = [], [], []
    with open_runner() as runner:
        for seed in range(TRIAL_COUNT):
            rng = np.random.default_rng(seed)
            table = pd.DataFrame(rng.normal(size=(2 * ROW_COUNT, 20))).add_prefix("x")
            table = table.assign(y=table.sum(axis=1) + rng.normal(size=len(table)), period=0)
            series, later = Series(table, {"target": "y"}), table[ROW_COUNT:]
            baseline = run_job(table[:ROW_COUNT], series, runner)
            changes = run_job(later, series, runner, baseline).results.changes
            false_alarms.append(changes.alarms > 0)
            t_values += [move.std_errors for move in changes.moves]
            if seed >= POWER_TRIAL_COUNT:
                continue
            drifted = later.assign(y=later.y + 6 * np.sqrt(2 / ROW_COUNT) * later.x0)  # six standard errors
            moves = run_job(drifted, series, runner, baseline).results.changes.moves
            detections.append(any(move.alarm for move in moves if move.term == "x0"))
    assert np.std(t_values) == pytest.approx(1, abs=0.1)
    assert np.mean(false_alarms) <= 0.08
    assert np.mean(detections) >= 0.95
