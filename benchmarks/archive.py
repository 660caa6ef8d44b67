"""Measures the processor time of `leastwise verify` on a job, by run count: python benchmarks/archive.py

The runs are copies of one JSON report on the penguins, each with its own entry in the hash chain.
"""

import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from leastwise.results.runs import get_run_adapter
from leastwise.runs.archive.history import History, read_run
from leastwise.runs.archive.journal import JOURNAL
from leastwise.runs.archive.manifest import write_manifest
from leastwise.runs.jobs.run import run_job
from leastwise.runs.verify.dispatch import verify_path
from leastwise.settings import Settings

PENGUINS = Path(__file__).parents[1] / "data" / "penguins.csv"
RUN_COUNTS = (250, 500, 1000)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as archive:
        job = {"source": PENGUINS, "target": "body_mass_g", "format": "json", "archive": archive}
        first_run, copies = run_job(Settings.parse(job)).folder, Path(archive, "copies")
        copies.mkdir()
        history, record = History(copies), read_run(first_run)
        assert record
        for run_count in range(1, RUN_COUNTS[-1] + 1):
            name = history.make_run_name()
            run_directory = shutil.copytree(first_run, copies / name)
            copied_record = replace(record, name=name, follows=history.journal.head)
            (run_directory / "run.json").write_bytes(get_run_adapter().dump_json(copied_record))
            write_manifest(run_directory)
            history.add_run(name, run_directory)
            if run_count in RUN_COUNTS:
                (copies / JOURNAL).write_bytes(history.journal.to_bytes())
                start = time.process_time()
                assert not verify_path(copies, (), (), recompute=False).differences
                print(f"{run_count:5,} runs: {time.process_time() - start:.1f} s")
