"""Prediction from a stored run: groups, warnings and output paths."""

import io
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import leastwise
from commands import JobHarness, invoke_cli, read_directory_tree, spawn_cli
from tables import make_random_table

TABLE = make_random_table(0, 180, 2).assign(shop=["a", "b", "c/d"] * 60)
TABLE["y"] += TABLE.x0 * TABLE.shop.map({"a": 0, "b": 2, "c/d": -3})
NEW = pd.concat([TABLE[:9], TABLE[:2].assign(shop=["unseen", None])], ignore_index=True).drop(columns="y")
FITS = {shop: smf.ols("y ~ x0 + x1", rows).fit() for shop, rows in TABLE.groupby("shop")}
EXPECTED = [
    FITS[shop].predict(NEW[index : index + 1]).item() if shop in FITS else np.nan for index, shop in NEW.shop.items()
]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    job = JobHarness(tmp_path_factory.mktemp("job"), TABLE, 'by = "shop"')
    job.run()
    NEW.to_csv(job.path.with_name("new.csv"), index=False)
    return job


def test_predict_uses_group_model_per_row(job):
    scored = pd.read_csv(io.StringIO(spawn_cli("predict", job.latest_directory, job.path.with_name("new.csv")).stdout))
    assert scored.prediction.tolist() == pytest.approx(EXPECTED, nan_ok=True)
    assert scored.reason.tolist()[9:] == ["other group: there is no model for this shop", "missing: shop"]
    with pytest.raises(leastwise.InputError, match="name the directory of one group"):
        leastwise.predict(job.latest_directory, NEW.drop(columns="shop"))


def test_single_group_model_skips_other_groups(job):
    scored = leastwise.predict(job.latest_directory / "b", NEW)
    assert scored.prediction.tolist() == pytest.approx(np.where(NEW.shop == "b", EXPECTED, np.nan), nan_ok=True)
    assert scored.reason[0] == "other group: the model is for shop b"
    assert leastwise.predict(job.latest_directory / "b", NEW.drop(columns="shop")).prediction.notna().all()


def test_predict_totals_per_group(job):
    totals = leastwise.predict(job.latest_directory, NEW, total="all").set_index("group").total
    expected = pd.Series(EXPECTED).groupby(NEW.shop).sum(min_count=1)
    assert totals.to_dict() == pytest.approx(expected.to_dict(), nan_ok=True)


def test_grouped_api_matches_cli(job, tmp_path):
    grouped = leastwise.analyze(job.data_path, target="y", by="shop", format="json", search=False)
    assert grouped.predict(NEW).prediction.tolist() == pytest.approx(EXPECTED, nan_ok=True)
    expected = {(shop, term): value for shop, fit in FITS.items() for term, value in fit.params.items()}
    assert grouped.coefficients.estimate.to_dict() == pytest.approx(expected)
    for directory in (grouped.write(tmp_path)["groups.csv"].parent, job.latest_directory):
        table = pd.read_csv(directory / "groups.csv", index_col=["group", "term"])
        assert table.estimate.to_dict() == pytest.approx(expected)
        process = invoke_cli("verify", directory, "--data", job.data_path)
        assert process.returncode == 0, process.stdout


def test_predict_warns_on_failed_gate_and_unfit_model(tmp_path):
    noise = TABLE.assign(y=np.random.default_rng(0).normal(size=len(TABLE)))
    job = JobHarness(tmp_path, noise, "[gates]\nmin_rows = 999")
    assert leastwise.run(job.path).exit_code == 3
    stderr = spawn_cli("predict", job.latest_directory, job.data_path).stderr
    assert "failed a gate (min_rows). Nobody has approved it." in stderr
    assert "not fit to predict with" in stderr
    invoke_cli("approve", job.latest_directory, "--name", "Reviewer")
    with pytest.warns(UserWarning, match="Reviewer approved it|not fit") as caught:
        leastwise.predict(job.latest_directory, job.data_path)
    assert len(caught) == 2


@pytest.mark.parametrize("name", ["latest/a/results.json", "latest/groups.csv", "latest/a/new.csv", "journal.jsonl"])
def test_predict_rejects_output_inside_archive(job, name):
    before = read_directory_tree(job.archive_directory)
    process = invoke_cli(
        "predict", job.latest_directory, job.data_path, "--force", "--out", job.archive_directory / name
    )
    assert (process.returncode, "stored run" in process.stderr, read_directory_tree(job.archive_directory)) == (
        2,
        True,
        before,
    )


def test_predict_never_overwrites_report_files(tmp_path):
    leastwise.analyze(TABLE, target="y", format="tex", search=False).write(tmp_path)
    TABLE.to_csv(new := tmp_path / "new.csv")
    codes = [
        invoke_cli("predict", tmp_path, new, "--out", tmp_path / name).returncode
        for name in ("coefficients.csv", "y.csv")
    ]
    assert codes == [2, 0]


@pytest.mark.parametrize(
    ("suffix", "read"), [(".xlsx", partial(pd.read_excel, engine="openpyxl")), (".parquet", pd.read_parquet)]
)
def test_predict_writes_and_overwrites_xlsx_and_parquet(job, tmp_path, suffix, read):
    for _ in range(2):
        assert (
            invoke_cli(
                "predict", job.latest_directory, job.path.with_name("new.csv"), "--out", tmp_path / f"y{suffix}"
            ).returncode
            == 0
        )
    assert read(tmp_path / f"y{suffix}").prediction.tolist() == pytest.approx(EXPECTED, nan_ok=True)


def test_predict_overwrites_user_files_only_with_force(job, tmp_path):
    for name in ("mine.xlsx", "mine.xls", "mine.csv"):
        openpyxl.Workbook().save(tmp_path / name)
    (tmp_path / "other.csv").write_text("x,y\n1,2\n")
    (tmp_path / "annotated.csv").write_text("prediction,pi_low,reason,my notes\n")
    before = read_directory_tree(tmp_path), job.data_path.read_bytes()
    for out in (*tmp_path.iterdir(), job.data_path):
        assert invoke_cli("predict", job.latest_directory, job.path.with_name("new.csv"), "--out", out).returncode == 2
    assert (read_directory_tree(tmp_path), job.data_path.read_bytes()) == before
    for flags in (["--force"], [], ["--total", "all"], []):
        assert (
            invoke_cli(
                "predict", job.latest_directory, job.data_path, "--out", tmp_path / "other.csv", *flags
            ).returncode
            == 0
        )
