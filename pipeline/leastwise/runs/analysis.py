"""A finished analysis of one table, and the files that it writes."""

import hashlib
import io
import json
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Literal, cast

import pyarrow as pa
lazy import pandas as pd

from leastwise.covariance.inference import Inference
from leastwise.data.sources.files import find_hashable_files, make_modified_error
from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.engine.spool import SpooledTables
from leastwise.errors import InputError, suggest_name
from leastwise.estimators.covariance_matrix import compute_covariance_matrix
from leastwise.estimators.linear_model import LinearModel
from leastwise.prediction.intervals import Intervals
from leastwise.prediction.row_table import iter_row_tables
from leastwise.report.contents import WriterContext
from leastwise.report.csv import write_csv
from leastwise.report.document import render_notebook_summary, render_terminal_summary
from leastwise.report.render import render_report, spool_csv
from leastwise.report.tidy import KEY_COLUMNS, TABLES, build_tidy_table
from leastwise.results.estimator import Capability
from leastwise.results.plot_data import PlotData
from leastwise.results.results import Results
from leastwise.runs.archive.inputs import list_input_files
from leastwise.runs.archive.run_directory import ROW_HASHES, Content, write_directory
from leastwise.runs.monitoring.drift.columns import unpin_missing_bases
from leastwise.runs.monitoring.drift.row_hashes import RowHashSample
from leastwise.runs.predict import predict_rows
from leastwise.runs.review import RunContext, review_analysis
from leastwise.sample.attrition import list_left_out_rows
from leastwise.settings import Settings
from leastwise.stages import run_stages
lazy from leastwise.report.figures.notebook import Plot, Plots

MAX_RETAINED_CELLS = 500_000  # The row table of a design this small takes negligible time.
MAX_EMBEDDED_BYTES = 200 * 2**20


@dataclass(frozen=True)
class Analysis:
    """A finished analysis. It holds no predictor's cells, except in the rows left out and in any data to embed."""

    results: Results
    plot_data: PlotData
    settings: Settings
    row_hashes: RowHashSample
    model: LinearModel
    robust: Inference | None
    left_out_csv: IO[bytes] | None = None
    data_files: tuple[tuple[str, bytes], ...] = ()
    fitted_rows: SpooledTables | None = None  # retained if requested, or if the design is small
    repeat_with_rows: Callable[[], Analysis] | None = None
    source_index: pd.Index | None = None  # of a pandas source

    @property
    def coefficients(self) -> pd.DataFrame:
        """One row per term. The report rests on ``reported_p_value``; ``p_value`` is the classical one."""
        return self.table("coefficients")

    @property
    def checks(self) -> pd.DataFrame:
        """One row per diagnostic check."""
        return self.table("checks")

    @property
    def solvers(self) -> pd.DataFrame:
        """One row per solver run."""
        return self.table("solvers")

    @property
    def models(self) -> pd.DataFrame:
        """The headline model, followed by the comparison models."""
        return self.table("models")

    def table(self, name: str) -> pd.DataFrame:
        """Return the table `name` of ``results.json``, such as ``"anova"`` or ``"means"``, indexed by its keys."""
        if name not in TABLES:
            raise InputError(f"There is no table {name!r}. {suggest_name(name, TABLES)}")
        frame = build_tidy_table(self.results, name).to_pandas()
        return frame.set_index(KEY_COLUMNS[name]) if len(frame) and name in KEY_COLUMNS else frame

    def covariance(self, *, robust: bool = True) -> pd.DataFrame:
        """Return the coefficients' covariance matrix: the reported one if `robust`, otherwise the classical one."""

        if Capability.INFERENCE not in self.results.capabilities:
            raise InputError("Only ridge could be fitted, and it has no covariance matrix. Name fewer predictors.")
        terms = [self.model.names[index] for index in self.model.solution.kept_columns]
        order = [*self.results.ols.coefficients]
        matrix = compute_covariance_matrix(self.model, self.robust if robust else None)
        return pd.DataFrame(matrix, index=terms, columns=terms).loc[order, order]

    def rows(self) -> pd.DataFrame:
        """Return the content of ``rows.csv``: a line for each row used, in file order.

        Each keeps its index in a pandas source, or else its position from 0, so that a column can be assigned back.
        Large data is read and analysed again for it, unless ``format`` included ``"rows"``.
        """
        if Capability.INFERENCE not in self.results.capabilities:
            raise InputError("Only ridge could be fitted, so rows have no leverage. Use predict() for fitted values.")
        if self.fitted_rows is not None:
            rows: pd.DataFrame = pa.concat_tables(self.fitted_rows).to_pandas()
            positions = rows["row"].to_numpy() - 1
            return rows.set_axis(positions if self.source_index is None else self.source_index[positions])
        rerun = self.repeat_with_rows() if self.repeat_with_rows else None
        if rerun is None or rerun.results.provenance.inputs != self.results.provenance.inputs:
            message = 'The rows were not kept, and cannot be read again as they were. Analyse with format="rows".'
            raise InputError(message)
        return replace(rerun, source_index=self.source_index).rows()

    @property
    def figures(self) -> Plots:
        """The report's figures by name. Each shows in a notebook, and has ``save(path)`` for PNG and SVG."""

        charts = WriterContext(self.results, self.plot_data, self.settings).charts
        return Plots({name: Plot(chart) for name, chart in charts.items()})

    def to_dict(self) -> dict[str, Any]:
        """Return the content of ``results.json``."""
        return cast(dict[str, Any], json.loads(self.results.to_json()))

    def write(self, folder: str | os.PathLike[str]) -> dict[str, Path]:
        """Write the report into `folder`, replacing only an earlier report's files. Return the paths by file name."""
        files, notices = self.render()
        for notice in notices:
            warnings.warn(notice, stacklevel=2)
        return write_directory(Path(folder), files, list_input_files(self.settings))

    def render(self) -> tuple[Mapping[str, Content], tuple[str, ...]]:
        """Return the files of the report by name, and any notices for the user."""
        left_out = {"left_out_rows.csv": self.left_out_csv} if self.left_out_csv else {}
        rows = self.fitted_rows or ()
        report = render_report(self.results, self.plot_data, self.settings, self.data_files, rows, left_out)
        return {**report.files, ROW_HASHES: self.row_hashes.to_bytes(), **left_out}, report.notices

    def predict(
        self, new: Any, *, model: Literal["ols", "ridge"] = "ols", total: str | None = None, **reading: Any
    ) -> pd.DataFrame:
        """Score the rows of `new`, a path or a table, with `model`. See `leastwise.predict`."""
        return predict_rows([self.results], new, model, total, reading, is_whole_run=False)

    def __repr__(self) -> str:
        return render_terminal_summary(self.results, self.settings)

    def _repr_html_(self) -> str:
        return render_notebook_summary(self.results, self.settings)


def analyze_table(table: Table, settings: Settings, runner: Runner, context: RunContext) -> Analysis:
    """Run every stage on `table`, review the result against the baseline and gates of `context`, and return it."""
    settings = unpin_missing_bases(table, settings, runner)
    data_files = _read_data_files(table, settings, runner) if settings.embed_data and "pdf" in settings.format else ()
    output = run_stages(table, settings, runner)
    results, row_hashes = review_analysis(output, table, settings, context)
    sample, fit = output.model_matrix.sample, output.fit.full_sample
    left_out = spool_csv(list_left_out_rows(table, sample)) if sample.statistics.left_out else None
    rows = None
    keeps_rows = "rows" in settings.format or sample.row_count * len(output.model_matrix.names) <= MAX_RETAINED_CELLS
    if keeps_rows and Capability.INFERENCE in results.capabilities:
        rows = SpooledTables(
            iter_row_tables(output.model_matrix, Intervals.from_results(results, fit), table.row_label)
        )
    return Analysis(results, output.plot_data, settings, row_hashes, fit, output.inference, left_out, data_files, rows)


def _read_data_files(table: Table, settings: Settings, runner: Runner) -> tuple[tuple[str, bytes], ...]:
    """Return the source's own files, or its cells as CSV where it has none or is only one group of them."""
    paths = None if settings.by else find_hashable_files(settings)
    size = sum(path.stat().st_size for path in paths) if paths else 8 * table.rows_read * len(table.columns)
    if size > MAX_EMBEDDED_BYTES:
        raise InputError(f"The data is over the limit of {MAX_EMBEDDED_BYTES >> 20} MB for a PDF. Drop --embed-data.")
    if paths:
        files = tuple((source.name, path.read_bytes()) for source, path in zip(table.inputs, paths, strict=True))
        if [hashlib.sha256(content).hexdigest() for _, content in files] != [source.sha256 for source in table.inputs]:
            raise make_modified_error(table.name)
        return files
    file = io.BytesIO()
    write_csv((block.read_cells() for block in table.select_columns([], [], runner)), file)
    return (("data.csv", file.getvalue()),)
