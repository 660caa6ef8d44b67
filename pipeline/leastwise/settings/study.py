"""Settings for the design of the study: what its weights mean, its strata, and the imputation of missing values."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from leastwise.settings.fields import StrictModel

WeightType = Literal["precision", "sampling", "frequency"]
MAX_IMPUTATIONS = 200


def _fold_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class StudySettings(StrictModel):
    """Weights, strata and missing values."""

    weights: str | None = Field(None, description="Column of weights, of the kind that --weight-type names.")
    weight_type: Annotated[WeightType, BeforeValidator(_fold_case)] = Field(
        "precision",
        description="What a weight is: an inverse variance, the population units that a survey's row stands for, "
        "or a count of identical rows.",
    )
    strata: str | None = Field(
        None, description="Column of a survey's strata. --cluster then names the primary sampling units."
    )
    impute: int | None = Field(
        None, ge=2, le=MAX_IMPUTATIONS, description="Impute missing values this many times, and pool the fits."
    )

    @model_validator(mode="after")
    def _validate_weights(self) -> Self:
        if self.strata and not (self.weights and self.weight_type == "sampling"):
            raise ValueError(
                "strata belong to a survey, so give --weight-type sampling, and name the sampling weights with "
                "--weights. For an effect of each stratum, put its column in the model instead"
            )
        if self.weight_type != "precision" and not self.weights:
            raise ValueError(f"the weight type {self.weight_type} needs a column of weights, so name it with --weights")
        if self.impute and self.weight_type == "frequency":
            raise ValueError(
                "each copy of a row needs its own imputed values, so expand the table and drop the frequency weights, "
                "or drop --impute"
            )
        return self
