"""Recognizes database URLs, well formed or not, so that no password in one is ever shown or stored."""

import os
import re

KEYED_PASSWORD = r"(?i:(?:passw(?:or)?d|pwd|secret|token)\s*=\s*)"
ADDRESS = re.compile(rf"://|^\W*(?i:jdbc|odbc):|\w\w:.*@|\w:[^\\/].*@|\w\w/[^/]*@[^/]*:\d|{KEYED_PASSWORD}", re.DOTALL)
INVALID_URL = (
    "The database URL is not valid. Write it as postgresql://user:password@host/database or sqlite:///file.db, "
    "as the only source, with no jdbc: before it, and with %40 for any @ in the password."
)


def is_database_url(source: str) -> bool:
    """Return whether `source` looks like a URL or a connection string, and is not an existing path."""
    return ADDRESS.search(source) is not None and not os.path.lexists(source)


def redact_passwords(text: str) -> str:
    """Replace the passwords in `text`, as in `user:password@host` and `password=...`, with ***."""
    before_password = r"(://[^\s:/@]*:|\b\w\w+:(?![/\s])|\b\w:(?![/\\\s]))"
    text = re.sub(before_password + r"\S*(?: \S*?)??@(?=[^\s@]*(?:\s|$))", r"\1***@", text)
    return re.sub(rf"""({KEYED_PASSWORD})('[^']*'|"[^"]*"|\{{[^}}]*\}}|[^\s;&]+)""", r"\1***", text)
