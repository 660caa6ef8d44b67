"""Renders docs/settings.md from the settings model and the commands."""

from typing import Literal, get_args, get_origin

import click

from leastwise.cli.flags import SettingOption
from leastwise.cli.main import leastwise
from leastwise.settings import NESTED_MODELS, Settings
from leastwise.settings.runs import DEFAULT_GATES
from leastwise.settings.topics import TOPICS, list_keys

INTRODUCTION = """\
# Settings

`make docs` generates this page from the settings model. Each flag of `run` and `init` is also a [job key](jobs.md) and
a Python keyword, with underscores for hyphens. In Python, `lambda` is `ridge_lambda`. A bare key has no flag.
"""
TABLE_HEADINGS = {"gates": "[gates]", "columns": "[columns.NAME]", "exclude": "[[exclude]]", "sign_off": "[[sign_off]]"}


def describe_option(option, command):
    """Return the list item for the click `option` of `command`, with its job key where that is spelled differently."""
    declaration, help_text = option.get_help_record(click.Context(command))
    key = f", `{option.name}`" if isinstance(option, SettingOption) and "_" in option.name else ""
    return f"- `{declaration.replace(' / ', '/')}`{key}: {' '.join(help_text.split())}"


def describe_key(key, field):
    """Return the list item for the job `key` that has no flag, with the choices and the default of its `field`."""
    literals = [kind for kind in (field.annotation, *get_args(field.annotation)) if get_origin(kind) is Literal]
    choices = "|".join(choice for literal in literals for choice in get_args(literal))
    default = DEFAULT_GATES.get(key, field.default if choices else None)
    suffix = "" if default is None else f" Default: {default}."
    return f"- `{key}{f' = {choices}' if choices else ''}`: {field.description}{suffix}"


def render_reference():
    """Return the Markdown of every setting by topic, every nested key, and the flags that belong to one command."""
    run = leastwise.commands["run"]
    options = {option.name: option for option in run.params if isinstance(option, SettingOption)}
    fields = {field.alias or name: field for name, field in Settings.model_fields.items() if field.description}
    sections = {
        f"## {topic}": [
            describe_option(options[key], run) if key in options else describe_key(key, fields[key])
            for key in list_keys(topic)
            if key in fields
        ]
        for topic in TOPICS
    }
    for key, model in NESTED_MODELS.items():
        sections[f"## `{TABLE_HEADINGS[key]}`"] = [describe_key(*item) for item in model.model_fields.items()]
    for name, command in leastwise.commands.items():
        own_options = [param for param in command.params if type(param) is click.Option]
        sections[f"## `leastwise {name}`"] = [describe_option(option, command) for option in own_options]
    return INTRODUCTION + "".join(f"\n{heading}\n\n{'\n'.join(items)}\n" for heading, items in sections.items())
