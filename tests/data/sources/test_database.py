import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import traceback
from contextlib import closing
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import pytest
lazy import psycopg

from data.sources.support import VALUES, Y
from leastwise.data.sources import database
from leastwise.data.sources.arrow import from_python
from leastwise.data.sources.files import fingerprint_source
from leastwise.data.sources.urls import is_database_url, redact_passwords
from leastwise.errors import InputError
from leastwise.settings import Settings

PASSWORD = "s3cret/p@ss"
ROWS = ", ".join(f"({x}, '{group}', {y})" for x, group, y in zip(*VALUES.values(), strict=True))
SETUP = f'create table trial (x numeric(6, 3), "group" text, y integer); insert into trial values {ROWS}'


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def postgres():
    """The URL of a new server on loopback. PostgreSQL will not run as root, so root runs it as nobody."""
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Debian's postgresql package is not installed")
    user, port = "nobody" if os.geteuid() == 0 else None, find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text(PASSWORD)
        for path in [directory, Path(directory, "password")] if user else []:
            shutil.chown(path, user)

        def run(program, *arguments):
            subprocess.run([initdb.with_name(program), "-D", "data", *arguments], check=True, cwd=directory, user=user)

        run("initdb", "-U", "analyst", "-A", "scram-sha-256", "--pwfile=password", "--no-sync", "--no-locale", "-EUTF8")
        run("pg_ctl", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", "start")
        try:
            url = f"postgresql://analyst:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
            with psycopg.connect(url) as connection:
                connection.execute(SETUP)
            yield url
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "my trial.db")) as connection:
        connection.executescript(SETUP)
    return f"sqlite:///{tmp_path}/my trial.db"


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue(request.param)


def test_query_values_and_hash(read, url):
    result = read(source=url, query="""select * from trial where "group" like '%th' and ':x' <> '' order by y;""")
    assert result.values == VALUES
    assert result.table.inputs != read(source=url, query="select * from trial where y > 10").table.inputs


def test_url_from_environment_variable(read, url, monkeypatch):
    monkeypatch.setenv("TRIAL_URL", url)
    table = read(source_env="TRIAL_URL", query="select * from trial").table
    assert table.rows_read == 6
    assert "s3cret" not in repr((table.name, table.inputs, table.decisions))


WRITES = [
    "delete from trial returning *",
    "drop table trial",
    "commit; drop table trial",
    "select 1; commit; drop table trial; commit",
    "with gone as (delete from trial returning *) select * from gone",
    "vacuum into 'copy.db'",
    "attach 'other.db' as other",
]


@pytest.mark.parametrize("query", WRITES)
def test_write_statements_rejected(read, url, query):
    with pytest.raises(InputError, match="single SELECT"):
        read(source=url, query=query)
    assert read(source=url, query="select y from trial order by y").numbers("y") == Y


@pytest.mark.parametrize("query", WRITES[:5])
@pytest.mark.parametrize(
    "form", ["sqlite:///{}", "sqlite:///file:{}?uri=true", "sqlite:///file:{}?mode=rwc&uri=true", None]
)
def test_connection_read_only(read, request, tmp_path, monkeypatch, form, query):
    url = request.getfixturevalue("sqlite" if form else "postgres")
    url = form.format(tmp_path / "my trial.db") if form else url
    monkeypatch.setattr(database, "_validate_query", lambda query: query)
    with pytest.raises(InputError, match=r"query on .* failed"):
        read(source=url, query=query)
    assert read(source=url, query="select y from trial order by y").numbers("y") == Y


def test_keywords_in_quotes_and_comments_ignored(read, url):
    query = """-- drop\n/* ; */ with t as (select y as "update" from trial where '; into' <> '') select * from t;"""
    assert read(source=url, query=query).numbers("update") == Y


def test_write_ahead_log_rows_change_input_hash(read, sqlite, tmp_path):
    settings = {"source": tmp_path / "my trial.db", "query": "select y from trial"}
    with closing(sqlite3.connect(settings["source"], isolation_level=None)) as writer:
        writer.execute("pragma journal_mode = wal")
        before, content = read(**settings).table.inputs, settings["source"].read_bytes()
        writer.execute("insert into trial values (8, 'north', 80)")
        after = read(**settings)
        assert settings["source"].read_bytes() == content
        assert (after.numbers("y"), fingerprint_source(Settings(**settings))) == ([*Y, 80], None)
    assert before != after.table.inputs == read(**settings).table.inputs


@pytest.mark.parametrize("form", [" {}", "{} ", "'{}'", '"{}"', "{}\n"])
def test_url_whitespace_and_quotes_stripped(read, url, form):
    assert read(source=form.format(url), query="select y from trial order by y").numbers("y") == Y


MALFORMED_URLS = [
    "jdbc:postgresql://127.0.0.1/shop?user=analyst&password=s3cret",
    "jdbc:oracle:thin:analyst/s3cret@127.0.0.1:1521/shop",
    "postgresql:/analyst:s3cret@127.0.0.1/shop",
    "postgresql//analyst:s3cret@127.0.0.1/shop",
    "postgresql ://analyst:s3cret@127.0.0.1/shop",
    "URL=postgresql://analyst:s3cret@127.0.0.1/shop",
    "analyst:s3cret@127.0.0.1/shop",
    "host=127.0.0.1 user=analyst password=s3cret",
    "postgresql//a:s3cret@127.0.0.1/shop",
    "Server=127.0.0.1;Uid=analyst;Pwd={s3cret}",
    "postgresql://127.0.0.1/shop;user=analyst;password=s3cret",
]


@pytest.mark.parametrize("address", MALFORMED_URLS)
def test_malformed_url_recognized_and_redacted(read, address):
    assert is_database_url(address)
    assert "s3cret" not in redact_passwords(f"Got unexpected extra argument ({address})")
    for source in (address, address.split(), ["data.csv", address]):
        with pytest.raises(InputError, match="URL is not valid") as raised:
            read(source=source, query="select 1")
        assert "s3cret" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "name", ["sales@2024.csv", r"C:\Users\ann@work\a.csv", "data/pass=1/*.parquet", "log 10:30.csv"]
)
def test_paths_not_recognized_as_urls(name):
    assert not is_database_url(name)
    assert redact_passwords(name) == name


@pytest.mark.parametrize(
    ("query", "cause"),
    [(None, "needs a query"), ("select * from trail", "trail"), ("select * from trial where y < 0", "no rows")],
)
def test_invalid_query_messages(read, url, query, cause):
    with pytest.raises(InputError, match=cause):
        read(source=url, query=query)


def test_naive_times_keep_the_text_that_stored_hashes_cover():
    texts = ["2024-03-01", "0001-01-01 00:00:01", "1969-12-31 00:00:00.000010", "9999-12-31 23:59:59.500000"]
    assert from_python([*map(datetime.fromisoformat, texts), None]).to_pylist() == [*texts, ""]


def test_postgres_types(read, postgres):
    query = "select date '1970-01-03' d, timestamptz '1970-01-01 14:00+02' t, true b, 1.234::numeric n, null::int e"
    assert read(source=postgres, query=query).values == {"d": [2], "t": [0.5], "b": [1], "n": [1.234], "e": [None]}


@pytest.mark.parametrize(
    "option",
    [
        *("IntervalStyle=iso_8601", "IntervalStyle=sql_standard", "DateStyle=SQL,DMY", "DateStyle=German"),
        *("DateStyle=Postgres", "TimeZone=Asia/Kolkata", "TimeZone=America/Denver", "extra_float_digits=-3"),
    ],
)
def test_postgres_session_settings_change_neither_values_nor_hash(read, postgres, option):
    query = (
        "select date '1970-01-03' d, timestamptz '1970-01-01 14:00+02' t, timestamp '1970-02-01 06:00' n, "
        "interval '36 hours' i, 1 / 3::float8 f"
    )
    result = read(source=f"{postgres}?options={quote(f'-c {option}')}", query=query)
    assert result.values == {"d": [2], "t": [0.5], "n": [31.25], "i": [1.5], "f": [1 / 3]}
    assert result.table.inputs == read(source=postgres, query=query).table.inputs


def test_postgres_calendar_is_that_of_session_zone(read, postgres):
    source, query = f"{postgres}?options={quote('-c TimeZone=Asia/Tokyo')}", "select timestamptz '2024-03-01 15:00Z' t"
    assert read(source=source, query=query).labels("t") == ["2024-03-02"]


def test_errors_omit_password(read, postgres):
    secret = quote(PASSWORD, safe="")
    addresses = [
        postgres.replace(secret, "s3cretwrong"),
        postgres.replace(secret, "wrong@s3cret"),
        postgres.replace("postgresql", "nosuchdb"),
        f"postgresql://analyst:{secret}@127.0.0.1:{find_free_port()}/postgres",
        f"postgresql://analyst@127.0.0.1:{find_free_port()}/postgres?password={secret}",
        f"postgresql://analyst:{secret}@127.0.0.1:port/postgres",
    ]
    for address in addresses:
        with pytest.raises(InputError) as raised:
            read(source=address, query="select 1")
        assert "s3cret" not in "".join(traceback.format_exception(raised.value))


def test_sqlite_file_read_and_never_created(read, sqlite, tmp_path):
    assert read(source=tmp_path / "my trial.db", query="select * from trial").values == VALUES
    with pytest.raises(InputError, match="File not found"):
        read(source=f"sqlite:///{tmp_path}/other.db", query="select 1")
    assert not (tmp_path / "other.db").exists()


def test_unset_url_variable_rejected(read):
    with pytest.raises(InputError, match="NO_SUCH_URL is not set"):
        read(source_env="NO_SUCH_URL", query="select 1")


def test_sigint_interrupts_query_before_first_row(tmp_path):
    sqlite3.connect(tmp_path / "empty.db").close()
    infinite_query = "with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) as y from n"
    script = (
        "import signal, threading, sqlalchemy; from leastwise.cli import main;"
        "interrupt = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]);"
        "sqlalchemy.event.listen(sqlalchemy.Engine, 'before_cursor_execute', lambda *_: interrupt.start()); main()"
    )
    command = [sys.executable, "-c", script, "run", "sqlite:///empty.db", "--query", infinite_query, "--target", "y"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stderr.strip()) == (130, "Interrupted.")
