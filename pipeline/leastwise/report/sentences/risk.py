"""Selectors for the sections on risk and forecasts."""

from leastwise.report.message import Message, select_all
from leastwise.report.view import View
from leastwise.results.estimator import Capability
from leastwise.results.forecast import Forecast
from leastwise.results.results import Results
from leastwise.results.risk import Split


def select_validation(results: Results) -> list[Message]:
    """Return how the hold-out, cross-validation and leave-one-out split the rows, and which rows they skip."""
    split = results.risk.split
    # The section on the design says why a design has no hold-out, or no folds.
    has_copies = results.model.weight_type == "frequency" and split.kind == "random"
    has_refits = Capability.LEAST_SQUARES in results.capabilities or not results.study_designs
    conditions = {
        "holdout": split.holdout_rows,
        "no_holdout": not (split.holdout_rows or has_copies),
        "split_clusters": split.kind == "random" and results.model.cluster,
        "unseen_holdout_rows": split.unseen_holdout_rows,
        "no_cv": not split.folds and has_refits and not has_copies,
        "forward_cv": split.folds and split.kind == "time",
        "training_cv": split.folds and split.kind != "time" and split.holdout_rows,
        "unseen_cv_rows": split.folds and split.unseen_cv_rows,
        "no_loocv": split.kind != "random" and has_refits,
        "loocv_skipped_rows": split.kind == "random" and results.risk.loocv_skipped_rows,
    }
    return select_all("risk", conditions, split=split)


def select_ridge_footnotes(view: View) -> list[Message]:
    """Return how to read the structural risk, and how to reproduce the penalty in other libraries."""
    model = view.results.model
    conditions = {
        "lower_by_construction": view.ridge.has_two_fits,
        "equivalent_penalties": True,
        "weighted_standardization": model.weights,
        "unpenalized_fixed_effects": model.design.absorbed,
        "uncentered_standardization": not model.design.has_constant,
    }
    return select_all("risk", conditions, ridge=view.results.ridge)


def select_forecast(forecast: Forecast, split: Split) -> list[Message]:
    """Return how `forecast` was scored, and whether the model beats the naive forecasts."""
    conditions = {
        "horizon": True,
        "unseen_levels": split.unseen_holdout_rows,
        "inputs": forecast.target_lag is None,
        "averaged_rows": forecast.averaged,
        "model_best" if forecast.best == "model" else "naive_best": True,
        "incomplete_season" if forecast.season else "no_season": forecast.season not in forecast.errors,
    }
    return select_all("forecast", conditions, time_count=forecast.times)
