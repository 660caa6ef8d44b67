"""Opens a `results.json` of any released format: read its version, migrate it, and then validate it.

A new field only needs a default. A migration fills those whose value follows from what the older format holds.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from leastwise.errors import InputError
from leastwise.results.ols import Ols
from leastwise.results.results import SCHEMA_VERSION, Results, get_results_adapter
from leastwise.settings.inference import DEFAULT_CONFIDENCE
from leastwise.version import __version__

Json = dict[str, Any]


class LaterFormatError(InputError):
    """The file is sound, as far as this release can tell, but a later release wrote it."""


@dataclass(frozen=True)
class StoredResults:
    """A results.json that has been opened, as JSON and as records."""

    version: int  # of the format that it was written in
    content: Json  # migrated, but without defaults for the fields that it lacks
    results: Results


def open_results(content: bytes, origin: object) -> StoredResults:
    """Parse, migrate and validate the bytes `content` of a results.json. `origin` names the file in errors."""
    try:
        stored = json.loads(content)
        if (version := stored["schema_version"]) > SCHEMA_VERSION:
            raise LaterFormatError(
                f"{origin} has format version {version}, from a later release than Leastwise {__version__}. "
                "Upgrade Leastwise to open it."
            )
        for step in range(version, SCHEMA_VERSION):
            MIGRATIONS[step](stored)
        stored["schema_version"] = SCHEMA_VERSION
        return StoredResults(version, stored, get_results_adapter().validate_python(stored))
    except LaterFormatError:
        raise
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise InputError(f"{origin} holds no readable results.json. It is damaged, or not from Leastwise.") from None


def _migrate_format_1(stored: Json) -> None:
    """Add each gate's `observed`. A gate on a rise in error kept only the rise's lower confidence limit."""
    change_keys = {"max_rmse_increase": "holdout_error", "max_new_rows_rmse_increase": "new_rows_error"}
    for name, gate in stored["gates"].items():
        error = stored["changes"] and stored["changes"].get(change_keys.get(name))
        is_defined = error and error["before"] and error["after"] is not None
        gate["observed"] = error["after"] / error["before"] - 1 if is_defined else gate["value"]


def _migrate_format_2(stored: Json) -> None:
    """Add `estimator`, the covariance's method and reason, and `robust_df`. Ridge alone had a null `ols`."""
    stored["estimator"] = "ols" if stored["ols"] else "ridge"
    if ols := stored["ols"]:
        ols["robust"] |= _infer_covariance_method(stored)
        for model in (ols, *stored.get("models", {}).values()):
            for coefficient in model["coefficients"].values():  # A comparison model's own were not stored.
                coefficient["robust_df"] = ols["robust"]["df"] if model is ols else None
    else:
        confidence = stored["settings"].get("confidence", DEFAULT_CONFIDENCE)
        ols = Ols.from_estimates(stored["ridge"]["coefficients"], confidence)
        stored["ols"] = json.loads(TypeAdapter(Ols).dump_json(ols))


def _infer_covariance_method(stored: Json) -> Json:
    """Return the keys that format 3 adds to `ols.robust`, by the rules of the releases that wrote formats 1 and 2."""
    robust, model, settings = stored["ols"]["robust"], stored["model"], stored["settings"]
    columns = [column for column in (model["cluster"], model.get("second_cluster")) if column]
    method, reason = robust["kind"], "errors_setting" if settings.get("errors") else "independent_rows"
    if method == "cluster":
        method = "cr1" if robust["lags"] is None else "cr1_driscoll_kraay"
        reason = "cluster_setting" if settings.get("cluster") else "panel_units"
    elif method == "newey_west":
        reason = "few_units" if model.get("unit") else "time_order"
        reason = reason if settings.get("newey_west_lags") is None else "lags_setting"
        is_tied = reason == "few_units" or robust["df"] < stored["ols"]["df_residual"]
        is_tied |= (stored.get("forecast") or {}).get("rows_per_time", 1) > 1
        method = "driscoll_kraay" if is_tied or "tied" in stored["checks"]["durbin_watson"]["facts"] else method
    is_corrected = reason == "lags_setting" and settings.get("errors") == "hc1"
    return {"method": method, "selection_reason": reason, "cluster_columns": columns, "has_df_correction": is_corrected}


# By format. Each changes it into the next, in place.
MIGRATIONS: frozendict[int, Callable[[Json], None]] = frozendict({1: _migrate_format_1, 2: _migrate_format_2})
