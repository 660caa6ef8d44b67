"""Settings for the dependence between rows, and for standard errors and intervals."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from leastwise.settings.fields import Repeatable, StrictModel, to_string_list

DEFAULT_CONFIDENCE = 0.95
CLUSTER_ERRORS = ("cr2", "cr1")
LAG_ERRORS = ("newey-west", "driscoll-kraay")


def _parse_cluster_columns(value: Any) -> Any:
    columns = tuple(dict.fromkeys(to_string_list(value)))
    if len(columns) > 2:
        raise ValueError("errors can be clustered by one column or by two")
    return columns if len(columns) > 1 else columns[0] if columns else None


def _normalize_errors(value: Any) -> Any:
    return value.lower().replace("_", "-") or None if isinstance(value, str) else value


class InferenceSettings(StrictModel):
    """The columns that group and order the rows, the covariance estimator and the confidence level."""

    cluster: Annotated[str | tuple[str, str] | None, BeforeValidator(_parse_cluster_columns), Repeatable] = Field(
        None, description="Column that groups dependent rows. Give it twice for two-way clusters."
    )
    time: str | None = Field(None, description="Column that puts the rows in time order.")
    unit: str | None = Field(None, description="Column that names the units of a panel. Default: found, with --time.")
    errors: Annotated[str | None, BeforeValidator(_normalize_errors)] = Field(
        None,
        description="Standard errors: hc3, hc1, classical, cr2, cr1, newey-west, driscoll-kraay or survey. "
        "Default: survey with sampling weights, cr2 with clusters, absorbed effects or a time, and otherwise hc3.",
    )
    newey_west_lags: int | None = Field(
        None, ge=0, le=10_000, description="Use Newey-West errors with this many lags. Needs --time."
    )
    confidence: float = Field(DEFAULT_CONFIDENCE, ge=0.5, lt=1, description="Level of every interval, such as 0.9.")

    @property
    def clusters(self) -> tuple[str, ...]:
        """The cluster columns: none, one or two."""
        return tuple(to_string_list(self.cluster))

    @property
    def allows_clustering(self) -> bool:
        """Whether the errors may be clustered: no other method was requested."""
        return self.errors in (None, "survey", *CLUSTER_ERRORS) and self.newey_west_lags is None

    @model_validator(mode="after")
    def _validate_covariance_options(self) -> Self:
        has_lags = self.newey_west_lags is not None
        if self.cluster and not self.allows_clustering:
            raise ValueError(
                "with a cluster the errors are clustered, so give errors cr2 or cr1 and no newey_west_lags, "
                "or drop the cluster"
            )
        if (has_lags or self.errors in LAG_ERRORS) and not self.time:
            name = "newey_west_lags" if has_lags else self.errors
            raise ValueError(f"{name} needs a time order, so name its column with --time")
        if has_lags and self.errors not in (None, "hc1", *LAG_ERRORS):
            raise ValueError(
                "newey_west_lags goes with the errors newey-west, driscoll-kraay or hc1, which adds Stata's factor "
                "n / (n - k)"
            )
        return self
