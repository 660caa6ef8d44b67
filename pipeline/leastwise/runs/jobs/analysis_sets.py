"""What the Python API returns for a run with several reports: an analysis for each group, or for each target."""

import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import pandas as pd

from leastwise.errors import InputError
from leastwise.prediction.scoring import ModelName
from leastwise.report.target_comparison import TargetComparison
from leastwise.results.results import Results
from leastwise.results.runs import ReportKey, ReportRecord
from leastwise.runs.analysis import Analysis
from leastwise.runs.archive.directory_names import name_group_dirs
from leastwise.runs.archive.inputs import list_input_files
from leastwise.runs.archive.manifest import list_files, write_manifest
from leastwise.runs.archive.run_directory import replace_report
from leastwise.runs.archive.workspace import guard_writes, lock_workspace
from leastwise.runs.jobs.overview import build_groups_table, build_targets_table, write_overview
from leastwise.runs.jobs.task import write_report
from leastwise.runs.predict import predict_rows
from leastwise.settings import Settings


@dataclass(frozen=True, repr=False, eq=False)
class AnalysisSet(Mapping[str, Analysis]):
    """The analyses of one run, by label."""

    analyses: dict[str, Analysis]
    failures: dict[ReportKey, str]  # the error message of each report without an analysis
    settings: Settings
    unlabelled: int = 0  # rows in no group

    def __getitem__(self, label: object) -> Analysis:
        return self.analyses[str(label)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.analyses)

    def __len__(self) -> int:
        return len(self.analyses)

    @property
    def errors(self) -> dict[str, str]:
        """The error message by label, for those without an analysis."""
        return {str(key.label): message for key, message in self.failures.items()}

    @property
    def _reports(self) -> list[Results]:
        return [analysis.results for analysis in self.values()]

    def predict(self, new: Any, *, model: ModelName = "ols", total: str | None = None, **reading: Any) -> pd.DataFrame:
        """Score each row of `new` with its group's model, or with each target's. See `leastwise.predict`."""
        return predict_rows(self._reports, new, model, total, reading)

    def write(self, folder: str | os.PathLike[str]) -> dict[str, Path]:
        """Write each report, the overview and the tables of all into `folder`. Return the paths by file name."""
        folder, names = Path(folder), name_group_dirs([*self, *self.errors])
        with lock_workspace(folder) as staging, guard_writes(folder):
            records = [write_report(analysis, staging / names[label], folder) for label, analysis in self.items()]
            for record in records:
                write_manifest(staging / record.folder)
            records += (ReportRecord.from_error(*failure, InputError.exit_code) for failure in self.failures.items())
            write_overview(staging, self.settings.model_copy(update={"out": folder}), records, self.unlabelled)
            write_manifest(staging)
            written = list_files(staging)
            replace_report(staging, folder, list_input_files(self.settings))
        for notice in dict.fromkeys(notice for record in records for notice in record.notices):
            warnings.warn(notice, stacklevel=2)
        return {name: folder / name for name in written}


class GroupedAnalysis(AnalysisSet):
    """An analysis for each value of the `by` column, by its label."""

    @property
    def by(self) -> str:
        """The column that defines the groups."""
        return str(self.settings.by)

    @property
    def groups(self) -> dict[str, Analysis]:
        """The analyses by label."""
        return self.analyses

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each group and term, as in ``groups.csv``."""
        frame: pd.DataFrame = build_groups_table(self._reports, self.failures).to_pandas()
        return frame.set_index(["group", "term"])

    def __repr__(self) -> str:
        return "\n\n".join(f"{self.by} is {label!r}\n{analysis!r}" for label, analysis in self.items())


class MultiTargetAnalysis(AnalysisSet):
    """An analysis for each of several targets, by its column's name."""

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each target and term, as in ``targets.csv``. ``holm_p_value`` is adjusted across the targets."""
        table = build_targets_table(TargetComparison.from_results(self._reports), self.failures)
        frame: pd.DataFrame = table.to_pandas()
        return frame.set_index(["target", "term"])

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.values()))
