"""The guides show the output that their commands give. After a deliberate change, run `make docs` and read the diff."""

import re
import shutil

import pytest

from docs.pages import DOCS_DIRECTORY, assert_page_is_current
from docs.transcripts import BLOCK, execute_page
from leastwise.results.runs import RUN_NAME
from tables import DATA_DIRECTORY

GUIDES = [DOCS_DIRECTORY / "tutorial.md", *sorted((DOCS_DIRECTORY / "guides").glob("*.md"))]


def mask_unstable_text(text):
    """Hide the names and dates of runs, which come from the clock."""
    return re.sub(rf"{RUN_NAME}|(?<=run of )[\d-]+", "RUN", text)


@pytest.mark.parametrize("path", GUIDES, ids=lambda path: path.stem)
def test_guide_shows_actual_output(path, tmp_path, monkeypatch):
    shutil.copytree(DATA_DIRECTORY, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    markdown = path.read_text(encoding="utf-8")
    assert BLOCK.search(markdown)
    assert_page_is_current(path, execute_page(markdown).replace(f"{tmp_path}/", ""), mask_unstable_text)


def test_stale_output_is_replaced():
    page = "```console\n$ echo new\nold\n```\n\n```pycon\n>>> 1 + 1\n3\n```\n"
    assert execute_page(page) == page.replace("old", "new").replace("3", "2")


def test_failed_command_must_print_its_exit_code():
    assert execute_page("```console\n$ false\n$ echo $?\n```") == "```console\n$ false\n$ echo $?\n1\n```"
    with pytest.raises(AssertionError, match="false exited 1"):
        execute_page("```console\n$ false\n```")
