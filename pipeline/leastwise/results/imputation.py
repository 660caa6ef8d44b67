"""Multiple imputation of missing values, and what it changes."""

from dataclasses import dataclass

from leastwise.results.number import Number
from leastwise.results.ols import Coefficient


@dataclass(frozen=True)
class Imputation:
    """The imputations behind a pooled fit. Risks, residuals and averages over rows use only the `complete_rows`."""

    count: int
    complete_rows: int
    imputed_cells: dict[str, int]  # by column of the model
    auxiliary_columns: tuple[str, ...]
    missing_information: dict[str, Number]  # by term: the fraction of its information that the missing values held
    complete_case: dict[str, Coefficient]  # the fit without the incomplete rows; empty where they are too few
