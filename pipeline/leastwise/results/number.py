"""The number type of every record."""

import math
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema


def _read(value: Any) -> Any:
    return math.nan if value is None else value


def _write(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


# An undefined value is NaN in Python and null in JSON.
Number = Annotated[float, BeforeValidator(_read), PlainSerializer(_write), WithJsonSchema({"type": ["number", "null"]})]
