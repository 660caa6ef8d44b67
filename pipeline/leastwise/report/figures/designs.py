"""The event study of a treatment."""

from collections.abc import Iterator

import numpy as np

from leastwise.report.figures.chart import Axis, Chart, ChartLabels, Curve, Layer, Rule
from leastwise.report.figures.style import ACCENT, DASHES, GRAY
from leastwise.report.response_scale import ResponseScale
from leastwise.results.plot_data import PlotData
from leastwise.results.results import Results


def build_charts(results: Results, plot_data: PlotData, labels: ChartLabels) -> Iterator[Chart]:
    """Yield the estimates of a treatment by event time, if there are several."""
    effect = results.treatment_effect
    if not (effect and len(effect.by_event_time) > 1):
        return
    scale = ResponseScale(results)
    layers: list[Layer] = [Rule(0), Rule(-0.5, vertical=True, dashes=DASHES[1])]
    for points, color in ((effect.placebos, GRAY), (effect.effects, ACCENT)):
        times = np.array([(point.first + point.last) / 2 for point in points])
        values = scale.convert_values(
            [(point.estimate, point.robust_ci_low, point.robust_ci_high) for point in points]
        ).reshape(-1, 3)
        layers += [
            Curve(np.full(2, time), row[1:], color)
            for time, row in zip(times, values, strict=True)
            if np.isfinite(row).all()
        ]
        layers += [Curve(times, values[:, 0], color, width=0, dots=True)] if points else []
    yield Chart(
        "event_study",
        Axis(labels.text["event_time"], integer=True),
        Axis(labels.text[f"effect_in_{scale.unit}"]),
        tuple(layers),
    )
