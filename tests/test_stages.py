"""Each stage, and each estimator, called alone through its interface."""

import json

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from leastwise import analyze
from leastwise.covariance.passes import build_covariance_estimator, summarize_in_memory
from leastwise.data.read import read_table
from leastwise.design.matrix import build_matrix
from leastwise.engine.runner import open_runner
from leastwise.estimation import estimate_model, prepare_sample
from leastwise.estimators.glm import Logit, Poisson
from leastwise.estimators.m_estimators import Huber, Median, ResponseScale
from leastwise.estimators.ols import OrdinaryLeastSquares
from leastwise.estimators.ridge import RidgeEstimator
from leastwise.results.estimator import Capability
from leastwise.settings import Settings
from leastwise.stages import build_results, run_diagnostics
from tables import find_differences, make_random_table

INTEGERS = ResponseScale(0, 1, is_discrete=True)
TABLE = make_random_table(3, 300, numeric_count=2).assign(
    firm=np.arange(300) % 40,
    event=lambda table: (table.y > 3).astype(int),
    count=lambda table: np.random.default_rng(0).poisson(np.exp(table.y / 4)),
)
X = sm.add_constant(TABLE[["x0", "x1"]]).to_numpy()
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": TABLE.firm}}


@pytest.fixture
def prepare():
    with open_runner() as runner:

        def prepare_target(target, **options):
            settings = Settings.parse({"formula": f"{target} ~ x0 + x1", "search": False, **options})
            return prepare_sample(read_table(TABLE, settings, runner), settings, runner)

        yield prepare_target


def test_stages_called_in_turn_match_analyze(prepare):
    output = build_results(run_diagnostics(estimate_model(prepare("y", cluster="firm"))))
    expected = analyze(TABLE, formula="y ~ x0 + x1", cluster="firm", search=False, format="json").to_dict()
    actual = json.loads(output.results.to_json())
    for key in ("data", "ols", "risk", "checks", "summary"):
        assert not find_differences(actual[key], expected[key])


@pytest.mark.parametrize(
    ("target", "estimator", "fit_reference"),
    [
        ("y", OrdinaryLeastSquares(), lambda y: sm.OLS(y, X).fit(**CLUSTERED)),
        ("event", Logit(INTEGERS), lambda y: sm.Logit(y, X).fit(disp=False, **CLUSTERED)),
        ("count", Poisson(INTEGERS), lambda y: sm.Poisson(y, X).fit(disp=False, **CLUSTERED)),
    ],
)
def test_predictions_and_clustered_errors_match_statsmodels(prepare, target, estimator, fit_reference):
    model_matrix = estimate_model(prepare(target, cluster="firm")).model_matrix
    model, reference = estimator.fit_model(model_matrix).full_sample, fit_reference(TABLE[target].to_numpy())
    assert Capability.INFERENCE in model.capabilities
    assert_allclose(
        model.predict(build_matrix(model_matrix.design, model_matrix.subsample.rows)), reference.predict(), 1e-6
    )

    covariance, scores = build_covariance_estimator(model_matrix, 3, 3), model.compute_scores(model_matrix.subsample)
    inference = covariance.compute_inference(summarize_in_memory(covariance, scores), model.bread, model.coefficients)
    tests, expected = inference.test_contrasts(scores.regressors[:5], 0.95), reference.t_test(X[:5])
    scale = model_matrix.scaling.unit if target == "y" else 1
    assert_allclose(tests.std_errors * scale, expected.sd, rtol=1e-6)
    assert (tests.df == 39).all()


@pytest.mark.parametrize(
    ("estimator_class", "fit_reference", "tolerance"),
    [(Median, lambda y: sm.QuantReg(y, X).fit(), 0.02), (Huber, lambda y: sm.RLM(y, X).fit(), 1e-4)],
)
def test_robust_estimator_predictions_match_statsmodels(prepare, estimator_class, fit_reference, tolerance):
    model_matrix = estimate_model(prepare("y")).model_matrix
    model = estimator_class(ResponseScale(0, 1)).fit_model(model_matrix).full_sample
    expected = fit_reference(TABLE.y.to_numpy())
    assert_allclose(model.compute_residuals(model_matrix.subsample.matrix), expected.resid, atol=tolerance)


def test_ridge_estimator_solves_penalized_normal_equations(prepare):
    model_matrix = estimate_model(prepare("y")).model_matrix
    model = RidgeEstimator(0.5).fit_model(model_matrix).full_sample
    z = (X[:, 1:] - X[:, 1:].mean(axis=0)) / X[:, 1:].std(axis=0)
    expected = TABLE.y.mean() + z @ np.linalg.solve(z.T @ z / 300 + 0.5 * np.eye(2), z.T @ TABLE.y / 300)
    assert_allclose(model.predict(build_matrix(model_matrix.design, model_matrix.subsample.rows)), expected, 1e-10)
    assert not model.capabilities
