"""Detects the encoding of a text file."""

import codecs
import re
from contextlib import suppress

lazy import chardet

from leastwise.errors import InputError

MIN_CONFIDENCE = 0.02  # chardet scores a few labels at 0.02 to 0.4. docs/sources.md has the measurements.
CONTEXT_WORD_COUNT = 8  # Leading words that chardet gets even if they are ASCII. More would outweigh the others.
BYTE_ORDER_MARKS = (  # UTF-32 precedes UTF-16, whose little-endian BOM is a prefix of its own.
    ("utf-8", (codecs.BOM_UTF8,)),
    ("utf-32", (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)),
    ("utf-16", (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)),
)


def get_codec_name(encoding: str) -> str:
    """Return Python's canonical name for the text codec `encoding`, or raise InputError if there is none."""
    try:
        b"a".decode(encoding, "ignore")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16, cp1252 or gb18030.") from None
    return codecs.lookup(encoding).name


def detect_encoding(name: str, data: bytes) -> str | None:
    """Return the codec of `data`, a part of the file `name`, or None if it is ASCII.

    A BOM or valid UTF-8 decides. Otherwise chardet does, from the distinct words, if it reaches MIN_CONFIDENCE.
    """
    if data.isascii() and b"\0" not in data[:200].rstrip(b"\0"):
        return None
    for encoding, bom in BYTE_ORDER_MARKS:
        if data.startswith(bom):
            return encoding
    if data.count(0, 0, 200) <= 8:  # The many NULs of UTF-16 would pass as valid UTF-8.
        with suppress(UnicodeDecodeError):
            codecs.getincrementaldecoder("utf-8")().decode(data)  # `data` may end inside a character.
            return "utf-8"
        words = dict.fromkeys(re.findall(rb"[^\0\s!-?]+", data))  # Digits and repeats would lower the confidence.
        data = b"".join(word + b" " for i, word in enumerate(words) if i < CONTEXT_WORD_COUNT or not word.isascii())
    era = chardet.EncodingEra.MODERN_WEB
    result = chardet.detect(data, encoding_era=era, prefer_superset=True, compat_names=False, no_match_encoding=None)
    if result["confidence"] < MIN_CONFIDENCE:
        raise InputError(
            f"{name} is not UTF-8, and has too little text to show its encoding. Export it again as UTF-8, or name it "
            "with --encoding: cp1252 (Western), cp1250 (Central European), cp1254 (Turkish), cp1251 (Cyrillic), "
            "gb18030 (Chinese), cp932 (Japanese), cp949 (Korean), …"
        )
    if result["encoding"] is None:
        raise make_binary_error(name)
    return result["encoding"]


def make_binary_error(name: str) -> InputError:
    """Return the error for the file `name`, whose content is binary and in no known format."""
    return InputError(f"{name} is a binary file of an unknown kind, not a table. Export it as CSV, Excel or Parquet.")


def format_decode_error(encoding: str | None) -> str:
    """Return the end of an error message about bytes that are invalid in `encoding`."""
    return f"is not valid {encoding} text. Name its encoding with --encoding, or export it again as UTF-8."
