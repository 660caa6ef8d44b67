"""Names the tables that a query sees: a file by its stem, and a dataset directory by its own name."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from leastwise.data.sources.files import FileVersion, find_files, find_hashable_files
from leastwise.data.sources.formats import detect_format
from leastwise.data.sources.streams import Stream
from leastwise.errors import InputError
from leastwise.settings import Settings

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd", ".lz4", ".zip")


@dataclass(frozen=True)
class TableSource:
    """The file or dataset directory at `path`, which a query knows as the table `name`."""

    name: str
    path: Path

    @property
    def key(self) -> str:
        """The name without its case, which SQL ignores."""
        return self.name.lower()


def is_file_query(settings: Settings) -> bool:
    """Return whether `settings` has a query whose sources are files, not all of which are SQLite databases."""
    paths = find_hashable_files(settings) if settings.query else None
    return any(detect_format(Stream.from_file(FileVersion.from_path(path))) != "database" for path in paths or ())


def list_table_sources(settings: Settings) -> list[TableSource]:
    """Return a table for each file and directory of `settings.source`, in order. Names may repeat."""
    tables = {}
    for source in settings.source:
        if (directory := Path(source).expanduser()).is_dir():
            tables[directory.resolve()] = TableSource(directory.resolve().name, directory.resolve())
            continue
        for path in find_files(settings.model_copy(update={"source": (source,)})) or ():
            uncompressed = Path(path.stem) if path.suffix.lower() in COMPRESSION_SUFFIXES else path
            tables[path.resolve()] = TableSource(uncompressed.stem, path)
    return list(tables.values())


def sort_sources(settings: Settings, file_names: Sequence[str | None]) -> Settings:
    """Return `settings` with its files and directories in the order of `file_names`, and any others last."""
    ranks = {name: rank for rank, name in enumerate(file_names)}
    sources = sorted(list_table_sources(settings), key=lambda source: ranks.get(source.path.name, len(file_names)))
    return settings.model_copy(update={"source": tuple(str(source.path) for source in sources)})


def matches_tables(settings: Settings, table_keys: Collection[str]) -> bool:
    """Return whether the sources of `settings` are meant for a stored query, whose tables are `table_keys`.

    One source must be its only table. Among several sources one match suffices, so that a missing file is reported.
    """
    keys = [source.key for source in list_table_sources(settings)] if table_keys else []
    return any(key in table_keys for key in keys) and (len(keys) > 1 or len(table_keys) == 1)


def reject_duplicate_names(sources: list[TableSource]) -> None:
    """Raise InputError if two of `sources` have one name."""
    first_by_key: dict[str, TableSource] = {}
    for source in sources:
        if (first := first_by_key.setdefault(source.key, source)) is not source:
            raise InputError(
                f"{first.path} and {source.path} would both be the table {first.name!r} in the query, since a file is "
                "named by its stem. Rename one of them."
            )
