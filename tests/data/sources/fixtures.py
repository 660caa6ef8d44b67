import pytest

from data.sources.support import make_reader
from leastwise.data.sources import parts
from leastwise.engine.runner import open_runner


@pytest.fixture
def runner():
    with open_runner() as opened:
        yield opened


@pytest.fixture
def read(tmp_path, runner):
    return make_reader(tmp_path, runner)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(parts, "TEXT_BYTES", 512)
    monkeypatch.setattr(parts, "BLOCK_BYTES", 1024)
