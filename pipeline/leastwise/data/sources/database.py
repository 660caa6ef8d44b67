"""Runs a query, read-only, through SQLAlchemy. No message or name from here holds a password."""

import re
import sqlite3
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import sqlalchemy as sa

from leastwise.data.sources.arrow import from_python
from leastwise.data.sources.names import normalize_text
from leastwise.data.sources.parts import BlockReader, SourceTable, store_arrays
from leastwise.data.sources.request import ReadRequest
from leastwise.data.sources.urls import INVALID_URL, KEYED_PASSWORD, redact_passwords
from leastwise.engine.store import Store
from leastwise.errors import InputError, MachineError

CELLS_PER_FETCH = 1_000_000
SQLITE_STEPS = 100_000
# The defaults, which psycopg can parse. The order of day and month in the query's own literals stays the server's.
POSTGRESQL_OUTPUT_STYLE = (
    "SET LOCAL DateStyle = ISO",
    "SET LOCAL IntervalStyle = postgres",
    "SET LOCAL extra_float_digits = 1",
)
QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|\$(\w*)\$.*?\$\1\$|--[^\n]*|/\*.*?\*/""", re.DOTALL)
READ_STATEMENT = re.compile(r"[\s(]*(select|with|values|table|from)\b", re.IGNORECASE)
WRITE_KEYWORD = re.compile(r";\s*[^\s;]|(?<![.\w])(insert|update|delete|into|drop|alter)\b", re.IGNORECASE)
SECRET = re.compile("pass|pwd|secret|token|key|odbc_connect", re.IGNORECASE)


def read_database(address: str | Path, request: ReadRequest) -> tuple[SourceTable, SourceTable]:
    """Run `request.settings.query` on `address`, a URL or a SQLite file, and store the result in `request.store`.

    Return the result, whose times keep the session's offsets, and the table to hash, in which they are in UTC.
    """
    url = sa.URL.create("sqlite", database=str(address)) if isinstance(address, Path) else _parse_url(address)
    name = Path(url.database or url.get_backend_name()).name
    if not request.settings.query:
        raise InputError(f"The database {name} needs a query, such as --query 'select * from sales'.")
    query, read_only_url = _validate_query(request.settings.query), _make_read_only(url)
    try:
        engine = sa.create_engine(read_only_url, poolclass=sa.NullPool)
    except ImportError as error:
        package = "leastwise[postgres]" if url.get_backend_name() == "postgresql" else error.name
        raise MachineError(f"The driver for {url.get_backend_name()} is missing. Install {package}.") from None
    except sa.exc.SQLAlchemyError, ValueError:
        raise InputError(f"Unknown kind of database {url.drivername!r}, or bad options in its URL.") from None

    stage = f"Cannot connect to the database {name}"
    try:
        with engine.connect() as connection:  # Never committed
            stage = f"The query on {name} failed"
            if isinstance(driver := connection.connection.driver_connection, sqlite3.Connection):
                driver.set_progress_handler(lambda: 0, SQLITE_STEPS)  # Only in a callback can Python notice Ctrl-C.
            connection.execution_options(no_parameters=True, postgresql_readonly=True)
            for statement in POSTGRESQL_OUTPUT_STYLE if url.get_backend_name() == "postgresql" else ():
                connection.exec_driver_sql(statement)
            result = connection.execution_options(stream_results=True).exec_driver_sql(query)
            names = tuple(map(normalize_text, result.keys()))
            batches = request.track_progress(result.partitions(CELLS_PER_FETCH // max(1, len(names)) or 1), "Fetching")
            with ThreadPoolExecutor(1) as thread:  # converts each batch while the server prepares the next
                pairs = list(thread.map(partial(_store_rows, store=request.store), batches, buffersize=1))
    except sa.exc.SQLAlchemyError as error:
        cause = getattr(error, "orig", None) or error
        if getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from None
        reason = _redact_secrets(str(cause), url).strip().partition("\n")[0]
        raise InputError(f"{stage}: {reason.rstrip('.')}. Check the URL and the query.") from None
    local, utc = (SourceTable(name, names, tuple(pair[index] for pair in pairs)) for index in range(2))
    return local, utc


def _store_rows(rows: Sequence[Sequence[Any]], store: Store | None) -> tuple[BlockReader, BlockReader]:
    """Save `rows` in `store`, and return their readers: as they are, and with each time that has a zone in UTC."""
    flat, width = [*row for row in rows], len(rows[0])
    columns = [flat[index::width] for index in range(width)]
    arrays = list(map(from_python, columns))
    in_utc = {
        index: from_python([cell.astimezone(UTC) if _is_instant(cell) else cell for cell in cells])
        for index, cells in enumerate(columns)
        if _is_instant(next((cell for cell in cells if cell is not None), None))
    }
    block = store_arrays(arrays, store)
    return block, store_arrays([in_utc.get(*pair) for pair in enumerate(arrays)], store) if in_utc else block


def _is_instant(cell: object) -> bool:
    return isinstance(cell, datetime) and cell.tzinfo is not None


def _validate_query(query: str) -> str:
    """Return `query` if it is one SELECT statement. Some databases commit a `drop table` even without a commit."""
    unquoted = QUOTED.sub(" ", query)
    if not READ_STATEMENT.match(unquoted) or WRITE_KEYWORD.search(unquoted):
        raise InputError("The query must be a single SELECT statement, since Leastwise only reads from a database.")
    return query.strip().rstrip(";")


def _parse_url(address: str) -> sa.URL:
    try:
        url = sa.make_url(address.strip().strip("'\"“”‘’").strip())
    except sa.exc.ArgumentError, ValueError:
        url = None
    # A typo can move a password into the parts of the URL that messages quote.
    visible_parts = f"{url.host} {url.database} {[*url.query]}" if url and url.get_backend_name() != "sqlite" else ""
    if url is None or re.search(f"@|{KEYED_PASSWORD}", visible_parts):
        raise InputError(INVALID_URL)
    return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url


def _make_read_only(url: sa.URL) -> sa.URL:
    if url.get_backend_name() == "postgresql":
        return url.set(query={"connect_timeout": "10", **url.query})
    if url.get_backend_name() != "sqlite" or not url.database:
        return url
    is_uri = "uri" in url.query and url.database.startswith("file:")
    path = unquote(urlsplit(url.database).path) if is_uri else url.database
    if not Path(path).is_file():
        raise InputError(f"File not found: {redact_passwords(path)}. Check the path in the database URL.")
    return url.set(database=f"file:{quote(path)}", query={**url.query, "mode": "ro", "uri": "true"})


def _redact_secrets(message: str, url: sa.URL) -> str:
    options = [value for key, values in url.normalized_query.items() if SECRET.search(key) for value in values]
    for secret in filter(None, [url.password, *options]):
        message = message.replace(secret, "***").replace(quote(secret, safe=""), "***")
    return redact_passwords(message)
