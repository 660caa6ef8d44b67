"""Writes the published schema, and the stored run of the present format: python tests/runs/archive/store_run.py

The stored run of a format that has been released is never written again.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from leastwise.results.results import SCHEMA_VERSION
from leastwise.results.schema import build_results_schema
from leastwise.runs.jobs.run import run_job
from leastwise.settings import Settings

ROOT = Path(__file__).parents[3]
LAST_RELEASED_FORMAT = 2

if __name__ == "__main__":
    if SCHEMA_VERSION <= LAST_RELEASED_FORMAT:
        sys.exit(f"Format {SCHEMA_VERSION} is released. Raise SCHEMA_VERSION, and add its migration and estimates.")
    (ROOT / "docs" / "results.schema.json").write_text(
        json.dumps(build_results_schema(), indent=1, allow_nan=False) + "\n"
    )
    stored = Path(__file__).with_name("stored") / f"v{SCHEMA_VERSION}"
    shutil.rmtree(stored, ignore_errors=True)
    stored.mkdir(parents=True)
    lines = (ROOT / "data" / "weekly_sales.csv").read_text().splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as archive:
        job = {"formula": "sales ~ shop + discount", "format": "json", "gates": {"min_rows": 20}, "archive": archive}
        for rows in (24, 36):
            (stored / "data.csv").write_text("".join(lines[: rows + 1]))
            outcome = run_job(Settings.parse({"source": stored / "data.csv", **job}))
        shutil.copytree(outcome.folder, stored / "run")
