"""The base class and field types of the settings models."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict

T = TypeVar("T")


def _split_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _to_items(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def drop_repeats(texts: tuple[str, ...]) -> tuple[str, ...]:
    """Return `texts` without duplicates, in order."""
    return tuple(dict.fromkeys(texts))


def to_string_list(value: Any) -> Any:
    """Return `value` as a list of strings. None gives an empty list, and a scalar one item."""
    return [str(item) for item in _to_items(value)]


Listed = Annotated[tuple[T, ...], BeforeValidator(_split_commas)]


class StrictModel(BaseModel):
    """A frozen model that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class NoFlag:
    """Marks a setting that only a job file or the Python API can give."""


class Repeatable:
    """Marks a setting whose flag may be given several times, each time for one item."""


Repeated = Annotated[tuple[T, ...], BeforeValidator(_to_items), Repeatable]
