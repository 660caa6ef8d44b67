"""Back-transforms a response to the units of the target."""

import ast
from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.expressions import get_function_name, get_log_base, parse_expression
from leastwise.results.model import Variable
from leastwise.results.transform import ResponseTransform


@dataclass(frozen=True)
class Transform(ResponseTransform):
    """The transform that a formula applies to its target, with the means that follow from it."""

    @classmethod
    def from_response(cls, response: Variable) -> Self:
        """Return the transform that `response` applies to its column, or the identity if it is not recognized."""
        node = parse_expression(response.expression)
        is_unary = isinstance(node, ast.Call) and list(map(type, node.args)) == [ast.Name]
        function = get_function_name(node) if is_unary else None
        return cls(np.e, 1) if function == "log1p" else cls(get_log_base(response), is_root=function == "sqrt")

    def apply_values(self, values: Floats) -> Floats:
        """Apply the transform to `values` of the target."""
        if self.base:
            return np.asarray(np.log(values + self.shift) / np.log(self.base))
        return np.sqrt(values) if self.is_root else values

    def compute_smearing_terms(self, residuals: Floats) -> Floats:
        """Return the terms that average to Duan's smearing estimate: b^e for a log, e² for a root (e: `residuals`)."""
        return self.base**residuals if self.base else np.square(residuals) * self.is_root

    def predict_mean(self, predictions: Floats, smearing: float) -> Floats:
        """Return E[y] for `predictions` p: b^p · `smearing` - shift for a logarithm, and p² + `smearing` for a root."""
        if self.base:
            return self.base**predictions * smearing - self.shift
        return self.invert_values(predictions) + smearing if self.is_root else predictions

    def compute_mean_slopes(self, predictions: Floats, smearing: float) -> Floats:
        """Return the derivative of `predict_mean` at `predictions`, for a fixed `smearing`."""
        if self.base:
            return np.asarray(np.log(self.base) * self.base**predictions * smearing)
        return 2 * np.maximum(predictions, 0) if self.is_root else np.ones(len(predictions))
