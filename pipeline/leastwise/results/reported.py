"""The estimate of each term that a report states, where a study's design replaces a coefficient or its interval."""

import math
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Literal

from leastwise.results.ols import Coefficient
from leastwise.results.results import Results

type Basis = Literal["coefficient", "treatment_effect", "anderson_rubin"]


def get_reported_coefficients(results: Results) -> dict[str, Coefficient]:
    """Return `results.ols.coefficients`, with a staggered treatment's effect and weak instruments' inference in place.

    An Anderson-Rubin set becomes the interval from its lowest to its highest value, which is NaN unless it is bounded.
    """
    return results.ols.coefficients | {term: row for term, _, row in _iter_replacements(results)}


def get_basis(results: Results, term: str) -> Basis:
    """Return where the entry `term` of `get_reported_coefficients` comes from."""
    return next((basis for name, basis, _ in _iter_replacements(results) if name == term), "coefficient")


def _iter_replacements(results: Results) -> Iterator[tuple[str, Basis, Coefficient]]:
    if (effect := results.treatment_effect) and effect.is_staggered:
        values = {field.name: getattr(effect, field.name, math.nan) for field in fields(Coefficient)}
        low, high = sorted(effect.sign * limit for limit in (effect.robust_ci_low, effect.robust_ci_high))
        values |= {"estimate": effect.sign * effect.estimate, "robust_ci_low": low, "robust_ci_high": high}
        yield effect.term, "treatment_effect", Coefficient(**values)
    for term, stage in results.instruments.first_stages.items() if results.instruments else ():
        if stage.is_weak and (row := results.ols.coefficients.get(term)):
            limits = stage.anderson_rubin
            low, high = (limits[0].low, limits[-1].high) if limits and stage.is_bounded else (math.nan, math.nan)
            row = replace(row, robust_ci_low=low, robust_ci_high=high, robust_p_value=stage.anderson_rubin_p_value)
            yield term, "anderson_rubin", replace(row, standardized_ci_low=math.nan, standardized_ci_high=math.nan)
