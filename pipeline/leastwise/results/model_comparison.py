"""The models that the analyst set against the headline one."""

from dataclasses import dataclass
from typing import Literal

from leastwise.results.model import Design
from leastwise.results.number import Number
from leastwise.results.ols import Coefficient


@dataclass(frozen=True)
class ComparisonModel:
    """It is fitted on the headline model's rows and split. R² and the criteria are on its own response's scale."""

    design: Design
    coefficients: dict[str, Coefficient]
    r_squared: Number
    adj_r_squared: Number
    aic: Number
    bic: Number
    # In the target's own units, on the held-out rows that all the models can predict.
    holdout_rows: int
    holdout_rmse: Number
    headline_holdout_rmse: Number
    holdout_gain: Number  # the headline model's MSE minus this one's
    holdout_gain_std_error: Number  # paired
    predicts: Literal["better", "worse", "alike", "uncertain", "unknown"]
    nesting: Literal["larger", "smaller", "same", "none"]  # larger: it contains the headline model
    nested_df: int
    nested_f: Number
    nested_p_value: Number
    robust_nested_f: Number
    robust_nested_p_value: Number
