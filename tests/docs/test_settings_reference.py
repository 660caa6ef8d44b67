"""docs/settings.md and `run --help` list every setting, by topic."""

import re

import pytest

from commands import invoke_cli
from docs.pages import DOCS_DIRECTORY, assert_page_is_current
from docs.settings_reference import render_reference
from leastwise.settings import NESTED_MODELS, Settings
from leastwise.settings.solvers import SolverSettings
from leastwise.settings.topics import TOPICS, list_keys

INTERNAL_FIELDS = {"all_targets"}  # Results record them, and users do not set them.


def test_settings_reference_is_current():
    assert_page_is_current(DOCS_DIRECTORY / "settings.md", render_reference())


def test_every_setting_has_one_topic():
    keys = [field.alias or name for name, field in Settings.model_fields.items()]
    assert sorted(key for topic in TOPICS for key in list_keys(topic)) == sorted(keys)


@pytest.mark.parametrize("model", [Settings, *NESTED_MODELS.values()])
def test_every_key_has_description(model):
    assert {name for name, field in model.model_fields.items() if not field.description} <= INTERNAL_FIELDS


@pytest.mark.parametrize("command", ["run", "init"])
def test_help_is_grouped_by_topic_with_solvers_last(command):
    _, *parts = re.split(r"^(\w[\w ]*):\n", invoke_cli(command, "--help").stdout, flags=re.MULTILINE)
    flags = {
        title: re.findall(r"^  --([\w-]+)", text, re.MULTILINE)
        for title, text in zip(parts[::2], parts[1::2], strict=True)
    }
    assert list(flags) == ["Options", *TOPICS]
    assert list(flags.values())[-1] == [name.replace("_", "-") for name in SolverSettings.model_fields]
    assert "target" in flags["Model"]
    assert "force" in flags["Options"]
    assert "logo" not in flags["Report"]
