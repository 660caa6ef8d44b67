"""The Python API."""

import os
from pathlib import Path
from typing import Any, overload

lazy import pandas as pd

from leastwise.prediction.scoring import ModelName
from leastwise.report.pdf import start_layout_worker
from leastwise.runs.analysis import Analysis
from leastwise.runs.jobs.analysis_sets import GroupedAnalysis, MultiTargetAnalysis
from leastwise.runs.jobs.in_memory import AnyAnalysis, analyze_job, analyze_source
from leastwise.runs.jobs.job_file import is_job_file, read_job
from leastwise.runs.jobs.run import JobOutcome, run_job
from leastwise.runs.predict import predict_run
from leastwise.settings import split_source

__all__ = ["Analysis", "GroupedAnalysis", "JobOutcome", "MultiTargetAnalysis", "analyze", "predict", "run"]


@overload
def analyze(source: Any = None, *, by: str, **settings: Any) -> GroupedAnalysis: ...
@overload
def analyze(source: Any = None, *, by: None = None, target: str | None = None, **settings: Any) -> Analysis: ...
@overload
def analyze(
    source: Any = None, *, by: None = None, target: list[str] | tuple[str, ...], **settings: Any
) -> Analysis | MultiTargetAnalysis: ...
def analyze(source: Any = None, **settings: Any) -> AnyAnalysis:
    """Fit a linear regression and examine it.

    Parameters
    ----------
    source
        A path, glob or database URL, a list of paths, or a pandas, polars or Arrow table. Or a job file, whose
        archive is left as it is.
    **settings
        The keys of a job file, such as ``target`` or ``formula``. The L2 penalty is ``ridge_lambda``.
        With ``by``, the result holds an analysis for each group, and with a list of two or more as ``target``,
        one for each target.

    Raises
    ------
    InputError
        If the data or the settings are bad.
    """
    if isinstance(source, str | os.PathLike) and is_job_file(os.fspath(source)):
        return analyze_job(read_job(Path(source), settings))
    frame, parsed_settings = split_source(source, settings)
    start_layout_worker(parsed_settings.format)
    return analyze_source(frame, parsed_settings)


def run(job: str | os.PathLike[str], *, force: bool = False, **overrides: Any) -> JobOutcome:
    """Run a job file into its archive, as ``leastwise run`` does.

    Parameters
    ----------
    job
        The job file.
    force
        Make a new run even if nothing has changed.
    **overrides
        Settings that override the job's.

    Returns
    -------
    The run's ``folder``, its ``reports`` in brief, and the command's ``exit_code``. A failed gate raises nothing.
    """
    return run_job(read_job(Path(job), overrides), force=force)


def predict(
    run: str | os.PathLike[str], new: Any, *, model: ModelName = "ols", total: str | None = None, **reading: Any
) -> pd.DataFrame:
    """Score new rows with the model of a stored run. It warns if the run failed a gate, or is unfit to predict.

    Parameters
    ----------
    run
        A run's directory, or its ``results.json``. In a run with groups, each row goes to its own group's model.
        With several targets, each added column starts with its target's name, as in ``sales_prediction``.
    new
        A path or a table, as for `analyze`. It needs no target column.
    model
        ``"ols"``, or ``"ridge"``, which has no intervals.
    total
        Return a total for each period in place of the rows: ``"all"``, a column, or ``"day"`` to ``"year"``.
    **reading
        Settings for reading `new`, such as ``sheet``, and ``intervals``: ``"calibrated"`` or ``"classical"``, in place
        of the run's. With ``scenario``, the rows are scored under its assignments, and get a ``change``.

    Returns
    -------
    Every row of `new` in order, with ``prediction``, ``ci_low``, ``ci_high``, ``pi_low``, ``pi_high``,
    ``extrapolation`` and, where a row cannot be scored, ``reason``.
    """
    return predict_run(Path(run), new, model, total, reading)
