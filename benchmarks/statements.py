"""Rules that compare the sentences of a report with its numbers and with its table.

Each function in `RULES` takes a `Report`, and returns a true value if the report makes its kind of false statement.
"""

import html
import math
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from leastwise.report.document import build_figures, render_document
from leastwise.report.figures.chart import Curve, Intervals, Ribbon

FLAGGED_STATUSES = ("note", "problem")
NUMBER = r"−?[\d,]+(?:\.\d+)?(?:e−?\d+)?"
OMISSION_COUNT = r"Of \d+, these \d|\d others? ha|\d more\b[^.]* left out|Not stated here"


def extract_text(markup):
    """Return the visible text of `markup`, with whitespace collapsed."""
    inline = re.sub(r"<(style|title|script).*?</\1>|</?(a|b|span|code)\b[^>]*>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", inline)).split())


def parse_number(text):
    """Return the printed number `text` as a float."""
    return float(text.replace(",", "").replace("−", "-"))


@dataclass
class Report:
    """An `analysis` of the frame `table`, with its `charts` and the `markup` of its print document."""

    analysis: object
    table: object
    charts: tuple
    markup: str

    @classmethod
    def from_analysis(cls, analysis, table=None):
        """Render `analysis`, without drawing its charts."""
        charts = build_figures(analysis.results, analysis.plot_data, analysis.settings)
        return cls(analysis, table, charts, render_document(analysis.results, analysis.settings, charts, None))

    @property
    def results(self):
        """The results of `analysis`."""
        return self.analysis.results

    @cached_property
    def sections(self):
        """The text of each section, page one first."""
        return [extract_text(section) for section in self.markup.split("</section>")]

    @property
    def first_page(self):
        """The text of page one."""
        return self.sections[0]

    @cached_property
    def text(self):
        """The text of all sections."""
        return " ".join(self.sections)

    def get_flagged_check(self, name):
        """Return the check `name` if it is a note or a problem, and otherwise None."""
        check = self.results.checks.get(name)
        return check if check and check.status in FLAGGED_STATUSES else None

    def get_numeric_columns(self, names):
        """Return the complete rows of those columns in `names` that `table` holds as numbers."""
        return self.table[[name for name in names if name in self.table]].select_dtypes("number").dropna().astype(float)


def denies_better_remedy(report):
    """Page one finds no better model, but a next step lowers the held-out RMSE by 2%."""
    remedies = (check.remedy for check in report.results.checks.values() if check.remedy)
    outcomes = (remedy.outcome for remedy in remedies if remedy.kind != "exclude")
    is_denied = re.search("Nothing better|Nothing was found|found no better|suggests no model", report.first_page)
    return is_denied and any(outcome.holdout_rmse_after < 0.98 * outcome.holdout_rmse_before for outcome in outcomes)


def misstates_fixed_effects(report):
    """The stated part of the fixed effects in the predictions differs from that of one factor's training means."""
    design, risk = report.results.model.design, report.results.risk
    claim = re.search(rf"fixed effects (?:do most|alone give ({NUMBER}))", report.first_page)
    if not claim or len(design.absorbed) > 1 or not design.response.is_column or report.results.model.weights:
        return False
    rows = report.analysis.rows()
    levels = report.table[design.absorbed[0]].to_numpy()[rows.row - 1]
    is_held_out = (rows.fold == "holdout").to_numpy()
    means = rows.observed.where(~is_held_out).groupby(levels).transform("mean")
    rmse = math.sqrt(((rows.observed - means)[is_held_out] ** 2).mean())
    if claim[1]:
        return not math.isclose(parse_number(claim[1]), rmse, rel_tol=0.01)
    return rmse > (math.sqrt(risk.mean_only.holdout_mse) + math.sqrt(risk.holdout_mse)) / 2


def understates_penalty(report):
    """The fit is said to hardly change, but the penalty raises its error by 5%."""
    return "fit hardly changes" in report.text and report.results.ridge.mse > 1.05 * report.results.ridge.ols.mse


def concludes_without_test(report):
    """A conclusion is said to stay, but it has no p-value or no trusted one."""
    if report.results.summary.errors_trusted:
        return re.search(r"– (\S+ )?(Same|Holds)\b", report.text)
    return re.search(r"[\d–] (Same|Holds)\b|No conclusion changes|no material difference", report.text)


def bends_two_values(report):
    """A predictor with two values is said to bend."""
    pattern = r"relations? with (.+?) (?:may )?bend"
    names = {name for subjects in re.findall(pattern, report.text) for name in re.split(", | and ", subjects)}
    return any(report.table[name].nunique() <= 2 for name in names if name in report.table)


def concludes_from_half_range(report):
    """An effect is said to lose its significance, but only over half of its predictor's range."""
    checks = [report.results.checks[name] for name in report.results.summary.interpret.checks[:1]]
    revisions = [c.revision for c in checks if c.revision and c.revision.conclusion == "loses_significance"]
    steps = [step for revision in revisions for step in revision.changes if not isinstance(step.start, str)]
    used = report.table[[name for name in report.results.model.design.predictors if name in report.table]].dropna()
    numbers = used.select_dtypes("number")
    is_partial = any(numbers[s.column].between(s.start, s.end).mean() < 0.6 for s in steps if s.column in numbers)
    return is_partial and re.search("changes the conclusion|no longer clear of zero", report.first_page)


def hides_remedy(report):
    """Page one says that a remedy changes an estimate or leaves it, without the remedy or without the numbers."""
    verdict = report.results.summary.interpret
    check = next((report.results.checks[name] for name in (*verdict.checks, *verdict.withstood)), None)
    if not (check and check.revision and report.results.summary.errors_trusted):
        return False
    is_vague = re.search("Allowing for that|when that is allowed for", report.first_page)
    has_numbers = re.search(r"\. With[^:]*?, the (difference|interaction).* (from|stays) [<>−\d]", report.first_page)
    return is_vague or (check.revision.impact != "holds" and check.impact != "elsewhere" and not has_numbers)


def misreports_leakage(report):
    """A leak names no column, or shows an R² that is too low for its finding."""
    if not (check := report.get_flagged_check("leakage")):
        return False
    shown = re.search(rf"Leakage [◆▲] \w+ .*? R² >?({NUMBER})", " ".join(report.sections[1:]))
    minimum = {"formula": 0.999, "near_copy": 0.98, "transformed_copy": 0.998}.get(check.finding, 0)
    return not check.subjects or parse_number(shown[1]) < minimum


def calls_calibration_leakage(report):
    """A sole numeric predictor is called a form of the target, though it is far from an exact function of it."""
    design = report.results.model.design
    if "the target in another form" not in report.text or len(design.predictors) > 1:
        return False
    return report.results.checks["leakage"].finding == "near_copy" and not report.results.ols.perfect_fit


def calls_square_collinear(report):
    """A column and its stored square are listed as separate collinear predictors."""
    if not (check := report.get_flagged_check("collinearity")) or check.finding != "inflated":
        return False
    summaries = report.results.data.columns  # The square of a date written as 19750103 is no function of its day count.
    columns = report.get_numeric_columns(
        n for n in check.subjects if n in summaries and summaries[n].reading.kind != "date"
    )
    pairs = permutations((columns[name] for name in columns if columns[name].nunique() > 2), 2)
    return any(np.allclose(x**2, square, rtol=1e-6, atol=0) for x, square in pairs)


def recommends_useless_model(report):
    """Predict is Yes or With care, beside an error that is no better than the mean's."""
    return (
        report.results.summary.predict.answer in ("yes", "with_care") and "no better than always" in report.first_page
    )


def omits_prediction_scope(report):
    """A usable model lacks its median error, that error in percent, or the rows for which it holds."""
    results, page = report.results, report.first_page
    is_tested = results.risk.split.holdout_rows >= 10 and results.checks and not results.ols.perfect_fit
    if not is_tested or results.summary.predict.answer not in ("yes", "with_care") or results.target.kind == "binary":
        return False
    targets = report.get_numeric_columns([results.model.target])
    lacks_percent = targets.size and (targets > 0).all(axis=None) and "of the observed value" not in page
    return lacks_percent or "median error is" not in page or not re.search("rows like those|Where .*, it", page)


def misnames_error(report):
    """The RMSE is called the typical error, or a saving on the log scale follows an error that is a factor."""
    return re.search(r"[Tt]ypical error|a factor of [\d.,]+[.,] (That|which) is \S+ less", report.text)


def prints_percent_exponent(report):
    """A percentage has an exponent."""
    return re.search(r"\de\d+%", report.text)


def omits_solver_units(report):
    """The paragraph on solvers has a bare number of passes, or does not name the L2 penalty."""
    paragraph = re.search(r"<b>Recommended:.*?</p>", report.markup, re.DOTALL)
    text = extract_text(paragraph[0]) if paragraph else ""
    return re.search(rf"takes {NUMBER}\.( |$)", text) or ("penalty" in text and "L2 penalty" not in text)


def omits_levels_uncounted(report):
    """Page one leaves out a level of a category that is in focus or interacts with the focus, without a count."""
    model = report.results.model
    terms = (model.design.get_term_columns(term) for term in model.design.terms)
    columns = {name for names in terms if set(names) & set(model.focus) for name in names}
    levels = [
        level for name in columns & model.design.variables.keys() for level in model.design.variables[name].levels
    ]
    is_omitted = any(" ".join(level.split())[:15] not in report.first_page for level in levels)
    return report.results.summary.effects and is_omitted and not re.search(OMISSION_COUNT, report.first_page)


def draws_interval(layer):
    """Return whether `layer` is a band, a set of intervals or a vertical line, of a width above zero."""
    if isinstance(layer, Intervals | Ribbon):
        return (np.asarray(layer.high) > np.asarray(layer.low)).any()
    return isinstance(layer, Curve) and np.ptp(layer.x) == 0 < np.ptp(layer.y)


def promises_undrawn_intervals(report):
    """A caption speaks of intervals, but its chart draws none."""
    for index, caption in re.findall(r'src="figure:(\d+)".*?<figcaption>(.*?)</figcaption>', report.markup, re.DOTALL):
        is_promised = re.search(r"[Ww]ith \d+% intervals|the \d+% interval", extract_text(caption))
        if is_promised and not any(map(draws_interval, report.charts[int(index)].layers)):
            return True
    return False


def words_evidence_alike(report):
    """A sentence on page one states an effect without an interval, and without a p-value or a word of doubt."""
    items = map(extract_text, re.findall(r"<li>.*?</li>", report.markup.split("</section>")[0], re.DOTALL))
    doubt = r"p [=<]|appear|apparently|no clear|not clearly"
    return any("no reliable interval" in item and not re.search(doubt, item) for item in items)


RULES = (
    denies_better_remedy,
    misstates_fixed_effects,
    understates_penalty,
    concludes_without_test,
    bends_two_values,
    concludes_from_half_range,
    hides_remedy,
    misreports_leakage,
    calls_calibration_leakage,
    calls_square_collinear,
    recommends_useless_model,
    omits_prediction_scope,
    misnames_error,
    prints_percent_exponent,
    omits_solver_units,
    omits_levels_uncounted,
    promises_undrawn_intervals,
    words_evidence_alike,
)


def find_false_statements(report):
    """Return the name of each of `RULES` that `report` violates."""
    return [rule.__name__ for rule in RULES if rule(report)]
