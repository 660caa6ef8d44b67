"""The questions that the settings ask of a fit: why the target changed, and what would happen under a scenario."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from leastwise.effects.answer_options import AnswerOptions
from leastwise.effects.contrasts import Contrasts
from leastwise.effects.decomposition import decompose_change
from leastwise.effects.scenarios import ScenarioEvaluator, estimate_scenario
from leastwise.errors import InputError
from leastwise.results.derived import Derived
from leastwise.results.drivers import Decomposition, ScenarioResult
from leastwise.results.estimator import Capability, StudyDesign, find_limiting_design
from leastwise.results.model import Model
from leastwise.sample.assignments import Assignments
from leastwise.sample.derived import parse_condition
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.sample.sample import EstimationSample
from leastwise.settings import Settings


@dataclass(frozen=True)
class Questions:
    """The parsed conditions of a decomposition, if there is one, the parsed scenarios, and page one's options."""

    conditions: tuple[Derived, ...]
    scenarios: tuple[Assignments, ...]
    options: AnswerOptions

    @classmethod
    def from_sample(cls, sample: EstimationSample) -> Self:
        """Parse the settings of `sample` for its table and its headline model, or raise `InputError`."""
        settings, table, design = sample.settings, sample.table, sample.specification.designs[0]
        cls.require_least_squares(settings, sample.study_designs)
        texts = {"--explain-from": settings.explain_from, "--explain-to": settings.explain_to}
        conditions = tuple(parse_condition(table, text, f"{flag} condition") for flag, text in texts.items() if text)
        scenarios = tuple(Assignments.from_text(text, table, design) for text in settings.scenario)
        return cls(conditions, scenarios, AnswerOptions.from_sample(sample))

    @staticmethod
    def require_least_squares(settings: Settings, study_designs: Sequence[StudyDesign]) -> None:
        """Raise `InputError` if `settings` ask what only least squares answers, and `study_designs` rule it out."""
        requests = {"--explain-from": settings.explain_from, "--versus": settings.versus, "--improve": settings.improve}
        limit = find_limiting_design(study_designs, [Capability.LEAST_SQUARES])
        for flag in (flag for flag, is_requested in requests.items() if is_requested and limit):
            raise InputError(f"{flag} needs a least-squares fit of the rows, and one with {limit} is not. Drop it.")

    def drop_columns(self, columns: Collection[str]) -> Self:
        """Return the questions that do not rest on the coefficients of `columns`. A decomposition rests on all."""
        scenarios = (item for item in self.scenarios if {*columns}.isdisjoint([*item.numbers, *item.labels]))
        return replace(self, conditions=() if columns else self.conditions, scenarios=tuple(scenarios))

    def decompose_change(self, model_matrix: ModelMatrix, contrasts: Contrasts) -> Decomposition | None:
        """Return the decomposition of the fit behind `contrasts` on `model_matrix`, if there are conditions."""
        return decompose_change(model_matrix, contrasts, *self.conditions) if self.conditions else None

    def estimate_scenarios(
        self, sample: EstimationSample, contrasts: Contrasts, record: Model
    ) -> dict[str, ScenarioResult]:
        """Return each scenario by its text, for the fit behind `contrasts` on `sample`, which has this `record`."""
        columns = {name: predictor.summary for name, predictor in contrasts.predictors.items()}
        evaluators = (ScenarioEvaluator.from_model(contrasts.model, record, columns, item) for item in self.scenarios)
        return {evaluator.assignments.text: estimate_scenario(sample, contrasts, evaluator) for evaluator in evaluators}
