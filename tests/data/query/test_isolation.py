"""A query sees only its tables. Each guard is tested alone, on files and a loopback server that the tests create."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import ProxyHandler, build_opener

import duckdb
import pyarrow as pa
import pytest

from leastwise.data.query import session
from leastwise.data.query.session import open_session
from leastwise.errors import InputError

PRIVATE = "name,pay\nconfidential,1\n"
# DuckDB itself refuses these.
EXTERNAL = [
    "select * from '{directory}/private.csv'",
    "select * from read_csv('{directory}/private.csv')",
    "select (select content from read_text('{directory}/private.csv')) from sales",
    "select * from glob('{directory}/*')",
    "select * from query('from read_csv(''{directory}/private.csv'')')",
    "select * from read_csv('{url}/private.csv')",
    "select * from '{url}/private.parquet'",
    "copy sales to '{directory}/copy.csv'",
    "attach '{directory}/new.duckdb'",
    "install httpfs from '{url}'",
    "load '{directory}/private.duckdb_extension'",
    "set enable_external_access = true",
    "set lock_configuration = false",
    "set temp_directory = '{directory}'",
    "set threads = 2",
    "reset memory_limit",
    "select * from python_variable",
]
# Only the check of the statement refuses these.
INTERNAL = [
    "select * from sales; select * from sales",
    "select * from sales; drop table sales",
    "create table copy as select * from sales",
    "delete from sales returning *",
    "with gone as (delete from sales returning *) select * from gone",
    "with copied as (copy sales to '{directory}/copy.csv') select * from copied",
    "pragma version",
    "describe sales",
    "explain select * from sales",
    "select * from enable_logging()",
    "select * from duckdb_settings()",
    "select * from duckdb_tables",
    "select * from information_schema.tables",
    "select * from (with duckdb_views as (select 1) from duckdb_views), duckdb_views",
    "select current_setting('temp_directory') from sales",
    "select setseed(0.5) from sales",
    "-- nothing",
]


@pytest.fixture
def server():
    """A loopback HTTP server, whose `paths` lists the requests since one that proved it to work."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.paths.append(self.path)
            self.send_response(200)
            self.end_headers()

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.paths, mock.url = [], f"http://127.0.0.1:{mock.server_port}"
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        build_opener(ProxyHandler({})).open(f"{mock.url}/probe").close()
        assert mock.paths.pop() == "/probe"
        yield mock
        mock.shutdown()


@pytest.fixture
def directory(tmp_path, server, monkeypatch):
    """The working directory, with two files. Any extension download would go to `server`."""
    (tmp_path / "private.csv").write_text(PRIVATE)
    (tmp_path / "sales.csv").write_text("x,y\n1,2\n3,5\n")
    monkeypatch.chdir(tmp_path)
    repositories = dict.fromkeys(["custom_extension_repository", "autoinstall_extension_repository"], server.url)
    monkeypatch.setattr(session, "CONFIGURATION", {**session.CONFIGURATION, **repositories})
    yield tmp_path
    assert not server.paths
    assert sorted(path.name for path in tmp_path.iterdir()) == ["private.csv", "sales.csv"]


@pytest.mark.parametrize("sql", [*EXTERNAL, *INTERNAL, "select * from 'private.csv'", "select * from private"])
def test_query_rejected(read, directory, server, sql):
    with pytest.raises(
        InputError, match=r"single SELECT|cannot call|no table|does not follow|cannot be parsed"
    ) as error:
        read(source=directory / "sales.csv", query=sql.format(directory=directory, url=server.url))
    assert "confidential" not in str(error.value)


@pytest.mark.parametrize("sql", EXTERNAL)
def test_session_refuses_without_statement_check(directory, server, sql):
    python_variable = pa.table({"x": [1]})
    with open_session() as opened:
        opened.lock_configuration("UTC")
        opened.load_table("sales", [python_variable])
        with pytest.raises(
            duckdb.Error, match=r"disabled|locked|requires the extension|python_variable does not exist"
        ):
            opened.connection.execute(sql.format(directory=directory, url=server.url))


def test_function_of_extension_not_downloaded(read, directory):
    with pytest.raises(InputError, match="excel_text"):
        read(source=directory / "sales.csv", query="select excel_text(x, '0') from sales")
