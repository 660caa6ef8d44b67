"""The models of a run, apart from how its rows were sampled."""

from dataclasses import dataclass

from leastwise.design.matrix import list_input_columns
from leastwise.results.model import Design, Variable


@dataclass(frozen=True)
class ModelSpecification:
    """The designs to fit, the headline one first, the predictors in focus, and the level of every interval."""

    designs: tuple[Design, ...]
    focus: tuple[str, ...]
    confidence: float

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The distinct responses, predictors, offsets and instruments of all designs."""
        variables = [*(design.response, *design.include_instruments().inputs) for design in self.designs]
        return tuple({variable.key: variable for variable in variables}.values())

    @property
    def absorbed(self) -> list[str]:
        """The distinct factors that any design absorbs."""
        return list(dict.fromkeys(column for design in self.designs for column in design.absorbed))

    @property
    def categories(self) -> list[str]:
        """The columns that any design reads as labels."""
        return list_input_columns(self.variables, as_labels=True)

    def has_effects_of(self, column: str | None) -> bool:
        """Return whether the headline model gives each value of `column` an effect, absorbed or by dummies."""
        design = self.designs[0]
        return column in (*design.absorbed, *list_input_columns(design.variables.values(), as_labels=True))
