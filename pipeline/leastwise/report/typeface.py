"""The font that figures and the PDF share, and how both show a character that no font has."""

import unicodedata
from collections.abc import Collection
from pathlib import Path

from font_source_sans_pro import font_directory

FAMILY = "Source Sans Pro"
REGULAR = Path(font_directory, "SourceSansPro-Regular.ttf")
BOLD = Path(font_directory, "SourceSansPro-Semibold.ttf")
ITALIC = Path(font_directory, "SourceSansPro-It.ttf")
INSTALL_FONTS = "On Debian or Ubuntu: sudo apt-get install fonts-noto-cjk fonts-noto-core"


def needs_glyph(character: str) -> bool:
    """Return whether `character` is drawn: it is neither a format control nor a variation selector."""
    return unicodedata.category(character) != "Cf" and not "\ufe00" <= character <= "\ufe0f"


def format_code_point(character: str) -> str:
    """Return the code point of `character`, as in [U+4E2D]."""
    return f"[U+{ord(character):04X}]"


def replace_with_code_points(text: str, characters: Collection[str]) -> str:
    """Return `text` with each of `characters` replaced by its code point."""
    table = {ord(character): format_code_point(character) for character in characters}
    return text.translate(table) if table else text
