"""The values that templates and selectors derive from the results."""

import json
import math
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

from leastwise.report.answer_view import AnswerView
from leastwise.report.driver_view import DriverView
from leastwise.report.figures.model import rank_terms
from leastwise.report.regression_table import RegressionTable
from leastwise.report.ridge_view import RidgeView
from leastwise.report.solver_view import SolverView
from leastwise.results.data import ColumnSummary
from leastwise.results.diagnostics import Verdict
from leastwise.results.estimator import Capability
from leastwise.results.furthest import FurthestRow
from leastwise.results.model import Term
from leastwise.results.reading import CleaningCounts
from leastwise.results.results import Results
from leastwise.results.risk import MIN_MSE_GAIN, Segment
from leastwise.settings import Settings

STATUS_ORDER = ("problem", "note", "ok", "not_checked")
MAX_DISPLAYED_TERMS = 30
SPLIT_KEYS = ("seed", "test_size", "folds")
STYLE_KEYS = {"format", "lang", "paper", "title", "author", "logo", "accent", "notes", "sign_off", "templates"}


@dataclass(frozen=True)
class RiskEstimate:
    """One estimate of the mean squared error, for the model and for the mean-only model."""

    kind: Literal["holdout", "cv", "loocv", "empirical"]
    mse: float
    std_error: float
    mean_only_mse: float

    @property
    def rmse(self) -> float:
        """The square root of `mse`."""
        return math.sqrt(self.mse)

    @property
    def mean_only_rmse(self) -> float:
        """The square root of `mean_only_mse`."""
        return math.sqrt(self.mean_only_mse)

    @property
    def has_gain(self) -> bool:
        """Whether the model counts as better than the mean-only model."""
        return self.mse <= (1 - MIN_MSE_GAIN) * self.mean_only_mse

    @property
    def rmse_reduction(self) -> float:
        """The fraction of the mean-only model's RMSE that the model removes."""
        return 1 - self.rmse / self.mean_only_rmse if self.mean_only_mse > 0 else math.nan


@dataclass(frozen=True)
class VarianceInflation:
    """The generalized variance inflation factor of a term with `df` columns."""

    term: str
    gvif: float
    df: int

    @property
    def adjusted_gvif(self) -> float:
        """GVIF^(1/(2 df)): the factor by which the term's intervals widen."""
        return math.pow(self.gvif, 1 / (2 * self.df))


@dataclass(frozen=True)
class View:
    """Derived values of one run. Templates see it as `view`."""

    results: Results
    settings: Settings

    @property
    def created(self) -> datetime:
        """The time of the run, in UTC."""
        return datetime.fromisoformat(self.results.provenance.created)

    @property
    def confidence_label(self) -> str:
        """The confidence level, such as 95%."""
        return f"{100 * self.results.ols.confidence:g}%"

    @property
    def is_target_column(self) -> bool:
        """Whether the response is an untransformed column, so that errors are in that column's unit."""
        return self.results.model.design.response.is_column

    @property
    def error_target(self) -> str:
        """The column in whose units back-transformed errors are, or the response if it has no inverse transform."""
        model = self.results.model
        is_transformed = math.isfinite(model.smearing) or math.isfinite(model.log_base)
        return model.design.response.columns[0] if is_transformed else model.design.response.name

    @property
    def has_inference(self) -> bool:
        """Whether the estimator has the capability `inference`: standard errors, intervals and tests."""
        return Capability.INFERENCE in self.results.capabilities

    @property
    def has_ridge(self) -> bool:
        """Whether ridge is the headline model, or shrinks it. It is least squares that ridge shrinks."""
        return Capability.LEAST_SQUARES in self.results.capabilities or not self.has_inference

    @property
    def has_robust_errors(self) -> bool:
        """Whether the reported covariance differs from the classical one."""
        return self.has_inference and not self.results.ols.robust.is_classical

    @property
    def has_df_by_term(self) -> bool:
        """Whether each coefficient has degrees of freedom of its own."""
        return self.results.ols.robust.method == "cr2" or self.results.imputation is not None

    @property
    def has_appendix(self) -> bool:
        """Whether there are more coefficients than `displayed_terms`."""
        return len(self.displayed_terms) < len(self.results.ols.coefficients)

    @cached_property
    def predictors(self) -> list[str]:
        """The columns that the model's terms read."""
        return list(self.results.model.design.predictors)

    @property
    def cleaning_counts(self) -> CleaningCounts:
        """The numbers of rows and cells that cleaning dropped or recoded."""
        return CleaningCounts.from_decisions(self.results.data.decisions)

    @property
    def suggested_label_column(self) -> str | None:
        """An unused identifier column for --label, quoted for a shell, unless --label is set."""
        columns = self.results.data.columns
        names = [name for name, column in columns.items() if column.reading.kind == "identifier"]
        names += [entry.column or "" for entry in self.results.data.decisions if entry.value == "identifier"]
        unused = (shlex.quote(name) for name in names if name and columns[name].role == "unused")
        return None if self.settings.label else next(unused, None)

    @property
    def aliased_terms(self) -> list[str]:
        """The terms that other terms determine, and not the fixed effects alone."""
        absorbed = self.results.absorbed.terms if self.results.absorbed else ()
        return [term for term in self.results.ols.aliased if term not in absorbed]

    @cached_property
    def answer(self) -> AnswerView:
        """Properties of the effects on page one."""
        return AnswerView(self.results)

    @cached_property
    def drivers(self) -> DriverView:
        """The importance, the decomposition and the scenarios."""
        return DriverView(self.results)

    def select_main_figures(self, kinds: Iterable[str]) -> list[str]:
        """Return those of the present `kinds` of figure that stand under the answer: two, unless new rows lead."""
        if self.answer.is_monitored:
            return []
        if self.answer.has_question:
            ordered = ["effects", "means", "focus", "fitted_line", "observed"]
        else:
            ordered = ["fitted_line", "importance", "effects", "observed"]
        fallback = ["ridge_path"] * (self.settings.edition == "brief" and not self.has_inference)
        present = set(kinds)
        return [kind for kind in ("event_study", "decomposition", *ordered, *fallback) if kind in present][:2]

    def count_significant(self, terms: Iterable[str]) -> int:
        """Return how many of `terms` have a significant robust p-value."""
        return sum(self.is_significant(self.results.ols.coefficients[term].robust_p_value) for term in terms)

    def is_significant(self, p_value: float) -> bool:
        """Return whether `p_value` is below 1 minus the confidence level."""
        return p_value < 1 - self.results.ols.confidence

    @cached_property
    def anova_terms(self) -> list[str]:
        """The terms of the Type II table, those in focus first. Empty if it would repeat the coefficient table."""
        design, anova = self.results.model.design, self.results.anova
        terms = [term for term in design.terms if term.name in anova and anova[term.name].df]
        if all(len(term.names) == len(term.variables) == 1 for term in terms):
            return []
        return [term.name for term in sorted(terms, key=lambda term: not self._is_focus(term))]

    def _is_focus(self, term: Term) -> bool:
        model = self.results.model
        return not set(model.focus).isdisjoint(model.design.get_term_columns(term))

    @cached_property
    def regression_table(self) -> RegressionTable:
        """The models side by side, limited to `displayed_terms` and as many terms of the comparison models."""
        return RegressionTable.from_results(self.results, self.displayed_terms, MAX_DISPLAYED_TERMS)

    @property
    def is_sampled(self) -> bool:
        """Whether the subsample, which some figures use, is smaller than the estimation sample."""
        return self.results.data.sample_rows < self.results.data.rows_used

    @property
    def columns(self) -> list[ColumnSummary]:
        """The column summaries, with the target first and unused columns last."""
        ranks = {"target": 0, "predictor": 2, "unused": 3}
        return sorted(self.results.data.columns.values(), key=lambda column: ranks.get(column.role, 1))

    @cached_property
    def ranked_terms(self) -> list[str]:
        """The coefficient names, by descending strength."""
        return rank_terms(self.results)

    @cached_property
    def displayed_terms(self) -> list[str]:
        """Up to `MAX_DISPLAYED_TERMS` coefficient names, in model order.

        Terms in focus have priority, then terms with the fewest columns, so that dummies displace nothing.
        """
        names, ranks = self.results.ols.coefficients, {name: rank for rank, name in enumerate(self.ranked_terms)}
        priorities = {
            name: (not self._is_focus(term), len(term.names), ranks.get(name, len(ranks)))
            for term in self.results.model.design.terms
            for name in term.names
        }
        displayed = set(sorted(names, key=lambda name: priorities.get(name, (False, 0, 0)))[:MAX_DISPLAYED_TERMS])
        return [name for name in names if name in displayed]

    @property
    def base_levels(self) -> dict[str, str]:
        """The base level of each treatment-coded category."""
        design = self.results.model.design
        coded = {name for term in design.terms for name in term.variables if name not in term.full}
        return {name: factor.levels[0] for name, factor in design.variables.items() if factor.levels and name in coded}

    @cached_property
    def estimates(self) -> list[RiskEstimate]:
        """The defined risk estimates, with the one to quote first."""
        risk, mean_only = self.results.risk, self.results.risk.mean_only
        holdout = RiskEstimate("holdout", risk.holdout_mse, risk.holdout_mse_std_error, mean_only.holdout_mse)
        cv = RiskEstimate("cv", risk.cv_mse, risk.cv_std_error, mean_only.cv_mse)
        loocv = RiskEstimate("loocv", risk.loocv_mse, math.nan, mean_only.loocv_mse)
        empirical = RiskEstimate("empirical", risk.empirical.squared, math.nan, mean_only.empirical_mse)
        return [*(estimate for estimate in (holdout, cv, loocv) if math.isfinite(estimate.mse)), empirical]

    @cached_property
    def ridge(self) -> RidgeView:
        """The comparison of ridge with least squares."""
        return RidgeView(self.results)

    @cached_property
    def solvers(self) -> SolverView:
        """The solver benchmark."""
        return SolverView(self.results.race, self.results.solvers, self.settings)

    def select_segments(self, limit: int | None) -> list[Segment]:
        """Return up to `limit` segments: the quintiles of the predictions, then the levels with the largest RMSE."""
        segments = self.results.risk.segments
        kept = set(sorted(segments, key=lambda segment: (segment.variable is not None, -segment.rmse))[:limit])
        return sorted(filter(kept.__contains__, segments), key=lambda segment: segment.variable is not None)

    @property
    def checks_by_severity(self) -> list[str]:
        """The check names, in `STATUS_ORDER`, without the `inapplicable_checks`."""
        checks = {name: check for name, check in self.results.checks.items() if name not in self.inapplicable_checks}
        return sorted(checks, key=lambda name: STATUS_ORDER.index(checks[name].status))

    @cached_property
    def inapplicable_checks(self) -> list[str]:
        """The names of the checks that the study's design rules out."""
        return [name for name, check in self.results.checks.items() if check.finding in self.results.study_designs]

    def get_flagged_checks(self, verdict: Verdict) -> list[str]:
        """Return the checks behind `verdict` whose status is "problem" or "note"."""
        return [name for name in verdict.checks if self.results.checks[name].status in ("problem", "note")]

    @property
    def status_counts(self) -> Counter[str]:
        """The number of checks with each status."""
        return Counter(self.results.checks[name].status for name in self.checks_by_severity)

    @cached_property
    def sorted_vifs(self) -> list[VarianceInflation]:
        """The finite inflation factors, by descending adjusted GVIF. Empty if there is only one."""
        estimated = self.results.ols.coefficients
        dfs = {term.name: sum(name in estimated for name in term.names) for term in self.results.model.design.terms}
        vifs = [VarianceInflation(term, gvif, dfs.get(term) or 1) for term, gvif in self.results.vif.items()]
        vifs = [vif for vif in vifs if math.isfinite(vif.gvif)]
        return sorted(vifs, key=lambda vif: -vif.adjusted_gvif) if len(vifs) > 1 else []

    @property
    def furthest_rows(self) -> tuple[list[FurthestRow], list[FurthestRow]]:
        """The furthest rows above the fit and those below it, each by descending distance."""
        rows = self.results.furthest
        return [row for row in rows if row.residual > 0], [row for row in rows[::-1] if row.residual < 0]

    @property
    def refit_terms(self) -> list[str]:
        """The refit's terms: changed conclusions first, then by shift. The intercept appears only if it is alone."""
        terms = self.results.influence.refit.coefficients if self.results.influence.refit else {}
        shifts = {name: 0 if math.isnan(term.shift) else abs(term.shift) for name, term in terms.items()}
        names = [name for name in terms if name != "Intercept"] or list(terms)
        return sorted(names, key=lambda name: (terms[name].change == "none", -shifts[name]))

    @property
    def reported_settings(self) -> dict[str, str]:
        """The settings of the split, and other non-default settings that affect the numbers, as JSON."""
        ignored = STYLE_KEYS | {"embed_data", "edition"}
        changed = self.settings.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=ignored)
        stored = self.results.settings
        keys = (key for key in stored if key in SPLIT_KEYS or key in changed)
        return {key: json.dumps(changed.get(key, stored[key]), ensure_ascii=False) for key in keys}
