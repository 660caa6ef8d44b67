import pytest

from leastwise import InputError
from leastwise.design.combinations import parse_combination

NAMES = ["Intercept", "a", "b", "lag(pe, 1)", "g[T.b]", "g[T.c d]", "a:g[T.b]", "log(`net pay`)", "2020"]


@pytest.mark.parametrize(
    ("text", "weights", "constant"),
    [
        ("a + `lag(pe, 1)` - 2*b", {"a": 1, "lag(pe, 1)": 1, "b": -2}, 0),
        ("(a + b)/2", {"a": 0.5, "b": 0.5}, 0),
        ("`g[T.b]` - `g[T.c d]`", {"g[T.b]": 1, "g[T.c d]": -1}, 0),
        ("g[b]:A + lag(pe,1) * 1e1", {"a:g[T.b]": 1, "lag(pe, 1)": 10}, 0),
        ("-(a - 3) * 2 + b - b", {"a": -2}, 6),
        ("a + b = 1", {"a": 1, "b": 1}, -1),
        ("log(`net pay`) + `2020` + 2020", {"log(`net pay`)": 1, "2020": 1}, 2020),
    ],
)
def test_combination_weights_and_constant(text, weights, constant):
    combination = parse_combination(text, NAMES)
    assert (combination.weights, combination.constant) == (weights, constant)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + `lag(pe, 2)`", r"not a term.*'lag\(pe, 1\)'"),
        ("open('made', 'w')", "not a term"),
        ("a * b", "Cannot read"),
        ("1 / a", "Cannot read"),
        ("a / 0", "Cannot read"),
        ("a ** 2", "Cannot read"),
        ("a +", "Cannot read"),
        ("", "Cannot read"),
        ("a - a + 1", "depends on no term"),
    ],
)
def test_invalid_combination_error_messages(text, message):
    with pytest.raises(InputError, match=message):
        parse_combination(text, NAMES)
