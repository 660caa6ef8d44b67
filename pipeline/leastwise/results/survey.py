"""The design of a sample survey, and its cost in precision."""

from dataclasses import dataclass

from leastwise.results.number import Number


@dataclass(frozen=True)
class Survey:
    """The strata and primary sampling units (PSUs) of the rows used. Without a PSU column, each row is one."""

    strata_column: str | None
    strata: int
    psus: int
    design_psus: int  # in those strata, with the PSUs whose rows were all filtered or left out
    single_psu_strata: int  # Their PSUs are compared with the mean of all strata, which overstates the variance.
    first_single_psu_strata: tuple[str, ...]
    population: Number  # the sum of the weights
    design_effects: dict[str, Number]  # by term: its variance, over that from a simple random sample of as many rows

    @property
    def design_df(self) -> int:
        """The degrees of freedom of the design: PSUs minus strata."""
        return self.psus - self.strata
