"""Greek letters and symbols in names never break pdfLaTeX."""

import unicodedata

import pytest

from leastwise.report.exports.latex_text import escape_latex
from report.test_exports import compile_latex

# Greek, punctuation, scripts, currency, letterlike symbols, number forms, arrows, operators, shapes, and emoji
BLOCKS = ((0x370, 0x3FF), (0x2000, 0x20BF), (0x2100, 0x22FF), (0x25A0, 0x26FF), (0x1F600, 0x1F60F))


def test_every_greek_letter_and_symbol_compiles(tmp_path):
    characters = [chr(code) for first, last in BLOCKS for code in range(first, last + 1)]
    lines = [escape_latex(f"a{character}{character}") for character in characters]
    text = compile_latex("\n".join([escape_latex("√x ∞ s⁻¹ ι Ξ μΩ Τιμή"), *lines]).encode(), tmp_path)
    assert unicodedata.normalize("NFKC", "".join(text.split())).startswith(
        "√x∞s−1ιΞμ\N{GREEK CAPITAL LETTER OMEGA}Tιμη"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("−2", "$-$2"),
        ("R²", "R$^2$"),
        ("CO₂", "CO$_2$"),
        ("Δp", r"$\Delta$p"),
        ("价格，Цена", "价格，Цена"),
        ("ș€", "ș€"),
    ],
)
def test_escapes(text, expected):
    assert escape_latex(text) == expected
