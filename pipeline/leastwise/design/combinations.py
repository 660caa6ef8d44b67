"""Parses a linear combination of model terms, such as ``(a + b) / 2 - `g[T.c]```. The text is never executed."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import InputError, suggest_name

BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)|\[[^\]]*+\]"
TOKEN = re.compile(
    rf"""`(?P<ticked>[^`]*)`
      | Q\(\s*(?P<quoted>'[^']*'|"[^"]*")\s*\)
      | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?
      | (?P<bare>[^\W\d](?:[\w.:]|{BRACKETS})*+)
      | (?P<equals>==?)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Combination:
    """Σ weights[term] × coefficient[term] + constant."""

    weights: dict[str, float]  # none is zero
    constant: float


def parse_combination(text: str, names: Sequence[str]) -> Combination:
    """Read `text` as a combination of the coefficients called `names`. ``a = b`` is ``a - b``."""
    term_indices: dict[str, int] = {}

    def translate_token(token: re.Match[str]) -> str:
        match token.lastgroup:
            case None:
                return token[0]
            case "equals":
                return "=="
            case group:
                name = _find_term(token[group][1:-1] if group == "quoted" else token[group], names)
                return f" _{term_indices.setdefault(name, len(term_indices))} "

    try:
        match ast.parse(" ".join(TOKEN.sub(translate_token, text).split()), mode="eval").body:
            case ast.Compare(left, [ast.Eq()], [right]):
                tree: ast.expr = ast.BinOp(left, ast.Sub(), right)
            case tree:
                pass
        with np.errstate(all="ignore"):
            *weights, constant = np.asarray_chkfinite(_compute_weights(tree, len(term_indices))).tolist()
    except InputError:
        raise
    except SyntaxError, ValueError, OverflowError, RecursionError, MemoryError:
        raise InputError(
            f"Cannot read the contrast {text[:200]!r}. Add and subtract terms, and multiply or divide them by "
            "numbers, as in '(a + b) / 2 - c'. Put `backticks` around names that hold spaces or symbols."
        ) from None
    if not any(weights):
        raise InputError(f"The contrast {text[:200]!r} depends on no term. Name one, such as {names[-1]!r}.")
    return Combination({name: weight for name, weight in zip(term_indices, weights, strict=True) if weight}, constant)


def _compute_weights(node: ast.expr, term_count: int) -> Floats:
    """Return the weights of the `term_count` terms in `node`, followed by the constant."""
    match node:
        case ast.Name(name):
            return np.eye(1, term_count + 1, int(name[1:])).ravel()
        case ast.Constant(int() | float() as value):
            return np.append(np.zeros(term_count), float(value))
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return _compute_weights(operand, term_count) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, operator, right):
            a, b = _compute_weights(left, term_count), _compute_weights(right, term_count)
            match operator, bool(a[:-1].any()), bool(b[:-1].any()):
                case ast.Add(), _, _:
                    return a + b
                case ast.Sub(), _, _:
                    return a - b
                case ast.Mult(), False, _:
                    return b * float(a[-1])
                case ast.Mult(), _, False:
                    return a * float(b[-1])
                case ast.Div(), _, False:
                    return a / float(b[-1])
    raise ValueError("not linear")


def _find_term(name: str, names: Sequence[str]) -> str:
    """Return `name`, or the only one of `names` that differs just in case, spaces, quotes or the order of factors."""
    if name in names:
        return name
    matches = [known for known in names if _normalize_name(known) == _normalize_name(name)]
    if len(matches) != 1:
        raise InputError(f"The contrast names {name!r}, which is not a term of the model. {suggest_name(name, names)}")
    return matches[0]


def _normalize_name(name: str) -> list[str]:
    return sorted(re.sub(r"""[\s`'"]|(?<=\[)T\.""", "", name).casefold().split(":"))
