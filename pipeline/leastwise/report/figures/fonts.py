"""Font selection for figure text: the bundled font first, then system fonts for the remaining characters."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.font_manager import FontEntry, FontPath, FontProperties

from leastwise.report.typeface import FAMILY, REGULAR, needs_glyph, replace_with_code_points

PREFERRED_FAMILIES = ("DejaVu Sans", "Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei")


def select_font(text: str, size: float) -> tuple[str, FontProperties, frozenset[str]]:
    """Return `text` with [U+XXXX] codes for characters that no font has, its font at `size`, and those characters."""
    families = {character: find_font_family(character) for character in text if needs_glyph(character)}
    missing = frozenset(character for character, family in families.items() if family is None)
    fallbacks = sorted({family for family in families.values() if family and family != FAMILY})
    return replace_with_code_points(text, missing), _get_properties(tuple(fallbacks), size), missing


@cache
def find_font_family(character: str) -> str | None:
    """Return the name of a font family that has a glyph for `character`, or None."""
    if ord(character) in _read_code_points(str(REGULAR), 0):
        return FAMILY
    fonts = (font for font in _iter_system_fonts() if ord(character) in _read_code_points(font.fname, font.index))
    return next((font.name for font in fonts), None)


@cache
def _get_properties(fallbacks: tuple[str, ...], size: float) -> FontProperties:
    if not fallbacks:
        return FontProperties(fname=REGULAR, size=size)
    _register_bundled_font()
    return FontProperties(family=[FAMILY, *fallbacks], size=size)


@cache
def _read_code_points(file: str, index: int) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(FontPath(file, index)).get_charmap())
    except OSError, RuntimeError:  # removed since matplotlib listed it
        return frozenset()


def _iter_system_fonts() -> Iterator[FontEntry]:
    yield from _list_regular_fonts()
    _register_new_fonts()
    yield from _list_regular_fonts()


def _list_regular_fonts() -> list[FontEntry]:
    """Return the regular system fonts by preference, except Last Resort, which draws a box for every character."""
    fonts = [font for font in font_manager.fontManager.ttflist if font.style == "normal" and font.weight == 400]
    fonts.sort(key=lambda font: (font.name not in PREFERRED_FAMILIES, "Sans" not in font.name, font.name, font.fname))
    return [font for font in fonts if "Last Resort" not in font.name]


@cache
def _register_bundled_font() -> None:
    font_manager.fontManager.addfont(REGULAR)


@cache
def _register_new_fonts() -> None:
    """Add the fonts installed since matplotlib cached its list, which it never refreshes."""
    registered = {font.fname for font in font_manager.fontManager.ttflist}
    for file in sorted(set(font_manager.findSystemFonts()) - registered):
        with suppress(OSError, RuntimeError, NotImplementedError):
            font_manager.fontManager.addfont(file)
