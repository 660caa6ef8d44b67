"""Generates flags from the settings model, so that each setting is declared once."""

import copy
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from leastwise.errors import InputError
from leastwise.settings import Settings
from leastwise.settings.cleaning import CleaningSettings
from leastwise.settings.fields import NoFlag, Repeatable
from leastwise.settings.sources import SourceSettings
from leastwise.settings.topics import TOPICS, list_keys
lazy from leastwise.runs.archive.latest import resolve_latest

READING_FLAGS = {*SourceSettings.model_fields, *CleaningSettings.model_fields} - {"label"}
COLUMN_FLAGS = ("target", "weights", "strata", "cluster", "time", "unit", "by", "label")


class SettingOption(click.Option):
    """A flag that is generated from a field of `Settings`. Its name is the field's job key."""


class Command(click.Command):
    """A command whose help is grouped by topic, and which rejects two values for a flag where click keeps the last."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the command's own options, and then a section for each of the settings' `TOPICS`."""
        params = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        setting_options = {param.name: param for param in params if isinstance(param, SettingOption)}
        sections: dict[str, Sequence[click.Parameter]] = {
            topic: [setting_options.pop(key) for key in list_keys(topic) if key in setting_options] for topic in TOPICS
        }
        own_options = [param for param in params if not any(param in options for options in sections.values())]
        for title, options in ({"Options": own_options} | sections).items():
            if records := [record for option in options if (record := option.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse `args` as click does, but raise `InputError` if a single-valued flag has two values."""
        options = [param for param in self.params if isinstance(param, click.Option)]
        flags = {option.name: option.opts[0] for option in options if not option.multiple}
        params = [_copy_as_multiple(param) if param.name in flags else param for param in self.get_params(ctx)]
        parser = click.Command(self.name, params=params, add_help_option=False).make_parser(ctx)
        parsed, _, _ = parser.parse_args([*args])
        for name, flag in flags.items():
            if isinstance(values := parsed.get(name or ""), list) and len(set(_drop_cleared(values))) > 1:
                raise InputError(f"{flag} is given more than once, and takes one value. Keep the one that you mean.")
        return super().parse_args(ctx, args)


def _copy_as_multiple(option: click.Parameter) -> click.Parameter:
    duplicate = copy.copy(option)
    duplicate.multiple = True
    return duplicate


def _drop_cleared(values: Sequence[Any]) -> Sequence[Any]:
    """Return the `values` after the last blank one, so that appended flags can override earlier ones."""
    return values[max((index + 1 for index, value in enumerate(values) if value == ""), default=0) :]


def resolve_run_path(_context: click.Context, _argument: click.Parameter, path: Path) -> Path:
    """Return `path`, as a click callback that resolves `latest` in a job that was copied without its symbolic link."""
    return resolve_latest(path)


def validate_person_name(_context: click.Context, _option: click.Parameter, name: str) -> str:
    """Return `name` stripped, as a click callback that rejects a blank one."""
    if not name.strip():
        raise click.BadParameter("it is empty. Give a person's name.")
    return name.strip()


def add_setting_flags[F: Callable[..., Any]](names: Collection[str] | None = None) -> Callable[[F], F]:
    """Return a decorator that adds a flag for each described setting, or only for those in `names`.

    Values stay strings for the model to validate, and are None where the flag is absent.
    """

    def decorate(command: F) -> F:
        for name, field in reversed(Settings.model_fields.items()):
            if field.description and NoFlag not in field.metadata and (names is None or name in names):
                command = _build_option(name, field)(command)
        return command

    return decorate


def _build_option[F: Callable[..., Any]](name: str, field: FieldInfo) -> Callable[[F], F]:
    key = field.alias or name
    flag = key.replace("_", "-")
    if field.annotation is bool:
        declaration = f"--{flag}/--no-{flag}" if field.default else f"--{flag}"
        return click.option(declaration, key, cls=SettingOption, is_flag=True, default=None, help=field.description)
    suffix = f" Default: {field.default}." if isinstance(field.default, int | float | str | Path) else ""
    metavar = "COLUMN" if name in COLUMN_FLAGS else _format_metavar(field.annotation)
    is_multiple = Repeatable in field.metadata or tuple in {get_origin(kind) for kind in _list_types(field.annotation)}
    help_text = f"{field.description}{suffix}"
    return click.option(f"--{flag}", key, cls=SettingOption, metavar=metavar, multiple=is_multiple, help=help_text)


def _list_types(annotation: Any) -> list[Any]:
    """Return the union members of `annotation`, without their constraints."""
    if get_origin(annotation) is Annotated:
        return _list_types(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [member for option in get_args(annotation) for member in _list_types(option)]
    return [annotation]


def _format_metavar(annotation: Any) -> str:
    types = _list_types(annotation)
    choices = [choice for member in types if get_origin(member) is Literal for choice in get_args(member)]
    return "|".join(["NUMBER"] * (int in types or float in types) + choices) or ("PATH" if Path in types else "TEXT")


def collect_flag_values(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the `flags` that were given. Each value of a `Repeatable` one is an item, and other lists are joined."""
    repeatable = {field.alias or name for name, field in Settings.model_fields.items() if Repeatable in field.metadata}

    def combine_values(key: str, values: Sequence[str]) -> Sequence[str]:
        return values if key in repeatable else ",".join(values)

    return {
        key: combine_values(key, _drop_cleared(value)) if isinstance(value, tuple) else value
        for key, value in flags.items()
        if value not in (None, ())
    }
