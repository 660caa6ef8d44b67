"""Evaluates a validated expression on rows.

A condition is 1, 0 or NaN, and follows three-valued logic: false & NaN is false, and true | NaN is true.
"""

import ast
import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.cells.labels import format_date_labels, format_number_labels
from leastwise.data.cells.periods import compute_epoch_days
from leastwise.data.rows import LabelColumn, Rows
from leastwise.data.table import LOCAL
from leastwise.design import expressions
from leastwise.design.expressions import ARITHMETIC, COMPARISONS, SEASONS, get_function_name, parse_expression
from leastwise.errors import InputError
from leastwise.results.derived import Derived
from leastwise.results.model import Variable

PERIOD = "\0period"  # of rows in time order: it grows by 1 a period, and by more than any lag between units
MS_PER_DAY = 86_400_000  # in a day
LOCAL_CALL = "local"  # In a normal form, it wraps an expression whose times are read as written.


@dataclass(frozen=True)
class Evaluator:
    """Evaluates expressions on `rows`, where the name _i refers to `columns[i]`."""

    columns: Sequence[str]
    rows: Rows
    centering: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # the mean and SD, by call
    is_local: bool = False  # whether times with a zone are read as written, and not in UTC

    def evaluate_numbers(self, node: ast.expr) -> Floats:
        """Evaluate `node` as numbers, with NaN for missing."""
        match node:
            case ast.Name(name):
                return self.rows.numbers[LOCAL * self.is_local + self.columns[int(name[1:])]]
            case ast.Constant(value):
                return np.full(len(self.rows), value, dtype=float)
            case ast.BinOp(left, operator, right):
                return np.asarray(ARITHMETIC[type(operator)](self.evaluate_numbers(left), self.evaluate_numbers(right)))
            case ast.UnaryOp(ast.Not(), operand):
                return 1 - self._evaluate_truth(operand)
            case ast.UnaryOp(sign, operand):
                return np.asarray(ARITHMETIC[type(sign)](self.evaluate_numbers(operand)))
            case ast.BoolOp(operator, operands):
                # With unknown as 0.5, between false and true, & is the minimum and | is the maximum.
                join = np.minimum if isinstance(operator, ast.And) else np.maximum
                truths = (np.nan_to_num(self._evaluate_truth(operand), nan=0.5) for operand in operands)
                joined = functools.reduce(join, truths)
                return np.where(joined == 0.5, np.nan, joined)
            case ast.Compare(left, [comparison], [right]):
                holds, unknown = self._compare(left, comparison, right)
                return np.where(unknown, np.nan, holds)
        assert isinstance(node, ast.Call), "expressions are checked before they are evaluated"
        return self._evaluate_call(node)

    def evaluate_labels(self, node: ast.expr) -> LabelColumn:
        """Evaluate `node` as labels."""
        match get_function_name(node), node:
            case _, ast.Name(name):
                return self.rows.labels[self.columns[int(name[1:])]]
            case _, ast.Constant(str(label)):
                return LabelColumn(np.zeros(len(self.rows), np.int32), pa.array([label]))
            case "C" | "I", ast.Call(args=[inner]):
                return self.evaluate_labels(inner)
            case "lag", ast.Call(args=[inner, periods]):
                labels = self.evaluate_labels(inner)
                return LabelColumn(np.concatenate([labels.codes, [-1]])[self._find_lagged_rows(periods)], labels.levels)
            case "interaction", ast.Call(args=factors):
                return functools.reduce(_cross_labels, map(self.evaluate_labels, factors))
            case str(name), _ if name in SEASONS:
                codes = np.nan_to_num(self.evaluate_numbers(node)).astype(np.int32) - 1
                return LabelColumn(codes, pa.array(SEASONS[name]))
        values = _mask_infinite(self.evaluate_numbers(node))
        if expressions.is_condition(node):
            return LabelColumn(np.nan_to_num(values, nan=-1).astype(np.int32), pa.array(["false", "true"]))
        return format_number_labels(values)

    def _evaluate_local(self, node: ast.expr) -> Floats:
        return replace(self, is_local=True).evaluate_numbers(node)

    def _evaluate_truth(self, node: ast.expr) -> Floats:
        return np.abs(np.sign(self.evaluate_numbers(node)))

    def _compare(self, left: ast.expr, comparison: ast.cmpop, right: ast.expr) -> tuple[Mask, Mask]:
        """Return masks of where the comparison holds and where it is unknown. Text outside C() is a date."""
        is_negated = isinstance(comparison, ast.NotIn | ast.NotEq)
        if get_function_name(left) == "C":
            labels = self.evaluate_labels(left)
            if isinstance(right, ast.List):
                return (labels.get_level_indices(tuple(ast.literal_eval(right))) >= 0) != is_negated, labels.codes < 0
            left_codes, right_codes = np.split(LabelColumn.concatenate([labels, self.evaluate_labels(right)]).codes, 2)
            return (left_codes == right_codes) != is_negated, (left_codes < 0) | (right_codes < 0)
        compare = COMPARISONS.get(type(comparison), np.equal)
        match right:
            case ast.List():
                values = self.evaluate_numbers(left)
                return np.isin(values, ast.literal_eval(right)) != is_negated, np.isnan(values)
            case ast.Constant(str(date)):
                values = self._evaluate_local(left)
                (start, end), timestamps = parse_date_span(date), np.rint(values * MS_PER_DAY)
                return compare(1 * (timestamps >= end) - (timestamps < start), 0), np.isnan(values)
        values, others = self.evaluate_numbers(left), self.evaluate_numbers(right)
        return compare(values, others), np.isnan(values) | np.isnan(others)

    def _evaluate_call(self, node: ast.Call) -> Floats:
        name, first = str(get_function_name(node)), node.args[0]
        if name == "interaction":
            raise InputError("interaction() gives labels, not numbers. Use it as a category, a cluster or a unit.")
        if name == "missing" and get_function_name(first) == "C":
            return 1.0 * (self.evaluate_labels(first).codes < 0)
        if name in expressions.DATE_PARTS:
            return extract_date_part(name, self._evaluate_local(first))
        if name == LOCAL_CALL:
            return self._evaluate_local(first)
        values = self.evaluate_numbers(first)
        match name, node.args[1:]:
            case "missing", []:
                return 1.0 * np.isnan(values)
            case "lag" | "diff", [periods]:
                lagged = np.append(values, np.nan)[self._find_lagged_rows(periods)]
                return np.asarray(lagged if name == "lag" else values - lagged)
            case "log", [ast.Constant(int() | float() as base)]:
                return np.log10(values) if base == 10 else np.log2(values) / math.log2(base)
            case "ifelse", [yes, no]:
                if_true, if_false = self.evaluate_numbers(yes), self.evaluate_numbers(no)
                return np.select([np.isnan(values), values != 0], [np.nan, if_true], if_false)
            case _, [second]:
                return np.asarray(expressions.BINARY[name](values, self.evaluate_numbers(second)))
        if name in expressions.CENTERING:
            mean, sd = self.centering.get(ast.unparse(node), (0.0, 1.0))
            return (values - mean) / sd
        return np.asarray(expressions.UNARY[name](values))

    def _find_lagged_rows(self, periods: ast.expr) -> Ints:
        """Return the index of the row `periods` periods before each row, or -1."""
        period = self.rows.numbers[PERIOD]
        target = period - ast.literal_eval(periods)
        indices = np.searchsorted(period, target)
        return np.asarray(np.where(period[indices] == target, indices, -1))


def evaluate_expression(node: ast.expr, variable: Variable, rows: Rows) -> Floats:
    """Evaluate `node` on `rows`, with the columns and the centering state of `variable`."""
    return Evaluator(variable.columns, rows, variable.state).evaluate_numbers(node)


def compute_derived(column: Derived, rows: Rows, *, as_labels: bool, is_local: bool = False) -> Floats | LabelColumn:
    """Compute `column` on `rows`, as labels if `as_labels`, and from local times if `is_local`.

    Infinite values, as from division by zero, are missing.
    """
    evaluator, node = Evaluator(column.columns, rows, is_local=is_local), parse_expression(column.expression)
    if as_labels and column.kind != "date":
        return evaluator.evaluate_labels(node)
    values = _mask_infinite(evaluator.evaluate_numbers(node))
    return format_date_labels(values) if as_labels else values


def list_inputs(column: Derived, *, as_labels: bool, is_local: bool) -> list[tuple[str, bool]]:
    """Return the key in `Rows` of each input that `compute_derived` reads, and whether it is read as labels."""
    numbers: dict[str, Floats] = defaultdict(lambda: np.empty(0))
    labels: dict[str, LabelColumn] = defaultdict(lambda: LabelColumn(np.empty(0, int), pa.array([], pa.string())))
    compute_derived(column, Rows(np.empty(0, int), numbers, labels), as_labels=as_labels, is_local=is_local)
    return [*((name, False) for name in numbers if name != PERIOD), *((name, True) for name in labels)]


def parse_date_span(text: str) -> tuple[int, int]:
    """Return the start and end, in milliseconds, of the year, month, day or minute in the ISO date `text`."""
    date = np.datetime64(text)
    offsets = np.arange(2).astype(f"m8[{np.datetime_data(date.dtype)[0]}]")
    start, end = (date + offsets).astype("M8[ms]").astype(np.int64)
    return int(start), int(end)


def floor_days(days: Floats) -> Floats:
    """Round `days` down to integers, with a tolerance of half a millisecond."""
    return np.asarray(np.floor(days + 0.5 / MS_PER_DAY))


def floor_months(days: Floats) -> Floats:
    """Convert `days` since 1970-01-01 to whole months since January 1970."""
    is_valid = np.abs(days) < 1e9
    dates = np.where(is_valid, floor_days(days), 0).astype(np.int64).astype("M8[D]")
    return np.where(is_valid, dates.astype("M8[M]").astype(np.int64), np.nan)


def extract_date_part(part: str, days: Floats) -> Floats:
    """Return `part` of `days`: the year, or the quarter, month, ISO week or weekday from 1. Monday is 1."""
    if part == "week":  # An ISO week belongs to the year of its Thursday.
        thursday = floor_days(days) + 4 - extract_date_part("weekday", days)
        year = np.nan_to_num(extract_date_part("year", thursday)).astype(np.int64)
        return np.asarray((thursday - compute_epoch_days(year, np.ones_like(year), np.ones_like(year))) // 7 + 1)
    if part == "weekday":
        return (floor_days(days) + 3) % 7 + 1
    years, months = np.divmod(floor_months(days), 12)
    return years + 1970 if part == "year" else months // (3 if part == "quarter" else 1) + 1


def _mask_infinite(values: Floats) -> Floats:
    return np.where(np.isinf(values), np.nan, values)


def _cross_labels(first: LabelColumn, second: LabelColumn) -> LabelColumn:
    """Return a label for each pair of `first` and `second`, joined by a tab, which no label contains."""
    width, is_missing = max(1, len(second.levels)), (first.codes < 0) | (second.codes < 0)
    pairs = pa.array(first.codes.astype(np.int64) * width + second.codes, mask=is_missing).dictionary_encode()
    left, right = np.divmod(pairs.dictionary.to_numpy(), width)
    levels = pc.binary_join_element_wise(first.levels.take(left), second.levels.take(right), "\t")
    return LabelColumn(pairs.indices.fill_null(-1).to_numpy(), levels)
