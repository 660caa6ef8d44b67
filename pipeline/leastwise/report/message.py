"""Python selects a `Message(key, parameters)`, and a template translates and formats it.

A selector in `report/sentences/TOPIC.py` holds the thresholds and conditions, and returns or yields messages::

    def select_headline(results: Results) -> Iterator[Message]:
        yield Message("models.compared", rival_count=len(results.models))

The key ``models.compared`` names the macro `compared` in `templates/sentences/models.html`, which has no logic::

    {% macro compared(rival_count) %}{{ _("… %(n)s others.", n=rival_count|count) }}{% endmacro %}

Any template can call a selector through the global `selectors`, and pass the result to the filter `render`::

    {{ selectors.models.select_headline(results)|render }}

`select_first` and `select_all` build messages from a table of conditions.
"""

import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from jinja2 import Environment, pass_environment
from markupsafe import Markup

from leastwise.report import sentences
from leastwise.report.tables import TableColumn, create_numeric_column, create_text_column


class Message:
    """A sentence or phrase: the macro named by `key` (``TEMPLATE.MACRO``), and `parameters` for its arguments."""

    def __init__(self, key: str, /, **parameters: Any) -> None:
        self.key, self.parameters = key, parameters

    def __repr__(self) -> str:
        return f"Message({self.key!r}, **{self.parameters!r})"


class MessageColumn(NamedTuple):
    """A column of a table: `numbers` that are already formatted, or else `texts` to render."""

    heading: Message
    texts: Sequence[Message | None] = ()
    numbers: Sequence[str] = ()


def select_all(topic: str, conditions: Mapping[str, object], /, **parameters: Any) -> list[Message]:
    """Return a message for each macro of the template `topic` whose entry in `conditions` is true, in order."""
    return [Message(f"{topic}.{name}", **parameters) for name, condition in conditions.items() if condition]


def select_first(topic: str, conditions: Mapping[str, object], /, **parameters: Any) -> Message | None:
    """Return the first message of `select_all`, or None if no condition is true."""
    return next(iter(select_all(topic, conditions, **parameters)), None)


@pass_environment
def render_message(env: Environment, message: Message | Iterable[Any] | None, /, **defaults: Any) -> Markup:
    """Return the trimmed text of `message`. Nested iterables of messages are joined by spaces, and None is empty.

    A parameter that is a `Message` is rendered first, and `defaults` adds parameters from the calling template.
    The macro receives only those that it declares (all, if it uses ``kwargs``), so several keys can share them.
    """
    if not isinstance(message, Message):
        return Markup(" ").join(filter(None, (render_message(env, part, **defaults) for part in message or ())))
    template_name, macro_name = message.key.split(".")
    macro = getattr(env.get_template(f"sentences/{template_name}.html").module, macro_name)
    parameters = (defaults | message.parameters).items()
    accepted = ((name, value) for name, value in parameters if name in macro.arguments or macro.catch_kwargs)
    arguments = {name: render_message(env, value) if isinstance(value, Message) else value for name, value in accepted}
    return Markup(macro(**arguments)).strip()


@pass_environment
def render_columns(env: Environment, columns: Sequence[MessageColumn]) -> list[TableColumn]:
    """Return `columns` as those of a table. Text in the last one takes only the width that it needs."""
    return [
        create_numeric_column(render_message(env, column.heading), column.numbers)
        if column.numbers
        else create_text_column(
            render_message(env, column.heading),
            (render_message(env, text) for text in column.texts),
            weight=column is not columns[-1],
        )
        for column in columns
    ]


@cache
def load_selectors() -> dict[str, ModuleType]:
    """Import every module of `report.sentences`, and return them by name."""
    names = (module.name for module in pkgutil.iter_modules(sentences.__path__))
    return {name: import_module(f"{sentences.__name__}.{name}") for name in names}
