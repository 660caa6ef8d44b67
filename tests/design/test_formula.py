import numpy as np
import pytest

from leastwise import InputError, analyze
from leastwise.design.formula import format_formula, parse_formula
from leastwise.design.syntax import ColumnNamespace
from leastwise.results.reading import Column
from tables import get_coefficient_field, make_random_table

TABLE = make_random_table(0, 90, level_count=3)


def fit_term_names(formula, table=TABLE, **settings):
    return list(analyze(table, formula=formula, **settings).results.ols.coefficients)


@pytest.mark.parametrize(
    "term",
    [
        "open('{path}', 'w')",
        "I(open('{path}', 'w'))",
        "{{__import__('pathlib').Path('{path}').touch()}}",
        "np.save('{path}', x0)",
        "I(x0.tofile('{path}'))",
        "I((lambda: x0)())",
        "I([x0 for x0 in x1])",
        "I(x0[0])",
        "poly(x0, open('{path}', 'w'))",
        "C(g, open('{path}', 'w'))",
        "log(x0, out=x1)",
    ],
)
def test_formula_rejects_arbitrary_code(tmp_path, term):
    with pytest.raises(InputError):
        fit_term_names("y ~ " + term.format(path=tmp_path / "made"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x0^2", r"I\(x0\*\*2\)"),
        ("y ~ lg(x0)", "Did you mean 'log'"),
        ("y ~ x00", "Did you mean 'x0'"),
        ("y ~ x0 +* (", "Cannot read the formula"),
        ("y ~ x0 + 1/x1", r"I\(1 / x\)"),
        ("y ~ poly(x0, x1, degree=2)", "takes one column"),
        ("I(y - y) ~ x0", "is constant"),
        ("y ~ x0 | g | x1", "a bar too many"),
        ("x0 + x1", "Cannot read the formula"),
        ("y ~ x0 + log(y)", "cannot also be a predictor"),
        ("y ~ log(g)", "'g'"),
        ("y ~ C(g, base='level 9')", "base level"),
        ("y ~ poly(x0, 500)", "degree from 1"),
        ("y ~ bs(x0, knots=[1000])", "inside the data's range"),
        ("y ~ I(9**9**9**9 * x0)", "usable rows"),
        ("y ~ " + "*".join(f"I(x0 + {i})" for i in range(40)), "limit of 10,000 terms"),
        ("y ~ (x0 + x1 + x2 + g)^999999", "limit of 10,000 terms"),
        ("y ~ " + "(" * 5000 + "x0" + ")" * 4999, "Cannot read the formula"),
        ("y ~ " + "x0 + " * 30_000 + "x1", "limit of 100,000 characters"),
        ("y ~ bs(x0, df=70):bs(x1, df=70)", "limit of 4,000 design columns"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_formula_error_messages(formula, message):
    with pytest.raises(InputError, match=message):
        fit_term_names(formula)


@pytest.mark.parametrize(
    "base",
    ["base='level 1'", "Treatment('level 1')", 'Treatment(reference="level 1")', "contr.treatment(base='level 1')"],
)
def test_base_level_syntaxes(base):
    assert fit_term_names(f"y ~ C(g, {base})") == ["Intercept", "g[T.level 0]", "g[T.level 2]"]


def test_levels_sort_by_alphabet_or_by_value():
    table = TABLE.assign(word=["b", "Z", "a"] * 30, number=[10, 9, 100, 9, 10] * 18)
    assert fit_term_names("y ~ word + C(number)", table)[1:] == [
        "word[T.b]",
        "word[T.Z]",
        "number[T.10]",
        "number[T.100]",
    ]
    assert fit_term_names("y ~ word", table, columns={"word": {"base": "Z"}})[1:] == ["word[T.a]", "word[T.b]"]


def test_quoted_column_names_round_trip():
    table = TABLE.rename(columns={"x0": "a b", "x1": "a.b", "x2": "C", "g": "class"})
    results = analyze(table, formula="Y ~ center(`A B`) + center(a.b) + log(Q('C') + 9) + class").results
    plain = analyze(TABLE, formula="y ~ center(x0) + center(x1) + log(x2 + 9) + g").results
    assert list(results.ols.coefficients)[1:5] == ["center(`a b`)", "center(`a.b`)", "log(C + 9)", "class[T.level 1]"]
    assert get_coefficient_field(results, "estimate") == pytest.approx(get_coefficient_field(plain, "estimate"))
    assert fit_term_names(results.model.formula, table) == list(results.ols.coefficients)


def test_dot_expansion_and_target_setting():
    assert fit_term_names(". - x1 - g", target="y") == fit_term_names("y ~ . - x1 - g") == ["Intercept", "x0", "x2"]
    assert fit_term_names("y ~ x0", no_intercept=True) == fit_term_names("y ~ 0 + x0") == ["x0"]
    with pytest.raises(InputError, match="Make them agree"):
        fit_term_names("y ~ x0", target="x1")


def test_centering_uses_estimation_sample():
    table = TABLE.assign(y=TABLE.y.mask(TABLE.x0 > 6))
    results = analyze(table, formula="y ~ center(x0) + I(center(x0)**2)").results
    used = table.dropna()
    assert get_coefficient_field(results, "estimate") == pytest.approx(
        np.polyfit(used.x0 - used.x0.mean(), used.y, 2)[::-1]
    )


def test_undefined_transform_rows_are_reported():
    data = analyze(TABLE, formula="y ~ log(x0 - 2)").results.data
    rows = tuple(TABLE.index[TABLE.x0 <= 2] + 1)
    assert [(g.reason, g.subject, g.rows) for g in data.left_out] == [("undefined", "log(x0 - 2)", rows[:10])]
    assert data.rows_used == 90 - len(rows) < 90


def test_response_supports_arithmetic():
    change = analyze(TABLE.assign(change=TABLE.y - TABLE.x0), formula="change ~ x0 + x1")
    direct = analyze(TABLE, formula="y - x0 ~ x0 + x1")
    assert get_coefficient_field(direct.results, "estimate") == pytest.approx(
        get_coefficient_field(change.results, "estimate")
    )
    assert direct.predict(TABLE[["x0", "x1"]]).prediction.tolist() == pytest.approx(
        change.predict(TABLE).prediction.tolist()
    )
    assert fit_term_names("y / x0 ~ . - g") == ["Intercept", "x1", "x2"]


def test_r_synonyms_and_boolean_categories():
    table = TABLE.assign(big=TABLE.x0 > 5)
    assert fit_term_names("y ~ as.factor(big) + sin(2 * pi * x1)", table)[1] == "big[T.true]"


def parse_design(formula):
    columns = {
        name: Column(name, "category" if name == "g" else "number", 0) for name in ("y", "x", "z", "g", "shop id")
    }
    vocabulary = ColumnNamespace(lambda name: name, columns)
    return parse_formula(formula, True, vocabulary, lambda used: [name for name in columns if name not in used])


@pytest.mark.parametrize(
    ("formula", "expected_formula", "absorbed"),
    [
        ("y ~ x|g+`shop id`", "y ~ x | g + `shop id`", ("g", "shop id")),
        ("y ~ 1 | C(z)", "y ~ 1 | z", ("z",)),
        ("y ~ . | g + `shop id`", "y ~ x + z | g + `shop id`", ("g", "shop id")),
        ("y ~ 0 + x + offset(log(z)) | g", "y ~ x + offset(log(z)) | g", ("g",)),
    ],
)
def test_absorbed_effects_and_offsets_round_trip(formula, expected_formula, absorbed):
    design = parse_design(formula)
    assert (format_formula(design), design.absorbed) == (expected_formula, absorbed)
    assert parse_design(expected_formula) == design
