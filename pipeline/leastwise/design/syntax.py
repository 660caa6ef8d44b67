"""Translates formula syntax to Python syntax, with each column named by its index."""

import ast
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from leastwise.design.expressions import format_expression, parse_expression, rename_columns
from leastwise.errors import InputError
from leastwise.results.derived import Derived
from leastwise.results.reading import Column

MAX_CHARACTERS = 100_000
CONSTANTS = frozendict({"pi": math.pi, "np.pi": math.pi})
KEYWORDS = ("and", "or", "not", "in")
SYNONYMS = frozendict({"factor": "C", "as.factor": "C", "is.na": "missing", "pmin": "minimum", "pmax": "maximum"})
SYNONYMS |= {"^": "**", "%%": "%", "%/%": "//", "%in%": " in "}
SYNONYMS |= {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "!": " not "}  # lower precedence than ==
PARSE_ERRORS = (SyntaxError, RecursionError, MemoryError)

TOKEN = re.compile(
    r"""`(?P<ticked>[^`]*)`
      | Q\(\s*(?P<quoted>'[^']*'|"[^"]*")\s*\)
      | (?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|“[^”]*”|‘[^’]*’)
      | (?P<kept>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w)
          | [^\W\d][\w.]*+(?=\s*(?:\(|=(?!=))))
      | (?P<truth>\b(?:True|False|TRUE|FALSE)\b)
      | (?P<bare>\w[\w.]*)
      | (?P<dot>\.)
      | (?P<open>[(\[{]) | (?P<close>[)\]}])
      | (?P<line_break>[\r\n])
      | %(?:in|/)?% | &&? | \|\|? | !(?!=) | [~^]""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class ColumnNamespace:
    """The columns that an expression may refer to."""

    resolve_name: Callable[[str], str]  # the file's spelling of a column
    columns: Mapping[str, Column]
    bases: Mapping[str, str] = field(default_factory=dict)  # base levels from the settings


class Scope:
    """The columns that one formula or expression names. The first is _0, the second _1, and so on."""

    def __init__(self, vocabulary: ColumnNamespace) -> None:
        self.vocabulary = vocabulary
        self.names: list[str] = []
        self.derived: dict[str, Derived] = {}  # the columns that a formula adds
        self._indices: dict[str, int] = {}

    def get_column(self, node: ast.Name) -> Column:
        """Return the source or derived column that `node` names."""
        name = self.names[int(node.id[1:])]
        return self.derived[name].to_column(name) if name in self.derived else self.vocabulary.columns[name]

    def register_column(self, column: str) -> str:
        """Return the identifier of `column`, such as _0, and register it if it is new."""
        if column not in self._indices:
            self._indices[column] = len(self.names)
            self.names.append(column)
        return f"_{self._indices[column]}"

    def translate_text(self, text: str, get_dot_columns: Callable[[], Sequence[str]] | None = None) -> str:
        """Translate `text` to Python syntax. `get_dot_columns` returns the columns that a dot stands for."""
        vocabulary = self.vocabulary

        def translate_token(token: re.Match[str]) -> str:
            is_word = token[0] not in vocabulary.columns
            match token.lastgroup:
                case "bare" if is_word and token[0] in CONSTANTS:
                    return repr(CONSTANTS[token[0]])
                case "bare" | "kept" if is_word and token[0].lower() in KEYWORDS:
                    return token[0].lower()
                case "bare":
                    return self.register_column(vocabulary.resolve_name(token[0]))
                case "ticked" | "quoted" as group:
                    return self._translate_quoted(token[group] if group == "ticked" else token[group][1:-1])
                case "text":
                    return repr(re.sub(r"""\\(['"\\])""", r"\1", token[0][1:-1]))
                case "dot" if get_dot_columns:
                    return f"({' + '.join(map(self.register_column, get_dot_columns())) or 1})"
                case "truth":
                    return token[0].title()
                case "line_break":
                    return " "
            return SYNONYMS.get(token[0], token[0])

        return TOKEN.sub(translate_token, text)

    def _translate_quoted(self, name: str) -> str:
        """Translate a quoted `name`: a column, or the expression that names a derived column, such as `lag(x, 1)`."""
        try:
            return self.register_column(self.vocabulary.resolve_name(name))
        except InputError as error:
            try:
                node = None if "`" in name else parse_expression(self.translate_text(name))
                if node and not isinstance(node, ast.Name | ast.Constant) and self.format_node(node) == name:
                    return ast.unparse(node) if isinstance(node, ast.Call) else f"I({ast.unparse(node)})"
            except (InputError, *PARSE_ERRORS):
                pass
            raise error from None

    def format_node(self, node: ast.expr) -> str:
        """Format `node` in formula syntax, with the names of its columns."""
        return format_expression(ast.unparse(node), self.names, self.derived)

    def extract_expression(self, node: ast.expr) -> tuple[str, tuple[str, ...]]:
        """Return the expression of `node` with its columns renumbered from _0, and those columns."""
        indices: dict[str, int] = {}
        expression = rename_columns(ast.unparse(node), lambda i: f"_{indices.setdefault(self.names[i], len(indices))}")
        return expression, tuple(indices)


def check_length(text: str, description: str) -> None:
    """Raise `InputError`, citing `description`, if `text` is longer than `MAX_CHARACTERS`."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The {description} is longer than the limit of {MAX_CHARACTERS:,} characters.")
