"""Reads job files."""

import glob
import math
import re
import tomllib
from pathlib import Path
from typing import Any

from leastwise.data.sources.urls import is_database_url
from leastwise.errors import InputError
from leastwise.settings import Settings
from leastwise.settings.runs import Gates
lazy from leastwise.results.suggestion import Suggestion

PATH_KEYS = ("out", "archive", "logo", "templates", "baseline")
# Each flag also overrides the job key that it maps to.
_EXCLUSIVE = (("formula", "features"), ("lambda", "ridge_lambda"), ("source", "source_env"))
OVERRIDDEN_KEYS = frozendict([("archive", "out"), *_EXCLUSIVE, *((second, first) for first, second in _EXCLUSIVE)])
SQLITE = re.compile(r"(sqlite[\w+]*:///)(?!file:|:memory:)(.+)")


def is_job_file(argument: str) -> bool:
    """Return whether the command-line `argument` names a TOML file."""
    return argument.lower().endswith(".toml")


def read_job(path: Path, flags: dict[str, Any]) -> Settings:
    """Return the settings in the job file `path`, overridden by `flags`. Paths in the file are relative to it."""
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the job file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"The job file {path} is not valid TOML in UTF-8: {error}.") from None
    replaced = {*flags, *(OVERRIDDEN_KEYS[flag] for flag in flags if flag in OVERRIDDEN_KEYS)}
    values = {key: value for key, value in values.items() if key not in replaced}
    try:
        _check_key_placement(values)
        Settings.parse(values)
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
    if not {"source", "source_env"} & {*values, *flags}:
        raise InputError(f'The job file {path} names no data. Add a line such as source = "sales.csv".')

    values = {"name": path.stem, "gates": {}} | values | flags
    if isinstance(values["gates"], dict):
        values["gates"] = {"defaults": True} | values["gates"]
    settings = Settings.parse(values)
    paths = {key: getattr(settings, key) for key in PATH_KEYS if key not in flags}
    resolved = {key: path.parent / value.expanduser() for key, value in paths.items() if value}
    if "source" not in flags:
        resolved["source"] = tuple(_resolve_source(name, path.parent) for name in settings.source)
    return settings.model_copy(update=resolved)


def _check_key_placement(values: dict[str, Any]) -> None:
    """Reject a gate outside [gates], or a setting inside it. In TOML, an appended key joins the last table."""
    settings = {field.alias or name for name, field in Settings.model_fields.items()}
    gates = values["gates"] if isinstance(values.get("gates"), dict) else {}
    if key := next((name for name in values if name in Gates.model_fields and name not in settings), None):
        raise InputError(f"{key!r} is a gate. Move it below a line that reads [gates].")
    if key := next((name for name in gates if name in settings and name not in Gates.model_fields), None):
        raise InputError(f"{key!r} is under [gates], but is no gate. Move it above the file's first [table].")


def _resolve_source(source: str, directory: Path) -> str:
    if database := SQLITE.fullmatch(source):
        return f"{database[1]}{directory / database[2]}"
    if source == "-" or is_database_url(source):
        return source
    path = Path(source).expanduser()
    is_pattern = glob.escape(source) != source and not (directory / path).exists()
    return str(Path(glob.escape(str(directory)) if is_pattern else directory, path))


def get_job_name(settings: Settings) -> str:
    """Return `settings.name`, or else the first source file's stem. A URL may contain secrets, so it is never used."""
    if settings.name:
        return settings.name
    source = settings.source[0] if settings.source else "-"
    if settings.source_env or is_database_url(source):
        return "database"
    stem = re.sub(r"(\.[A-Za-z]\w*){1,2}$" if re.search(r"\.(gz|bz2|xz|zst|zip)$", source) else r"\.\w+$", "", source)
    return re.sub(r"[*?\[\]]", "", Path(stem).name).strip("-_. ") or "data"


def get_suggested_settings(suggestion: Suggestion) -> dict[str, Any]:
    """Return the settings that fit the model of `suggestion` without a search."""
    penalty = {} if math.isnan(suggestion.ridge_lambda) else {"lambda": suggestion.ridge_lambda}
    return {"formula": suggestion.formula, **penalty}
