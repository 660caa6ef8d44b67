"""Settings for the model and for the estimation of its risk."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from leastwise.settings.fields import Listed, Repeatable, Repeated, StrictModel, drop_repeats, to_string_list

MAX_COMPARISON_MODELS = 20


def _parse_targets(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    columns = tuple(dict.fromkeys(to_string_list(value)))
    return columns if len(columns) > 1 else columns[0] if columns else None


def _has_left_side(formula: str) -> bool:
    left, tilde, _ = re.sub(r"`[^`]*`", "name", formula).partition("~")
    return bool(tilde and left.strip())


class ModelSettings(StrictModel):
    """The model's columns or formula."""

    target: Annotated[str | tuple[str, ...] | None, BeforeValidator(_parse_targets), Repeatable] = Field(
        None, description="Column to explain. Repeat it for a report on each of several, and one table of all."
    )
    # Set by `select_target`, and stored only in the results of one target of several.
    all_targets: tuple[str, ...] = Field((), exclude_if=lambda targets: not targets)
    features: Listed[str] | None = Field(None, description="Predictors, as A,B. Default: every suitable column.")
    formula: str | None = Field(None, description="Model formula, such as 'y ~ log(x) + group'.")
    no_intercept: bool = Field(False, description="Fit through the origin.")
    versus: Annotated[Repeated[str], AfterValidator(drop_repeats)] = Field(
        (),
        max_length=MAX_COMPARISON_MODELS,
        description="Formula of another model, for the same rows. May be repeated.",
    )
    by: str | None = Field(None, description="Write one report for each value of this column.")

    @property
    def targets(self) -> tuple[str, ...]:
        """The target columns of the whole run, in the order given. It is empty if only a formula names the target."""
        return self.all_targets or tuple(to_string_list(self.target))

    @property
    def has_several_targets(self) -> bool:
        """Whether these settings describe a report for each of several targets, and not a single model."""
        return isinstance(self.target, tuple)

    @property
    def has_several_reports(self) -> bool:
        """Whether the run has a report for each group or for each target, and an overview."""
        return bool(self.by) or self.has_several_targets

    @property
    def model_target(self) -> str | None:
        """The target column of a single model. With several targets, call `select_target` first."""
        assert not isinstance(self.target, tuple)
        return self.target

    def select_target(self, target: str, all_targets: tuple[str, ...]) -> Self:
        """Return the settings of the report on `target`, in a run on `all_targets`."""
        return self.model_copy(update={"target": target, "all_targets": all_targets})

    @model_validator(mode="after")
    def _validate_targets(self) -> Self:
        if self.all_targets and self.target not in self.all_targets:
            raise ValueError("all_targets is only a record in results, so list the targets in target instead")
        if not self.has_several_targets:
            return self
        if self.by:
            raise ValueError(
                "several targets cannot be combined with --by, so give one --target in each run, "
                "or select one group with --where"
            )
        if formula := next(filter(_has_left_side, (self.formula or "", *self.versus)), None):
            raise ValueError(
                f"the formula {formula[:200]!r} has a left side, but there are several targets. Start it with ~, as in "
                "'~ a + b', to apply it to each, or give only its own --target. A transformed target needs --derive"
            )
        return self


class RiskSettings(StrictModel):
    """The ridge penalty, the hold-out split and cross-validation."""

    ridge_lambda: Annotated[float, Field(ge=0)] | Literal["cv"] | None = Field(
        None,
        alias="lambda",
        description="L2 penalty. Default: cross-validated. Given, it also fits more columns than rows.",
    )
    test_size: float = Field(0.3, ge=0, lt=1, description="Share of rows held out.")
    folds: int = Field(10, ge=2, le=100, description="Cross-validation folds.")
    seed: int = Field(42, ge=0, lt=2**32, description="Seed of every split and sample.")
    miss_tolerance: float | None = Field(
        None, gt=0, description="Error that zero-one loss counts as a miss. Default: half the target's SD."
    )
