"""Settings for the iterative solvers."""

from typing import Literal

from pydantic import Field

from leastwise.settings.fields import Listed, StrictModel


class SolverSettings(StrictModel):
    """The hyperparameters of gradient descent (`gd_*`) and stochastic gradient descent (`sgd_*`)."""

    gd_learning_rate: float | None = Field(None, gt=0, description="Gradient descent: step. Default: 1/L.")
    gd_start: Listed[float] | None = Field(None, description="Gradient descent: first coefficients, as 1,1.")
    gd_tolerance: float = Field(1e-10, gt=0, description="Gradient descent: largest gradient component at the end.")
    gd_max_iter: int | None = Field(None, ge=1, le=10**8, description="Gradient descent: iteration cap.")
    gd_columns: Literal["standardised", "raw"] = Field("standardised", description="Gradient descent: column scale.")
    sgd_schedule: Literal["adaptive", "invscaling", "constant", "optimal"] = Field(
        "adaptive", description="SGD: learning-rate schedule."
    )
    sgd_eta0: float | None = Field(None, gt=0, description="SGD: first step. Default: a safe one for the data.")
    sgd_steady_epochs: int | None = Field(
        None, ge=0, le=10**7, description="SGD: epochs at the first step. Default: what the conditioning needs."
    )
    sgd_power_t: float = Field(0.25, ge=0, description="SGD: exponent of the invscaling schedule.")
    sgd_tol: float = Field(1e-6, ge=0, description="SGD: smallest gain that counts as progress.")
    sgd_max_iter: int | None = Field(None, ge=1, le=10**7, description="SGD: most epochs.")
    sgd_n_iter_no_change: int | None = Field(None, ge=1, description="SGD: epochs to wait for progress.")
    sgd_shuffle: bool = Field(True, description="SGD: shuffle before each epoch.")
    sgd_average: bool = Field(False, description="SGD: average the iterates.")
    sgd_early_stopping: bool = Field(False, description="SGD: judge progress on validation rows.")
    sgd_validation_fraction: float = Field(0.1, gt=0, lt=1, description="SGD: share of rows for early stopping.")
