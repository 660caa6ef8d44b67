"""The Jinja environment that every page shares."""

import gettext
import io
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import ClassVar

import jinja2
lazy from babel.messages import mofile, pofile

from leastwise.errors import InputError
from leastwise.report import images, numbers, tables, text
from leastwise.report.figures.style import BLUE
from leastwise.report.message import load_selectors, render_columns, render_message
from leastwise.report.paths import TEMPLATES
from leastwise.version import __version__

LANGUAGE_TAGS = frozendict(en="en", zh="zh-Hans")


def create_environment(lang: str = "en", templates: Path | None = None) -> jinja2.Environment:
    """Return an environment for `lang`. Files in `templates` override the built-in ones, kept as ``leastwise/NAME``."""
    if templates and not templates.is_dir():
        raise InputError(f"The template directory {str(templates)!r} does not exist.")
    builtin = jinja2.FileSystemLoader(TEMPLATES)
    overrides = [jinja2.FileSystemLoader(templates)] if templates else []
    env = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*overrides, builtin, jinja2.PrefixLoader({"leastwise": builtin})]),
        autoescape=jinja2.select_autoescape(disabled_extensions=["txt", "tex"], default=True),
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.i18n"],
        finalize=text.escape_unsafe_characters,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_create_bytecode_cache(),
    )
    env.policies["ext.i18n.trimmed"] = True
    env.install_gettext_translations(load_translations(lang), newstyle=True)  # type: ignore[attr-defined]
    env.filters.update(number=numbers.format_number, compact=numbers.format_compact, fixed=numbers.format_fixed)
    env.filters.update(to_precision=numbers.format_to_precision, cell_value=numbers.format_cell_value)
    env.filters.update(count=numbers.format_count, date=numbers.format_date, milliseconds=numbers.format_milliseconds)
    env.filters.update(percent=numbers.format_percent, proportion=numbers.format_proportion)
    env.filters.update(p_value=numbers.format_p_value, each=tables.format_rows, look_up=tables.look_up_keys)
    env.filters.update(arrange=tables.arrange_columns, listing=tables.format_listing, table_rows=tables.iter_rows)
    env.filters.update(inline=text.format_inline, markdown=text.render_markdown, render=render_message)
    env.filters.update(
        bar_path=images.build_bar_path, plain_table=tables.format_plain_table, table_columns=render_columns
    )
    env.tests["finite"] = numbers.is_finite
    env.globals.update(language_tag=LANGUAGE_TAGS[lang], accent=BLUE, medium="screen", version=__version__)
    env.globals.update(text_column=tables.create_text_column, numeric_column=tables.create_numeric_column)
    env.globals.update(selectors=load_selectors())
    return env


@cache
def load_translations(lang: str) -> gettext.NullTranslations:
    """Return the translations for `lang`, compiled in memory from its .po file."""
    if lang == "en":
        return gettext.NullTranslations()
    compiled = io.BytesIO()
    with (TEMPLATES / "locale" / f"{lang}.po").open("rb") as file:
        mofile.write_mo(compiled, pofile.read_po(file))
    return gettext.GNUTranslations(io.BytesIO(compiled.getvalue()))


class _OptionalCache(jinja2.FileSystemBytecodeCache):
    """Keeps compiled templates on disk if it can, and in memory for the other environments of this process."""

    _loaded: ClassVar[dict[str, tuple[str, CodeType | None]]] = {}  # the source's checksum and its code, by bucket key

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        checksum, code = self._loaded.get(bucket.key, ("", None))
        if code and checksum == bucket.checksum:
            bucket.code = code
        else:
            super().load_bytecode(bucket)
            self._loaded[bucket.key] = bucket.checksum, bucket.code

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        self._loaded[bucket.key] = bucket.checksum, bucket.code
        with suppress(OSError):  # a full disk only costs time
            super().dump_bytecode(bucket)


def _create_bytecode_cache() -> jinja2.BytecodeCache | None:
    """Return a cache in Jinja's private temporary directory, or None. Compiling costs ten times more than rendering."""
    try:
        return _OptionalCache(pattern=f"leastwise-{__version__}-%s.cache")
    except OSError, RuntimeError:
        return None
