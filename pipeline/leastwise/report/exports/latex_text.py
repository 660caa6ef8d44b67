"""Escapes text for LaTeX. Greek letters and symbols become mathematics, which pdfLaTeX can set without a package."""

import re
import string
import unicodedata
from html.entities import codepoint2name
from typing import Any

from leastwise.report.text import END_ISOLATE, ISOLATE, escape_unsafe_characters
from leastwise.report.typeface import format_code_point

ASCII_COMMANDS = {"~": "asciitilde", "^": "asciicircum", "`": "asciigrave"}
TEXT_COMMANDS = ASCII_COMMANDS | {"\\": "backslash", "<": "less", ">": "greater", "|": "bar"}
ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"\\text{command}{{}}" for mark, command in TEXT_COMMANDS.items()}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "\u00a0": "~", "\n": " ", ISOLATE: "", END_ISOLATE: ""}
    | dict.fromkeys("\u2009\u202f", "\\,")
)
OPERATOR_COMMANDS = {
    "×": "times", "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "≡": "equiv", "∼": "sim", "∝": "propto",
    "√": "surd", "∞": "infty", "∂": "partial", "∇": "nabla", "∑": "sum", "∏": "prod", "∫": "int", "∓": "mp",
    "∈": "in", "∩": "cap", "∪": "cup", "⋅": "cdot", "∗": "ast", "≪": "ll", "≫": "gg", "ℓ": "ell", "∆": "Delta",
    "→": "rightarrow", "←": "leftarrow", "↑": "uparrow", "↓": "downarrow", "↔": "leftrightarrow", "⇒": "Rightarrow",
}  # fmt: skip
GREEK_COMMANDS = {letter: codepoint2name[ord(letter)] for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"}
MATH_SYMBOLS = frozendict(
    {symbol: f"\\{name}" for symbol, name in (OPERATOR_COMMANDS | GREEK_COMMANDS | {"ς": "varsigma"}).items()}
    # TeX has no command for a Greek letter that looks like a Latin one.
    | {greek: f"\\mathrm{{{latin}}}" for greek, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)}
    | {"ο": "o", "−": "-", "′": "'", "⁄": "/", "∕": "/"}
)
# The characters into which others decompose, as ⁻ does into a minus sign and ℃ into °C.
MATH_PARTS = frozendict(
    {**MATH_SYMBOLS, "°": "{}^\\circ"}
    | {character: character for character in f"{string.digits}+=()"}
    | {letter: f"\\mathrm{{{letter}}}" for letter in string.ascii_letters}
)
SCRIPT_OPERATORS = frozendict({"<super>": "^", "<sub>": "_"})
MIN_GREEK_WORD_LENGTH = 3
# A Greek word, or any one character outside Latin-1 and its extension, or one of four symbols within them.
SPECIAL = re.compile(rf"(?P<word>[Ά-ώ]{{{MIN_GREEK_WORD_LENGTH},}})|[¹²³×]|[^\x00-\u017f]")
SYMBOL_BLOCKS = re.compile("[\u02b0-\u03ff\u1fbd-\u2bff\ufe0f]")  # from modifiers to Greek, and general symbols
PDFLATEX_CHARACTERS = frozenset("–—‘’“”…†‡•‰€™")  # It sets these itself.


def escape_latex(text: Any) -> str:
    """Return `text` escaped for LaTeX, with runs of hyphens split so that they do not become dashes."""
    composed = unicodedata.normalize("NFC", escape_unsafe_characters(str(text)))
    return SPECIAL.sub(_convert_special, re.sub("-(?=-)", "-{}", composed.translate(ESCAPES)))


def _convert_special(match: re.Match[str]) -> str:
    """Return the LaTeX of a match of `SPECIAL`. The letters and punctuation of other scripts are left to a font."""
    text = match[0]
    if match["word"]:
        return _select_by_engine(text, "".join(_to_math(letter) or format_code_point(letter) for letter in text))
    if text in PDFLATEX_CHARACTERS:
        return text
    if math := _to_math(text):
        return math
    is_symbol = unicodedata.category(text).startswith("S") or SYMBOL_BLOCKS.match(text)
    return _select_by_engine(text, format_code_point(text).translate(ESCAPES)) if is_symbol else text


def _to_math(character: str) -> str | None:
    """Return `character` in mathematics mode, by its Unicode decomposition if it has no command, or else None."""
    parts = unicodedata.normalize("NFKD", character).replace("\N{COMBINING ACUTE ACCENT}", "")
    commands = [MATH_SYMBOLS[character]] if character in MATH_SYMBOLS else [MATH_PARTS.get(part, "") for part in parts]
    operator = SCRIPT_OPERATORS.get(unicodedata.decomposition(character).partition(" ")[0], "")
    if not (commands and all(commands)) or (not operator and unicodedata.name(character).startswith("LATIN")):
        return None
    math = "".join(commands)
    return f"${operator}{{{math}}}$" if operator and math[1:] else f"${operator}{math}$"


def _select_by_engine(unicode_text: str, pdflatex_text: str) -> str:
    """Return LaTeX that sets `unicode_text` in XeLaTeX and LuaLaTeX, and `pdflatex_text` in pdfLaTeX."""
    return f"\\ifdefined\\Umathcode {unicode_text}\\else {pdflatex_text}\\fi{{}}"
