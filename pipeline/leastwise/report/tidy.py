"""The results as flat tables, under the names of results.json. The CSV, the workbook and DataFrames all show these."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from functools import partial
from itertools import takewhile
from typing import Any

import pyarrow as pa

from leastwise.report.regression_table import get_headline_rmse
from leastwise.results.drivers import ScenarioResult
from leastwise.results.estimator import Capability
from leastwise.results.results import Results, get_results_adapter
from leastwise.results.treatment import TreatmentEstimate

type Fields = dict[str, Any]
# By table, the columns that hold the keys of its JSON objects.
TEST_KEY_COLUMNS = frozendict(
    anova=["term"], means=["column", "level"], pairs=["column", "pair"], contrasts=["contrast"], checks=["name"]
)
DRIVER_KEY_COLUMNS = frozendict(importance=["predictor"], decomposition=["part"], scenarios=["scenario"])
DESIGN_KEY_COLUMNS = frozendict(event_study=["event_time"], first_stage=["term", "instrument"])
KEY_COLUMNS = (
    DRIVER_KEY_COLUMNS
    | DESIGN_KEY_COLUMNS
    | frozendict(coefficients=["term"], models=["formula"], rivals=["formula", "term"], **TEST_KEY_COLUMNS)
)
# In a table with reported_p_value, these columns are the classical ones.
CLASSICAL_COLUMNS = ("std_error", "t_value", "p_value", "ci_low", "ci_high", "f", "nested_f", "nested_p_value")


def build_tidy_table(results: Results, name: str) -> pa.Table:
    """Return the table `name` of `TABLES`. An undefined value is null, and a list is joined by commas."""
    return to_arrow_table(list(TABLES[name](results)))


def to_arrow_table(rows: list[Fields]) -> pa.Table:
    """Return `rows` as a table, without their nested values."""
    values_by_key = {key: [row.get(key) for row in rows] for key in {key: None for row in rows for key in row}}
    flat = {key: values for key, values in values_by_key.items() if not any(map(_is_nested, values))}
    columns = {key: pa.array(map(_to_cell, values), from_pandas=True) for key, values in flat.items()}
    return pa.table({key: data.cast(pa.float64()) if data.type == pa.null() else data for key, data in columns.items()})


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_is_nested, value)))


def _to_cell(value: Any) -> Any:
    return (", ".join(map(str, value)) or None) if isinstance(value, list) else value


def _dump_field(results: Results, key: str) -> Any:
    return get_results_adapter().dump_python(results, mode="json", include={key}).get(key)


def _dump_ols(results: Results) -> Any:
    return _dump_field(results, "ols") if Capability.INFERENCE in results.capabilities else {}


def _flatten_records(records: Mapping[str, Any], *keys: str) -> Iterator[Fields]:
    """Yield the leaves of the nested `records`, with a column named from `keys` for each level."""
    for name, record in records.items():
        for row in _flatten_records(record, *keys[1:]) if keys[1:] else [record]:
            yield {keys[0]: name, **row}


def _add_reported(results: Results, row: Fields) -> Fields:
    """Insert the p-value that the report uses, and its covariance type, before the classical columns of `row`."""
    robust = next((key for key in ("robust_p_value", "robust_nested_p_value") if key in row), None)
    if robust is None:
        return row
    leading = dict(takewhile(lambda item: item[0] not in CLASSICAL_COLUMNS, row.items()))
    return leading | {"reported_p_value": row[robust], "reported_errors": results.ols.robust.label} | row


def _iter_coefficients(results: Results) -> Iterator[Fields]:
    ols = _dump_ols(results) or {"coefficients": {}, "aliased": []}
    ridge = _dump_field(results, "ridge")["coefficients"]
    is_least_squares = Capability.LEAST_SQUARES in results.capabilities
    for term in {**ols["coefficients"], **ridge, **dict.fromkeys(ols["aliased"])}:
        row = _add_reported(results, {"term": term, **ols["coefficients"].get(term, {})})
        has_ridge = term not in ols["aliased"] and (not ols["coefficients"] or is_least_squares)
        yield row | {"ridge_estimate": ridge.get(term) if has_ridge else None} | _get_design_fields(results, term)


def _get_design_fields(results: Results, term: str) -> Fields:
    """Return what the study's design adds to the coefficient `term`."""
    added: Fields = {"design_effect": results.survey.design_effects.get(term)} if results.survey else {}
    others = {"ols": results.instruments.least_squares} if results.instruments else {}
    if results.imputation:
        added["missing_information"] = results.imputation.missing_information.get(term)
        others["complete_case"] = results.imputation.complete_case
    for name, coefficients in others.items():
        added |= {
            f"{name}_{key}": getattr(coefficients.get(term), key, None) for key in ("estimate", "robust_std_error")
        }
    return added


def _iter_event_study(results: Results) -> Iterator[Fields]:
    """Yield the mean effect of any treatment, under the event time "all", and then the estimate at each event time."""
    if effect := _dump_field(results, "treatment_effect"):
        overall = {field.name: effect[field.name] for field in fields(TreatmentEstimate)}
        yield from _flatten_records({"all": overall} | effect["by_event_time"], "event_time")


def _iter_first_stages(results: Results) -> Iterator[Fields]:
    """Yield a row for each endogenous term and instrument. An end of the Anderson-Rubin set is null if unbounded."""
    for term, stage in (_dump_field(results, "instruments") or {}).get("first_stages", {}).items():
        limits = stage["anderson_rubin"] or [{}]
        ends = {"anderson_rubin_low": limits[0].get("low"), "anderson_rubin_high": limits[-1].get("high")}
        yield from (
            {"term": term, **row, **stage, **ends} for row in _flatten_records(stage["coefficients"], "instrument")
        )


def _iter_models(results: Results) -> Iterator[Fields]:
    """Yield a row for each model, with the headline model first."""
    ols = _dump_ols(results)
    headline = {key: ols.get(key) for key in ("r_squared", "adj_r_squared", "aic", "bic")}
    yield {"formula": results.model.formula, **headline, "holdout_rmse": get_headline_rmse(results)}
    yield from _iter_records("models", results)


def _iter_comparison_terms(results: Results) -> Iterator[Fields]:
    models = {formula: model["coefficients"] for formula, model in _dump_field(results, "models").items()}
    return (_add_reported(results, row) for row in _flatten_records(models, *KEY_COLUMNS["rivals"]))


def _iter_decomposition(results: Results) -> Iterator[Fields]:
    """Yield each contribution, the unexplained part and the whole change, and then the adjusted change."""
    if decomposition := _dump_field(results, "decomposition"):
        parts = {
            "(unexplained)": decomposition["unexplained_test"],
            "(whole change)": {"estimate": decomposition["change"]},
        }
        totals = parts | {"(adjusted)": decomposition["adjusted"]}
        yield from (
            _add_reported(results, row) for row in _flatten_records(decomposition["contributions"] | totals, "part")
        )


def iter_scenario_rows(scenarios: Mapping[str, ScenarioResult]) -> Iterator[Fields]:
    """Yield a row for each of `scenarios` over all rows, followed by one for each level in focus."""
    for text, scenario in scenarios.items():
        levels = ((column, *item) for column, effects in scenario.by.items() for item in effects.items())
        for column, level, effect in ((None, None, scenario), *levels):
            values = {key: value for key, value in vars(effect).items() if key not in ("by", "target", "columns")}
            yield {"scenario": text, "column": column, "level": level, **values}


def _iter_fit(results: Results) -> Iterator[Fields]:
    row_counts = {"rows_read": results.data.rows_read, "rows_used": results.data.rows_used}
    ols = {key: value for key, value in _dump_ols(results).items() if key != "aliased"}
    risks = {"empirical_risk": results.risk.empirical.squared, "ridge_lambda": results.ridge.ridge_lambda}
    yield row_counts | ols | _dump_field(results, "risk") | risks | {"structural_risk": results.ridge.structural_risk}


def _iter_records(key: str, results: Results) -> Iterator[Fields]:
    return (_add_reported(results, row) for row in _flatten_records(_dump_field(results, key) or {}, *KEY_COLUMNS[key]))


TABLES: frozendict[str, Callable[[Results], Iterator[Fields]]] = frozendict({
    "fit": _iter_fit,
    "coefficients": _iter_coefficients,
    "event_study": _iter_event_study,
    "first_stage": _iter_first_stages,
    "importance": lambda results: ({"predictor": name, "share": share} for name, share in results.importance.items()),
    "decomposition": _iter_decomposition,
    "scenarios": lambda results: (_add_reported(results, row) for row in iter_scenario_rows(results.scenarios)),
    "models": _iter_models,
    "rivals": _iter_comparison_terms,
    **{name: partial(_iter_records, name) for name in TEST_KEY_COLUMNS},
    "solvers": lambda results: iter(_dump_field(results, "solvers")),
})  # fmt: skip
