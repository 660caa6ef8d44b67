"""The report.xlsx of a run on several targets: a table with a column for each, and the rows of targets.csv."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from leastwise.report.exports.worksheet import HEADER_STYLE, WorkbookWriter, get_cell_style
from leastwise.report.regression_table import RegressionTable
from leastwise.report.target_comparison import TargetComparison
from leastwise.report.view import View
from leastwise.settings import Settings

TERM_WIDTH, STATISTIC_WIDTH, TARGET_WIDTH = 32, 20, 16


def render_targets_workbook(comparison: TargetComparison, rows: pa.Table, settings: Settings) -> bytes:
    """Return the workbook of `comparison`: the sheet Targets, and `rows`, by target and term, as Coefficients."""
    file = io.BytesIO()
    writer = WorkbookWriter(file, truncate=True, in_memory=True)
    writer.workbook.set_properties({"created": View(comparison.reports[0], settings).created})
    sheet = writer.workbook.add_worksheet("Targets")
    sheet.freeze_panes(1, 2)
    sheet.fit_to_pages(1, 0)
    sheet.set_column(0, 0, TERM_WIDTH)
    sheet.set_column(1, 1, STATISTIC_WIDTH)
    sheet.set_column(2, 1 + len(comparison.reports), TARGET_WIDTH)
    for column, name in enumerate(("term", "statistic", *(results.key.target for results in comparison.reports))):
        writer.write_cell(
            sheet, 0, column, name, **HEADER_STYLE, text_wrap=True, align="right" if column > 1 else "left"
        )
    for row, (term, statistic, values) in enumerate(_iter_rows(comparison), 1):
        writer.write_cell(sheet, row, 0, term)
        writer.write_cell(sheet, row, 1, statistic)
        for column, value in enumerate(values, 2):
            writer.write_cell(sheet, row, column, value, **get_cell_style(value) | {"align": "right", "indent": 0})
    writer.add_tables("Coefficients", [rows], formatted=True)
    writer.workbook.close()
    return file.getvalue()


def _iter_rows(comparison: TargetComparison) -> Iterator[tuple[str | None, str, Sequence[Any]]]:
    """Yield the term, the statistic and its value for each target. A statistic of the whole fit has no term."""
    table, reports = RegressionTable.from_targets(comparison.reports), comparison.reports
    for index, term in enumerate(table.terms):
        cells = [model.cells[index] for model in table.models]
        yield term, "estimate", [cell and cell.estimate for cell in cells]
        yield term, "robust_std_error", [cell and cell.robust_std_error for cell in cells]
        yield term, "reported_p_value", [cell and cell.robust_p_value for cell in cells]
        if term in comparison.families:
            yield term, "holm_p_value", [comparison.get_holm_p_value(term, results) for results in reports]
    yield None, "rows_used", [results.data.rows_used for results in reports]
    yield None, "r_squared", [results.ols.r_squared for results in reports]
    yield None, "holdout_rmse", [model.holdout_rmse for model in table.models]
    yield None, "reported_errors", [results.ols.robust.label for results in reports]
    yield None, "errors_trusted", [results.summary.errors_trusted for results in reports]
