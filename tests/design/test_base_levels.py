"""The base level that a user declares is the reference, and a predictor is never absorbed by mistake."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

from leastwise import InputError

YEARS = (2015, 2016, 2017, 2019, 2020)  # without the base


@pytest.fixture
def panel(make_panel):
    table = make_panel(4, 16, 6, unit_sd=1, period_sd=1)
    treated = (table.index // 6 % 2).astype(int)
    table = table.assign(year=table.month + 2015, t=table.month - 4, treated=treated)
    return table.assign(arm=np.where(treated, "yes", "no"), y=table.y + treated * table.t.clip(0), half=table.t / 2)


@pytest.mark.parametrize(
    "factor", ["t, base=-1", "t, base=-1.0", "t, Treatment(-1)", "t, base='-1'", "half, base=-.50"]
)
def test_negative_base_matches_statsmodels(analyze_quickly, panel, factor):
    coefficients = analyze_quickly(panel, formula=f"y ~ C({factor}) + x").coefficients.estimate
    assert coefficients.to_numpy() == pytest.approx(smf.ols("y ~ C(t, Treatment(-1)) + x", panel).fit().params)


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y ~ treated:C(year, base=2018) | firm + year", {}),
        ("y ~ arm:C(year, base=2018) | firm + year", {}),
        ("y ~ treated:C(t, base=-1) | firm + year", {"cluster": "firm"}),
        ("y ~ treated * C(year, base=2018) | firm + year", {}),
        ("y ~ treated:C(year) | firm + year", {"columns": {"year": {"base": 2018}}}),
        ("y ~ firm + C(month) + treated:C(year, base=2018)", {}),
    ],
)
def test_interaction_is_measured_from_declared_base(analyze_quickly, panel, formula, settings):
    dummies = {f"d{year}": panel.treated * (panel.year == year) for year in YEARS}
    expected = smf.ols(f"y ~ firm + C(year) + {' + '.join(dummies)}", panel.assign(**dummies)).fit()
    analysis = analyze_quickly(panel, formula=formula, versus=formula, **settings)
    results = analysis.results
    for coefficients in (results.ols.coefficients, results.models[formula].coefficients):
        actual = [term.estimate for name, term in coefficients.items() if ":" in name]
        assert actual == pytest.approx(expected.params[[*dummies]])
    assert not [name for name in results.ols.aliased if ":" in name]
    simple_effects = {effect.column for effect in results.summary.effects if not effect.across}
    assert simple_effects.isdisjoint({"treated", "arm", *results.model.design.absorbed})  # They are not identified.
    assert analysis.predict(panel).prediction.to_numpy() == pytest.approx(expected.fittedvalues)


def test_base_level_keeps_its_slope_if_that_is_estimable(analyze_quickly, panel):
    analysis = analyze_quickly(panel.assign(zero=0), formula="y ~ zero + x:C(year, base=2018) | firm + year")
    assert len(analysis.results.ols.coefficients) == len(YEARS) + 1


@pytest.mark.parametrize(
    "formula",
    ["y ~ treated + x | t + x", "y ~ x + arm | t + arm", "y ~ x + C(year) | year", "y ~ x + log(year) | t + log(year)"],
)
def test_ivreg_formula_is_refused(analyze_quickly, panel, formula):
    with pytest.raises(InputError, match=r"both sides of the bar.*'y ~ x \| d ~ z'"):
        analyze_quickly(panel, formula=formula)
