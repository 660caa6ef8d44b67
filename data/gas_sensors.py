"""Writes gas_sensors.csv, a synthetic calibration: 40 invented sensors that all respond to the same three gases."""

from pathlib import Path

import numpy as np

SAMPLES, SENSORS = 80, 40

rng = np.random.default_rng(2026)
gases = rng.uniform(10, 90, size=(SAMPLES, 3))  # in ppm; the first is ethanol
sensitivities = rng.uniform(0.2, 1, size=(3, SENSORS))
readings = 100 + gases @ sensitivities + rng.normal(0, 0.05, size=(SAMPLES, SENSORS))
ethanol = gases[:, 0] + rng.normal(0, 3, SAMPLES)  # as a reference instrument measures it
names = [*(f"sensor_{number:02}" for number in range(1, SENSORS + 1)), "ethanol"]
table = np.column_stack([readings, ethanol])
np.savetxt(Path(__file__).with_suffix(".csv"), table, "%.2f", ",", header=",".join(names), comments="")
