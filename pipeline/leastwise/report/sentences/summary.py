"""Selectors for the scope and the interpretation verdict of page one, the terminal and notebooks."""

from leastwise.report.message import Message, select_all, select_first
from leastwise.report.view import View
from leastwise.results.data import NOTABLE_LOST_FRACTION, DataSummary
from leastwise.results.model import Model


def select_description(view: View) -> Message:
    """Return the opening sentence, by the number of predictors."""
    kind = {0: "mean_only", 1: "simple"}.get(len(view.predictors), "multiple")
    return Message(f"summary.{kind}_regression", predictors=view.predictors)


def select_clustering(model: Model) -> Message | None:
    """Return the sentence on how the rows of `model` are grouped, if they are."""
    is_unit = model.unit == model.cluster
    columns = [column for column in (model.cluster, not is_unit and model.second_cluster) if column]
    conditions = {"panel_rows": columns and is_unit and model.time, "clustered_rows": columns}
    return select_first("summary", conditions, columns=columns)


def select_attrition(data: DataSummary) -> list[Message]:
    """Return the warning on dropped rows. It is empty unless they are many or differ from the rows used."""
    is_high = data.lost_fraction >= NOTABLE_LOST_FRACTION
    detail = "selective_attrition" if data.left_out_differs else "attrition_caveat"
    conditions = {"high_attrition": is_high, detail: is_high or data.left_out_differs}
    return select_all("summary", conditions, fraction=data.lost_fraction)


def select_interpretation_question(view: View) -> Message:
    """Return the question that the interpretation verdict answers."""
    is_answer = view.answer.has_question or view.settings.edition == "brief"
    return Message(f"summary.{'answer' if is_answer else 'coefficients'}_question")


def select_interpretation(view: View) -> Message | None:
    """Return the explanation of the interpretation verdict."""
    results = view.results
    conditions = {
        "unidentified_effects": not view.has_inference,
        "no_focus_effect": results.model.focus
        and not (results.summary.effects or results.design_evidence.answered_columns),
        "no_predictors": not view.predictors,
        "exact_formula": results.ols.perfect_fit,
        "untrusted_errors": not results.summary.errors_trusted,
        "interpretation_grounds": True,
    }
    return select_first("summary", conditions)
