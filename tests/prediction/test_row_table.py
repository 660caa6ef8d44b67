"""rows.csv, the furthest rows and the covariance matrix, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import leastwise
from leastwise.errors import InputError
from leastwise.runs import analysis as analysis_module
from tables import make_design_table

FORMULA = "y ~ x0 + x1 + g"


@pytest.mark.parametrize("design", [{}, {"weights": "w"}, {"time": "day"}], ids=str)
def test_row_statistics_match_statsmodels(design):
    table = make_design_table(1, 300)
    rows = leastwise.analyze(table, formula=FORMULA, format="json", intervals="classical", **design).rows()
    used = table.dropna()
    weights = used.w if "weights" in design else np.ones(len(used))
    fit = smf.wls(FORMULA, used, weights=weights).fit()
    whitened = sm.OLS(fit.model.wendog, fit.model.wexog).fit().get_influence()
    intervals = fit.get_prediction(used, weights=weights).summary_frame()
    expected = {
        "row": used.index + 1,
        "observed": used.y,
        "fitted": fit.fittedvalues,
        "residual": fit.resid,
        "leverage": whitened.hat_matrix_diag,
        "studentized": whitened.resid_studentized_external,
        "cooks_distance": whitened.cooks_distance[0],
        "ci_low": intervals.mean_ci_lower,
        "pi_high": intervals.obs_ci_upper,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(rows[name], values, rtol=1e-8, err_msg=name)


def test_fold_column_reproduces_holdout_mse():
    table = make_design_table(2, 300).dropna()
    analysis = leastwise.analyze(table, formula=FORMULA, format="json")
    is_holdout = (analysis.rows().fold == "holdout").to_numpy()
    residuals = table.y[is_holdout] - smf.ols(FORMULA, table[~is_holdout]).fit().predict(table[is_holdout])
    assert (residuals**2).mean() == pytest.approx(analysis.results.risk.holdout_mse)
    assert set(analysis.rows().fold) == {"holdout", *map(str, range(1, 11))}


def test_rows_csv_matches_api_and_labels_are_optional(tmp_path):
    table = make_design_table(3, 200).assign(name=[f"person {n}" for n in range(200)])
    analysis = leastwise.analyze(table, formula=FORMULA, format="rows", label="name")
    written = pd.read_csv(analysis.write(tmp_path)["rows.csv"], dtype={"fold": str})
    pd.testing.assert_frame_equal(written, analysis.rows().reset_index(drop=True), rtol=1e-13)
    assert list(written.label) == list(table.dropna().name)
    assert "label" not in leastwise.analyze(table, formula=FORMULA, format="rows").rows()


def test_rows_rereads_large_data_and_rejects_changed_source(tmp_path, monkeypatch):
    path = tmp_path / "data.csv"
    make_design_table(4, 100).to_csv(path, index=False)
    cached = leastwise.analyze(path, formula=FORMULA, format="json").rows()
    monkeypatch.setattr(analysis_module, "MAX_RETAINED_CELLS", 0)
    analysis = leastwise.analyze(path, formula=FORMULA, format="json")
    assert analysis.fitted_rows is None
    pd.testing.assert_frame_equal(analysis.rows(), cached)
    make_design_table(5, 100).to_csv(path, index=False)
    with pytest.raises(InputError, match='format="rows"'):
        analysis.rows()


@pytest.mark.parametrize("logged", [False, True])
def test_extreme_residuals_are_in_target_units(logged):
    table = make_design_table(6, 400).dropna().reset_index(drop=True).assign(y=lambda t: np.exp(t.y / 4))
    formula = FORMULA.replace("y", "np.log(y)") if logged else FORMULA
    fit, furthest = (
        smf.ols(formula, table).fit(),
        leastwise.analyze(table, formula=formula, format="json").results.furthest,
    )
    order = fit.resid.sort_values(ascending=False).index
    indices = [*order[:5], *order[-5:]]
    fitted = (np.exp(fit.fittedvalues) if logged else fit.fittedvalues)[indices]
    assert [row.row - 1 for row in furthest] == indices
    assert [row.residual for row in furthest] == pytest.approx(list(table.y[indices] - fitted))
    assert [row.share for row in furthest] == pytest.approx(
        list((table.y[indices] / fitted - 1).where(fitted > 0)), nan_ok=True
    )


def test_covariance_matrices_match_statsmodels():
    table = make_design_table(7, 300).dropna().assign(twice=lambda t: 2 * t.x0)
    analysis = leastwise.analyze(table, formula=f"{FORMULA} + twice", format="json")
    for robust, covariance_type in ((True, "HC3"), (False, "nonrobust")):
        expected = smf.ols(FORMULA, table).fit(cov_type=covariance_type).cov_params()
        pd.testing.assert_frame_equal(analysis.covariance(robust=robust), expected, check_like=True, rtol=1e-8)


def test_predict_adds_residual_when_target_is_present(tmp_path):
    table = make_design_table(8, 100).dropna()
    analysis = leastwise.analyze(table, formula=FORMULA, format="json")
    np.testing.assert_allclose(analysis.predict(table).residual, analysis.rows().residual)
    assert "residual" not in analysis.predict(table.drop(columns="y"))
    for unknown in ("", "?", "to come"):
        table.assign(y=unknown).to_csv(tmp_path / "new.csv", index=False)
        scored = analysis.predict(tmp_path / "new.csv")
        assert scored.prediction.notna().all() and scored.residual.isna().all()


def test_absorbed_effects_outputs_match_dummy_model():
    table = make_design_table(9, 400).dropna().assign(y=lambda t: t.y + t.firm.str[5:].astype(int) % 5)
    table.loc[table.day == table.day.max(), "firm"] = "newcomer"  # held out, and unknown to training
    absorbed, dummies = (
        leastwise.analyze(table, formula=formula, time="day", intervals="classical", format="xlsx,docx,tex,svg,rows")
        for formula in ("y ~ x0 + x1 | firm", "y ~ x0 + x1 + firm")
    )
    pd.testing.assert_frame_equal(absorbed.rows(), dummies.rows(), rtol=1e-6)
    assert absorbed.results.forecast.errors == pytest.approx(dummies.results.forecast.errors)
    slopes = ["x0", "x1"]
    assert list(absorbed.covariance()) == list(absorbed.results.ols.coefficients)
    np.testing.assert_allclose(
        *(analysis.covariance(robust=False).loc[slopes, slopes] for analysis in (absorbed, dummies))
    )
    assert list(absorbed.coefficients.index) == list(absorbed.results.ols.coefficients)
    assert {"report.xlsx", "report.docx", "figures/fixed_effects.svg"} <= absorbed.render()[0].keys()
