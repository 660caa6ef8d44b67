"""Settings for a run's destination, execution and gates."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from leastwise.settings.fields import Listed, NoFlag, StrictModel

Period = Literal["day", "week", "month", "quarter", "year"]

# The limits that every job file has, unless it sets them. Each fails only beyond the job's ordinary variation.
DEFAULT_GATES = frozendict(
    max_total_difference=0.02,
    max_spread_increase=0.25,
    max_impossible_rows=0,
    max_repeated_rows=0,
    max_missing_periods=0,
    max_missing_share=0.05,
    max_changed_units=0,
    max_shifted_columns=0,
    max_vanished_groups=0,
    max_shifted_groups=0,
)


class Gates(StrictModel):
    """One-sided limits. A run that violates one is archived and exits with code 3."""

    defaults: bool = Field(False, description="Apply the default gates. It is true in a job file.")
    max_total_difference: float | None = Field(
        None, ge=0, description="Relative difference of a new period's total from the expected one."
    )
    max_spread_increase: float | None = Field(
        None, ge=0, description="Relative rise in the error SD of a new period, or in the RMSE of revised rows."
    )
    max_impossible_rows: int | None = Field(
        None,
        ge=0,
        description="Rows far outside a column's earlier range, newly negative or zero, or with a gross error.",
    )
    max_repeated_rows: int | None = Field(
        None, ge=0, description="New duplicate rows beyond chance, or repeated times in a series."
    )
    max_missing_periods: int | None = Field(
        None, ge=0, description="Periods in the longest gap, or by which the file ends before the baseline did."
    )
    max_missing_share: float | None = Field(
        None, ge=0, le=1, description="Shortfall in rows per period, or the share of new rows that are left out."
    )
    max_vanished_groups: int | None = Field(
        None, ge=0, description="Regular levels, panel units or groups that the new rows lack."
    )
    max_shifted_groups: int | None = Field(None, ge=0, description="Levels whose mean error is far from its own past.")
    min_rows: int | None = Field(None, ge=0, description="Rows used.")
    max_left_out_share: float | None = Field(None, ge=0, le=1, description="Share of observations left out.")
    max_holdout_rmse: float | None = Field(None, ge=0, description="Hold-out RMSE.")
    min_holdout_r_squared: float | None = Field(None, le=1, description="Hold-out R².")
    max_rmse_increase: float | None = Field(
        None, ge=0, description="Relative rise in hold-out RMSE over the baseline's, if beyond ordinary variation."
    )
    max_new_rows_rmse_increase: float | None = Field(
        None, ge=0, description="Relative excess of the baseline's RMSE on new rows, if beyond ordinary variation."
    )
    max_coefficient_drift: float | None = Field(
        None, ge=0, description="Move of a coefficient that raises an alarm, in standard errors."
    )
    checks: Listed[str] = Field((), description="Checks that must find no problem, such as leakage.")
    max_input_age_days: float | None = Field(
        None,
        gt=0,
        description="Age of the newest input file. A database's counts from the first run with the same rows.",
    )
    min_value: dict[str, float] = Field(
        default_factory=dict, description="Lowest value allowed, by numeric column of the model."
    )
    max_value: dict[str, float] = Field(default_factory=dict, description="Highest value allowed, likewise.")
    max_new_levels: int | None = Field(None, ge=0, description="Levels that the model's categories gained.")
    max_lost_levels: int | None = Field(None, ge=0, description="Levels, or groups of --by, that were lost.")
    max_changed_units: int | None = Field(
        None, ge=0, description="Columns whose type or written unit changed, even if convertible."
    )
    max_shifted_columns: int | None = Field(
        None, ge=0, description="Predictors whose mean, or a level's share, is far from the recent or seasonal one."
    )
    min_last_period_share: float | None = Field(
        None, ge=0, le=1, description="Rows in the last period, over the median of the 24 before it."
    )
    period: Period | None = Field(None, description="The period of that gate. Default: each distinct time.")

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, values: Any) -> Any:
        """Add DEFAULT_GATES to `values` if they ask for them. A limit of false is off, and true is its default."""
        if not isinstance(values, dict):
            return values
        limits = (dict(DEFAULT_GATES) if values.get("defaults") else {}) | values
        for name, limit in values.items():
            if name != "defaults" and name in cls.model_fields and isinstance(limit, bool):
                if limit and name not in DEFAULT_GATES:
                    raise ValueError(f"{name} has no default, so give its limit instead of true")
                limits[name] = (
                    DEFAULT_GATES[name] if limit else cls.model_fields[name].get_default(call_default_factory=True)
                )
        return limits

    @property
    def needs_backtest(self) -> bool:
        """Whether a gate is set that a later run will judge by this run's backtest."""
        return any(getattr(self, name) is not None for name in (*DEFAULT_GATES, "max_new_rows_rmse_increase"))


class RunSettings(StrictModel):
    """The job's name, output location, baseline, scheduler and gates."""

    name: str | None = Field(None, min_length=1, description="Name of the job in the archive.")
    out: Path | None = Field(None, description="Write straight into this directory, with no archive.")
    archive: Path = Field(Path("reports"), description="Root of the archive.")
    baseline: Path | None = Field(
        None, description="Run to compare with. Default: the last that passed or was approved."
    )
    keep_data: bool = Field(False, description="Keep a copy of the data in the archive.")
    scheduler: str | None = Field(None, description="Address of a Dask scheduler.")
    gates: Annotated[Gates, NoFlag] = Field(
        default_factory=Gates, description="Limits that fail a run with exit code 3."
    )
