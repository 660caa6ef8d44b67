"""Jobs, exports, prediction and verification under each study design, and their results on many blocks."""

import html
import io
import re

import pandas as pd
import pytest

from commands import invoke_cli, read_results
from leastwise.data.sources import parts
from tables import find_differences

FREQUENCY = ["--formula", "y ~ x + kind", "--weights", "psu", "--weight-type", "frequency"]
SURVEY = ["--weights", "w", "--weight-type", "sampling", "--strata", "stratum", "--cluster", "psu"]
# By design: its flags, and text that page one must have.
DESIGNS = {
    "precision": (["--formula", "y ~ x", "--weights", "w"], "taken as precision weights"),
    "frequency": (FREQUENCY, "taken as frequency weights"),
    "survey": (["--formula", "y ~ x + kind", *SURVEY], "The stratum s8 has only one sampling unit"),
    "strong": (["--formula", "y ~ x | firm | d1 + d2 ~ z1 + z2 + z3"], "by ordinary least squares"),
    "weak": (["--formula", "y ~ x | d1 ~ w"], "The data sets no limit on its size"),
    "staggered": (
        ["--formula", "outcome ~ treated + x | firm + year", "--time", "year"],
        "Always treated: firm 1 and 2",
    ),
    "imputation": (["--formula", "y ~ x + incomplete + sort", "--impute", "3", "--label", "kind"], "imputed 3 times"),
}


def run_cli(*arguments):
    process = invoke_cli(*arguments)
    assert process.returncode == 0, process.stderr
    return process


@pytest.mark.parametrize("design", DESIGNS)
def test_job_exports_predicts_and_verifies(table, tmp_path, monkeypatch, design):
    monkeypatch.chdir(tmp_path)
    flags, expected_text = DESIGNS[design]
    table = table.sort_values("year") if design == "staggered" else table.sample(frac=1, random_state=0)
    table[table.year < 2010 if design == "staggered" else slice(280)].to_csv("data.csv", index=False)
    run_cli("init", "data.csv", *flags, "--no-search", "--format", "json", "--name", "job")
    run_cli("run", "job.toml")
    table.to_csv("data.csv", index=False)
    run_cli("run", "job.toml", "--format", "html,xlsx,docx,tex,rows")
    latest = tmp_path / "reports" / "job" / "latest"
    assert read_results(latest)["changes"]["model"] == "same"

    page_one = re.search(r'<section id="summary">(.*?)</section>', (latest / "report.html").read_text(), re.DOTALL)[1]
    assert expected_text in " ".join(html.unescape(re.sub(r"<[^>]*>", "", page_one)).split())
    run_cli("verify", latest, "--data", "data.csv")
    run_cli("predict", latest, "data.csv", "--out", "predicted.csv")
    predicted, rows = pd.read_csv("predicted.csv"), pd.read_csv(latest / "rows.csv")
    for left, right in (("prediction", "fitted"), ("ci_low", "ci_low"), ("pi_high", "pi_high")):
        assert predicted[left].to_numpy()[rows.row - 1] == pytest.approx(rows[right].to_numpy(), rel=1e-5), left
    table[predicted.prediction.notna().to_numpy()].to_csv("scored.csv", index=False)
    total = pd.read_csv(io.StringIO(run_cli("predict", latest, "scored.csv", "--total", "all").stdout))
    assert total.total[0] == pytest.approx(predicted.prediction.sum())


@pytest.mark.parametrize("design", DESIGNS)
def test_many_blocks_give_the_results_of_one(table, tmp_path, monkeypatch, design):
    monkeypatch.chdir(tmp_path)
    table.to_csv("data.csv", index=False)
    command = ["run", "data.csv", *DESIGNS[design][0], "--no-search", "--format", "json"]
    run_cli(*command, "--out", "one")
    monkeypatch.setattr(parts, "TEXT_BYTES", 4000)
    monkeypatch.setattr(parts, "BLOCK_BYTES", 4000)
    run_cli(*command, "--out", "many")
    many, one = read_results("many"), read_results("one")
    for key in ("ols", "survey", "instruments", "treatment_effect", "imputation"):
        assert find_differences(many[key], one[key], 1e-7) == []
