"""What a study design adds to a fit: the records that its checks, its section and page one read."""

from dataclasses import dataclass

from leastwise.results.imputation import Imputation
from leastwise.results.instruments import InstrumentSummary
from leastwise.results.treatment import TreatmentEffect


@dataclass(frozen=True, kw_only=True)
class DesignEvidence:
    """Each record is None unless the study has that design."""

    instruments: InstrumentSummary | None = None
    treatment_effect: TreatmentEffect | None = None
    imputation: Imputation | None = None

    @property
    def answered_columns(self) -> tuple[str, ...]:
        """The predictors whose effect these records give, since their coefficient or its interval would mislead."""
        if self.treatment_effect and self.treatment_effect.is_staggered:
            return self.treatment_effect.columns
        stages = self.instruments.first_stages.values() if self.instruments else ()
        return tuple(dict.fromkeys(column for stage in stages if stage.is_weak for column in stage.columns))
