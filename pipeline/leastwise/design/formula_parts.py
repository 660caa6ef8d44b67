"""Splits a formula into fixest's parts: ``response ~ exogenous | absorbed | endogenous ~ instruments``."""

import itertools
import re
import shlex
from typing import NamedTuple

from leastwise.design.syntax import TOKEN
from leastwise.errors import InputError

INSTRUMENT_SYNTAX = "For instruments, write 'y ~ x | d ~ z' or 'y ~ x | unit | d ~ z', where z instruments d."
# (1 | subject), as lme4 writes a random effect. A bracket after a name is a call, in which a bar is a logical or.
RANDOM_EFFECT = re.compile(r"(?:^|\+)\s*\((?P<slopes>[^()|<>=~]*)\|\|?(?P<groups>[^()|<>=~]+)\)\s*(?=$|[-+])")


class FormulaParts(NamedTuple):
    """The text of each part of a formula. A part after a bar is None where it is absent."""

    response: str
    exogenous: str
    absorbed: str | None = None
    endogenous: str | None = None
    instruments: str | None = None


def split_formula(text: str) -> FormulaParts:
    """Split `text` at its tildes and bars. A bar within brackets, or on the left, is a logical or."""
    tildes, bars, depth = list[int](), list[int](), 0
    for token in TOKEN.finditer(text):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if token[0] == "~" and tildes and (depth or tildes[1:] or not bars):
            raise InputError(f"Cannot read the second ~ of the formula {text[:200]!r}. {INSTRUMENT_SYNTAX}")
        if token[0] == "~":
            tildes, bars = [*tildes, token.start()], bars if tildes else []
        elif token[0] == "|" and not depth:
            bars.append(token.start())
    if bars[len(tildes[:2]) or 1 :] or (tildes[1:] and bars[-1] > tildes[1]):
        raise InputError(
            f"The formula {text[:200]!r} has a bar too many. Join absorbed factors by +, as in 'y ~ x | a + b'. "
            + INSTRUMENT_SYNTAX
        )
    bounds = [-1, *sorted([*tildes, *bars]), len(text)]
    parts = [""] * (not tildes) + [text[start + 1 : end].strip() for start, end in itertools.pairwise(bounds)]
    response, exogenous, *others = parts
    _reject_random_effects(response, exogenous)
    if not tildes[1:]:
        return FormulaParts(response, exogenous, *others)
    *absorbed, endogenous, instruments = others
    return FormulaParts(
        response, exogenous, next((part for part in absorbed if part != "0"), None), endogenous, instruments
    )


def _reject_random_effects(response: str, right: str) -> None:
    """Raise `InputError` if `right` has a random effect, and give the two commands that answer the same question."""
    if not (groups := list(dict.fromkeys(match["groups"].strip() for match in RANDOM_EFFECT.finditer(right)))):
        return
    fixed = f"{response} ~ {RANDOM_EFFECT.sub('', right).strip(' +') or 1}".strip()
    absorbed = " + ".join(re.sub(r"\s*[/:]\s*", "^", group) for group in groups)
    columns = list(dict.fromkeys(re.split(r"[/:]", group)[0].strip(" `") for group in groups))
    clusters = " ".join(f"--cluster {shlex.quote(column)}" for column in columns[:2])
    raise InputError(
        f"Random effects, as of {groups[0]!r}, are not fitted. For predictors that vary within it, absorb it as fixed "
        f"effects: --formula {shlex.quote(f'{fixed} | {absorbed}')}. For predictors that do not, allow for its "
        f"dependent rows: --formula {shlex.quote(fixed)} {clusters}"
    )
