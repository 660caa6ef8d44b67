"""Divides a run's settings between the files of a query, which are cleaned, and its result, which is only typed."""

from collections.abc import Collection, Mapping

from leastwise.data.query.statement import QueryNames
from leastwise.data.query.tables import TableSource
from leastwise.data.sources.formats import reset_inapplicable_settings
from leastwise.data.sources.names import match_names
from leastwise.data.sources.request import list_named_columns
from leastwise.errors import InputError, suggest_name
from leastwise.results.reading import Column
from leastwise.settings import Settings
from leastwise.settings.cleaning import CleaningSettings, ColumnSettings
from leastwise.settings.sources import SourceSettings

# These describe a column's meaning, which a query may change. The other keys describe how its cells are written.
MEANING_KEYS = ("type", "levels", "base", "resolution")
READING_KEYS = {*SourceSettings.model_fields, *CleaningSettings.model_fields} - {"query", "label"}


def make_file_settings(settings: Settings, source: TableSource, names: QueryNames) -> Settings:
    """Return the settings that read `source` for the query with `names`. Its columns take the model's place."""
    response = "" if settings.targets else (settings.formula or "").partition("~")[0]
    targets = tuple(name for name in settings.targets if name.lower() not in names.redefined)
    is_computed = response.strip(" `").lower() in names.redefined
    formula = f"{'' if is_computed else response} ~ {'.' if names.has_star else '1'}"
    columns = {
        key: column.model_copy(update=dict.fromkeys(MEANING_KEYS)) if key.lower() in names.redefined else column
        for key, column in settings.columns.items()
    }
    prefix = f"{source.key}."
    columns |= {
        key[len(prefix) :]: column for key, column in settings.columns.items() if key.lower().startswith(prefix)
    }
    reading = {key: getattr(settings, key) for key in READING_KEYS}
    features = (*sorted(names.columns), *list_named_columns(settings))
    update = {"source": (str(source.path),), "formula": formula, "features": features, "columns": columns}
    return reset_inapplicable_settings(Settings().model_copy(update=reading | update | {"target": targets}))


def select_known_columns(settings: Settings, column_names: Collection[str]) -> Settings:
    """Return `settings` with the column settings of only `column_names`."""
    columns = {key: column for key, column in settings.columns.items() if match_names(key, column_names)}
    return settings.model_copy(update={"columns": columns})


def reject_unknown_columns(
    settings: Settings, result_names: Collection[str], file_names: Mapping[str, Collection[str]]
) -> None:
    """Raise InputError if `settings` describes a column in neither `result_names` nor a table's `file_names`."""
    known = [*result_names, *settings.derive]
    known += [
        spelling for table, names in file_names.items() for name in names for spelling in (name, f"{table}.{name}")
    ]
    for key in settings.columns:
        if not match_names(key, known):
            problem = f"The settings describe a column {key!r} that is in neither the query's result nor its files."
            raise InputError(f"{problem} {suggest_name(key, known)}")


def make_result_settings(
    settings: Settings, column_names: Collection[str], copied: Mapping[str, Column], file_names: Collection[str]
) -> Settings:
    """Return the settings that type the result's `column_names` without cleaning them again.

    A sum of 9999 is no missing-value code, and a row that equals the sum of the others is no total. `copied` has the
    file columns that the query selects unchanged, and `file_names` the names of all file columns.
    """
    configured = {name: column for key, column in settings.columns.items() for name in match_names(key, column_names)}
    columns = {}
    for name in column_names:
        column = configured.get(name, ColumnSettings())
        if match_names(name, file_names):
            column = ColumnSettings(**{key: getattr(column, key) for key in (*MEANING_KEYS, "merge_labels")})
        resolution = column.resolution or (copied[name].resolution if name in copied else None)
        columns[name] = column.model_copy(update={"missing": column.missing or (), "resolution": resolution})
    return settings.model_copy(update={"columns": columns, "keep_totals": True, "missing_codes": (), "decimal": None})
