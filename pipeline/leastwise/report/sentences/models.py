"""Selectors for the comparison models of ``--versus``."""

import math
from collections.abc import Iterator

from leastwise.report.message import Message
from leastwise.report.view import View


def select_headline(view: View) -> Iterator[Message]:
    """Yield page one's sentences on the comparison model with the lowest hold-out RMSE."""
    models = view.results.models
    best = min(models.values(), key=lambda model: model.holdout_rmse)
    gap = abs(best.holdout_rmse / best.headline_holdout_rmse - 1) if best.headline_holdout_rmse else math.nan
    subject = Message("models.only_model" if len(models) == 1 else "models.best_model")
    yield Message("models.compared", model_count=len(models))
    yield Message("models.holdout_gap", outcome=best.predicts, subject=subject, gap=gap)
    if view.results.summary.errors_trusted and math.isfinite(best.robust_nested_p_value):
        terms = "extra" if best.nesting == "larger" else "omitted"
        significance = "significant" if view.is_significant(best.robust_nested_p_value) else "insignificant"
        yield Message(f"models.{terms}_terms_{significance}")
