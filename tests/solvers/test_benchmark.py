import numpy as np
import pandas as pd
import pytest

from leastwise import InputError, analyze, stages
from leastwise.solvers import benchmark
from leastwise.solvers.problem import SolverResult
from tables import DATA_DIRECTORY, make_random_table

DIRECT = ("normal_equations", "qr", "svd", "statsmodels")
ITERATIVE = ("conjugate_gradient", "accelerated_descent", "gradient_descent", "sgd")
EXPECTED_COEFFICIENTS = {"Intercept": 39.14244, "hours": 3.040175}
TEXTBOOK_SETTINGS = {"gd_columns": "raw", "gd_start": [1, 1], "gd_tolerance": 1e-10}


def run_solvers(source, objective="empirical", **settings):
    return {run.name: run for run in analyze(source, **settings).results.solvers if run.objective == objective}


def solve_study_hours(**settings):
    return run_solvers(DATA_DIRECTORY / "study_hours.csv", target="score", test_size=0, **settings)


def test_all_solvers_converge_on_study_hours():
    runs = solve_study_hours()
    assert list(runs) == ["closed_form", *DIRECT, *ITERATIVE]
    for name, run in runs.items():
        assert run.status == "converged"
        assert run.coefficients == pytest.approx(EXPECTED_COEFFICIENTS, rel=0.02 if name == "sgd" else 1e-6)


def test_gradient_descent_iterations_match_reference_loop():
    table = pd.read_csv(DATA_DIRECTORY / "study_hours.csv")
    x, beta, steps = np.column_stack([np.ones(10), table.hours]), np.ones(2), 0
    while np.abs(gradient := 2 / 10 * x.T @ (x @ beta - table.score.to_numpy())).max() >= 1e-10:
        beta, steps = beta - 0.01 * gradient, steps + 1
    run = solve_study_hours(**TEXTBOOK_SETTINGS, gd_learning_rate=0.01)["gradient_descent"]
    assert (run.status, run.iterations, steps) == ("converged", pytest.approx(steps, abs=2), pytest.approx(8694, abs=2))


def test_gradient_descent_stop_reasons():
    def get_status(**settings):
        run = solve_study_hours(**TEXTBOOK_SETTINGS, **settings)["gradient_descent"]
        return run.status, run.reason

    assert get_status(gd_learning_rate=0.011) == get_status(gd_learning_rate=1e300) == ("diverged", "step_too_large")
    assert get_status(gd_learning_rate=0.01, gd_max_iter=50) == ("stopped", "iteration_cap")
    assert solve_study_hours(gd_tolerance=10)["gradient_descent"].reason == "stalled"
    with pytest.raises(InputError, match="gd_start has 3 numbers"):
        solve_study_hours(gd_start=[1, 2, 3])


@pytest.mark.parametrize("seed", range(6))
def test_defaults_converge_on_both_objectives(seed):
    table = make_random_table(seed, [30, 200, 3000][seed % 3], 1 + seed, level_count=seed % 2 * 3)
    table["w"] = np.random.default_rng(seed).uniform(1, 5, len(table))
    settings = {"features": list(table.columns.drop(["y", "w"])), "weights": "w" if seed > 2 else None}
    results = analyze(table, target="y", test_size=0, ridge_lambda=0.2, **settings).results
    exact = {
        "empirical": {name: term.estimate for name, term in results.ols.coefficients.items()},
        "structural": results.ridge.coefficients,
    }
    for run in results.solvers:
        assert run.status == "converged"
        risk = results.ridge if run.objective == "structural" else results.ridge.ols
        assert run.structural_risk == pytest.approx(risk.structural_risk, rel=0.02 if run.name == "sgd" else 1e-8)
        if run.name != "sgd":
            assert run.coefficients == pytest.approx(exact[run.objective], rel=1e-6)
            assert run.gradient_norm < 1e-8


def test_solver_statuses_on_ill_conditioned_design():
    x = np.linspace(-9, -3, 80)
    table = pd.DataFrame({"x": x, "y": np.sin(x) + np.random.default_rng(0).normal(size=80) / 100})
    runs = run_solvers(table, formula="y ~ poly(x, 10, raw=True)")
    assert runs["normal_equations"].status == "failed"
    assert (runs["gradient_descent"].status, runs["gradient_descent"].reason) == ("stopped", "ill_conditioned")
    assert runs["sgd"].status == "stopped"
    assert (runs["qr"].status, runs["qr"].digits > 4) == ("converged", True)


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"sgd_schedule": "constant", "sgd_eta0": 50}, "diverged"),
        ({"sgd_max_iter": 1}, "stopped"),
        ({"sgd_schedule": "invscaling", "sgd_power_t": 2}, "stopped"),
        ({"sgd_early_stopping": True, "sgd_validation_fraction": 0.9999}, "failed"),
    ],
)
def test_sgd_failure_is_reported_as_status(settings, status):
    assert run_solvers(make_random_table(0), target="y", **settings)["sgd"].status == status


@pytest.mark.parametrize(
    "setting",
    [
        {"average": True},
        {"shuffle": False},
        {"early_stopping": True},
        {"tol": 0.1},
        {"n_iter_no_change": 2},
        {"eta0": 0.001},
    ],
)
def test_sgd_settings_change_coefficients(setting):
    default, changed = (
        run_solvers(make_random_table(0), target="y", **{f"sgd_{k}": v for k, v in s.items()})["sgd"]
        for s in ({}, setting)
    )
    assert changed.coefficients != default.coefficients
    assert changed.empirical_risk == pytest.approx(default.empirical_risk, rel=0.2)


def make_collinear_table(noise, row_count=200, column_count=6, seed=0):
    """Return predictors that differ only by `noise` times an independent component, on which the target depends."""
    rng = np.random.default_rng(seed)
    independent = rng.normal(size=(row_count, column_count))
    table = pd.DataFrame(rng.normal(size=(row_count, 1)) + noise * independent).add_prefix("x")
    return table.assign(y=table.x0 + independent[:, 1] + rng.normal(size=row_count) / 3)


def test_sgd_steady_epochs_on_collinear_design():
    assert run_solvers(make_collinear_table(0.02), target="y")["sgd"].status == "converged"
    assert run_solvers(make_collinear_table(0.02), target="y", sgd_steady_epochs=0)["sgd"].status == "stopped"
    assert (
        run_solvers(make_collinear_table(0.02), target="y", sgd_steady_epochs=30, sgd_max_iter=20)["sgd"].iterations
        == 20
    )


def test_accelerated_descent_iterations_match_reference_loop():
    table = make_collinear_table(0.1)
    x, y = np.split(((table - table.mean()) / table.std(ddof=0)).to_numpy(), [-1], axis=1)
    smallest, *_, largest = np.linalg.eigvalsh(2 / 200 * x.T @ x)
    momentum = (largest**0.5 - smallest**0.5) / (largest**0.5 + smallest**0.5)
    beta, previous, steps = np.zeros((6, 1)), np.zeros((6, 1)), 0
    while np.abs(2 / 200 * x.T @ (x @ beta - y)).max() >= 1e-10:
        lookahead = beta + momentum * (beta - previous)
        beta, previous, steps = lookahead - 2 / 200 * x.T @ (x @ lookahead - y) / largest, beta, steps + 1
    runs = run_solvers(table, target="y", test_size=0)
    assert runs["accelerated_descent"].iterations == pytest.approx(steps, abs=1)
    assert runs["gradient_descent"].iterations > 10 * steps


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (make_random_table(0, numeric_count=1), "closed_form"),
        (make_collinear_table(1), "normal_equations"),
        (make_collinear_table(1e-5), "qr"),
        (make_collinear_table(1e-11), "qr"),
        (make_random_table(0, row_count=2000, numeric_count=160), "conjugate_gradient"),
    ],
)
def test_recommended_solver_depends_on_design(table, expected):
    assert analyze(table, target="y").results.summary.solver == expected


def test_recommended_solver_independent_of_timing(monkeypatch):
    before = analyze(make_collinear_table(1), target="y").results
    rng = np.random.default_rng(0)
    monkeypatch.setattr(benchmark.time, "thread_time", rng.random)
    after = analyze(make_collinear_table(1), target="y").results
    assert (after.race, [run.passes for run in after.solvers]) == (before.race, [run.passes for run in before.solvers])


def test_registered_solver_appears_in_results_and_report(monkeypatch):
    def solve_by_inverse(problem, settings):
        return SolverResult(np.linalg.inv(problem.curvature) @ (problem.y @ problem.x / problem.row_count), passes=9)

    monkeypatch.setattr(benchmark, "SOLVERS", {**benchmark.SOLVERS, "by_inverse": solve_by_inverse})
    analysis = analyze(make_random_table(0), target="y", format="html")
    assert [run.status for run in analysis.results.solvers if run.name == "by_inverse"] == ["converged"] * 2
    assert b"By inverse" in analysis.render()[0]["report.html"]


def test_gas_sensors_example_separates_solvers():
    results = analyze(DATA_DIRECTORY / "gas_sensors.csv", target="ethanol").results
    unconverged = {(run.name, run.objective) for run in results.solvers if run.status != "converged"}
    assert unconverged == {("gradient_descent", "empirical"), ("sgd", "empirical")}
    assert (results.summary.solver, results.summary.ridge) == ("qr", "helped")
    kappa = results.race.condition_numbers
    assert kappa["empirical"] > 100 * kappa["structural"]


def test_benchmark_with_ridge_only(monkeypatch):
    start = benchmark.start_solver_benchmark
    monkeypatch.setattr(stages, "start_solver_benchmark", lambda *args, ridge_only: start(*args, ridge_only=True))
    analysis = analyze(make_collinear_table(0.1), target="y", test_size=0, ridge_lambda=0.1, format="html")
    results = analysis.results
    assert {(run.objective, run.status) for run in results.solvers} == {("structural", "converged")}
    assert results.solvers[0].coefficients == pytest.approx(results.ridge.coefficients, rel=1e-10)
    assert b"Accuracy against work, for ridge." in analysis.render()[0]["report.html"]


def test_benchmark_subsamples_large_data():
    results = analyze(make_random_table(0, row_count=30_000, numeric_count=19), target="y").results
    assert (results.race.rows, results.race.sampled, results.summary.solvers_agree) == (7_500, True, True)
