"""Distinguishes codes, identifiers, row indices and free text from amounts and categories."""

import re
from typing import Literal

from leastwise.data.cells.distinct import MAX_DISTINCT
from leastwise.data.cells.style import TypeEvidence
from leastwise.data.columns.specs import ColumnSpec
from leastwise.data.columns.values import ValueSummary
from leastwise.data.sources.names import split_words
from leastwise.results.reading import Kind

UNNAMED = re.compile(r"|Unnamed: ?\d+|\.\.\.\d+|__index_level_\d+__", re.IGNORECASE)
ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uid|uuid)|id[\W_].*|.*(编号|番号))|.*[a-z]I[dD]")
NUMBER = r"[\W_]*(no|nr|num|number|key|#)\.?"  # Needs a known noun, since a carbon number is a quantity.
REFERENCE_NAME = re.compile(
    r"(.*[\W_])?(order|invoice|inv|receipt|ticket|account|acct|customer|cust|client|member|patient|student|employee|emp"
    r"|serial|ref(erence)?|policy|claim|booking|transaction|tracking|case|record|part|item|product|phone|card|contract"
    rf"|document|registration|reg|po|id|roll|staff|loan|application|bill|badge|job|file){NUMBER}",
    re.IGNORECASE,
)
INDEX_NAME = re.compile(
    rf"n°|№|序号|index|idx|level_0|row[\W_]?names?|(s[lr]?|line|entry|seq|lfd)?{NUMBER}"
    rf"|(row|obs(ervation)?|record|serial|case|subject|sample|participant|respondent)({NUMBER})?",
    re.IGNORECASE,
)
# These match a name in lowercase, with a space between its words.
ENTITY = (
    "sub(j(ect)?)?|participant|patient|pat|respondent|resp|person|individual|user|customer|cust|client|member|student"
    "|employee|emp|worker|teacher|doctor|household|hh|family|firm|company|store|shop|branch|school|hospital|clinic|site"
    "|cent(er|re)|plot|batch|lot|machine|device|vendor|supplier|product|item|order|invoice|account|acct|animal|county"
    "|district|region|state|country|village|station|team|player|dept|department|group|cluster|study|case|route|zone"
)
SUBJECT_NAME = re.compile(
    r"id|(u?sub(j|ject)|participant|patient|pt(?= ?[in])|respondent|individual|person|volunteer)"
    r" ?(id|no|nr|num|number|#)?"
)
ENTITY_NAME = re.compile(rf"(.* )?({ENTITY}) ?(id|no|nr|num|number|key|#)")
CODE_NAME = re.compile(
    r"(?!.* of code$)(.* )?((?!(en|de|bar)code)\w*code|identifier|c[oó]digo|kennung|sku|guid|uuid)( \d+)?"
    r"|.*(代码|编码|コード)"
    r"|(.* )?(zip ?(code)?|post(al)? ?code|plz|fips|naics|sic|nace|isic|isco|icd|drg|cusip|permno|gvkey|cik) ?\d*"
)
KEY_NAME = re.compile(  # These can also be counts, unless the numbers are long.
    r"(.* )?((tele|cell|mobile)?phone|tel(efono?)?|mobile|cell|fax|msisdn|whatsapp|contact|bar ?code|ean|upc|gtin|isbn"
    r"|issn|imei|ssn|npi|mrn|iban|vat|ein|passport|licen[cs]e|serial|account|card|tracking|ref(erence)?)"
    r" ?\d*( (number|no|nr|num|home|work|primary|secondary|main|alt|[a-e]))?|.*(电话|手机|電話|条码).*"
)
# These can also be amounts, unless all the numbers have one length.
CLASS_NAME = re.compile(
    r"(.* )?(type|class|category|status|sector|industry|occupation|diagnosis|cd|cost cent(er|re))"
    r"|store|shop|branch|site|product|item|department|dept|county|district|region|route|station|room"
)
RECORD_NAME = re.compile(r"customer|client|employee|member|order|invoice|ticket|receipt|item|product|seqn|pin")
AMOUNT_NAME = re.compile(
    r"gdp|gn[ip]|pop|revenue|sales|income|asset|debt|liabilit|equity|amount|total|value|price|cost|spend|expen|budget"
    r"|cap|profit|turnover|export|import|volume|count|size|bytes|area|distance|mass|energy|freq|usd|eur|gross|balance"
    r"|time|epoch|stamp|second|(?<![a-z])(t|ts|[mnu]s)(?![a-z])"
)
MIN_CODE_DIGITS, MIN_KEY_DIGITS = 7, 10  # of a key with a telling name, and of one without
MIN_CLASS_DIGITS, MIN_RECORD_DIGITS = 3, 5
MIN_KEY_ROWS = 20
MIN_SUBJECTS = 15  # So many stores or schools are a sample of units, on which errors can be clustered.


def could_be_code(spec: ColumnSpec) -> bool:
    """Return whether the name, variable label or measurement level in `spec` suggests codes or identifiers."""
    has_weak_name = any(_matches_name(name, spec) for name in (KEY_NAME, CLASS_NAME, RECORD_NAME))
    return spec.declared.is_nominal or _has_code_name(spec) or has_weak_name


def classify_codes(evidence: TypeEvidence, spec: ColumnSpec) -> Literal["code", "subject", "identifier"] | None:
    """Classify whole numbers as codes for a few groups, as repeated subjects, as other identifiers, or as amounts.

    Long numbers identify under a telling name, and so do very long ones of one length unless they are named as amounts.
    """
    has_role = spec.is_target or spec.is_time or spec.is_group or spec.fixed_kind == "number"
    if has_role or evidence.fractional or evidence.units or not evidence.digit_counts:
        return None
    digit_count, level_count, is_named = min(evidence.digit_counts), len(evidence.integers), _has_code_name(spec)
    is_amount = bool(AMOUNT_NAME.search(spec.name.lower()))
    is_record = _matches_name(RECORD_NAME, spec)
    if digit_count >= MIN_CODE_DIGITS and (is_record or _has_key_name(spec) or _matches_name(KEY_NAME, spec)):
        return "identifier"
    is_few = level_count <= min(MAX_DISTINCT, evidence.number_count / 2)
    is_uniform = len(evidence.digit_counts) == 1 and evidence.number_count >= MIN_KEY_ROWS
    is_named |= digit_count >= MIN_RECORD_DIGITS and is_uniform and is_record
    is_class = digit_count >= MIN_CLASS_DIGITS and is_uniform and _matches_name(CLASS_NAME, spec)
    if level_count > 2 and is_few and (is_named or is_class or spec.declared.is_nominal):
        is_sample = is_named and level_count >= MIN_SUBJECTS and not _matches_name(CODE_NAME, spec)
        return "subject" if is_sample or _matches_name(SUBJECT_NAME, spec) else "code"
    if level_count > 2 and is_named:
        return "identifier"
    return "identifier" if digit_count >= MIN_KEY_DIGITS and is_uniform and not is_amount else None


def _has_code_name(spec: ColumnSpec) -> bool:
    return _has_key_name(spec) or any(_matches_name(name, spec) for name in (SUBJECT_NAME, ENTITY_NAME, CODE_NAME))


def _has_key_name(spec: ColumnSpec) -> bool:
    names = (spec.name, spec.declared.label or "")
    return any(pattern.fullmatch(name) for pattern in (ID_NAME, REFERENCE_NAME) for name in names)


def _matches_name(pattern: re.Pattern[str], spec: ColumnSpec) -> bool:
    """Return whether `pattern` matches the words of the column's name or of its variable label."""
    return any(pattern.fullmatch(split_words(name)) for name in (spec.name, spec.declared.label or ""))


def is_identifier_name(name: str) -> bool:
    """Return whether `name` suggests an identifier or a row index. Distinct values alone are not sufficient."""
    return any(pattern.fullmatch(name) for pattern in (UNNAMED, ID_NAME, REFERENCE_NAME, INDEX_NAME))


def classify_integers(name: str, summary: ValueSummary, *, has_header: bool) -> Literal["identifier", "index"] | None:
    """Classify the integer column `name` from its `summary` as an identifier, a row index or neither.

    An identifier may have a few duplicates. An index has few gaps or, if `has_header`, may rise between restarts.
    """
    is_frame_index = has_header and (UNNAMED.fullmatch(name) or name in ("index", "level_0"))
    if is_frame_index and summary.increase_count >= max(3, 0.7 * summary.value_count):
        return "index"
    if not summary.extent or summary.distinct_count < max(3, 0.9 * summary.value_count):
        return None
    if ID_NAME.fullmatch(name):
        return "identifier"
    span = summary.extent.high - summary.extent.low
    has_few_gaps = summary.distinct_count == summary.value_count and span < 1.5 * summary.value_count
    if has_few_gaps or UNNAMED.fullmatch(name):
        return "index"
    return "identifier" if REFERENCE_NAME.fullmatch(name) else None


def classify_labels(summary: ValueSummary, present_count: int, level_count: int | None, row_count: int) -> Kind:
    """Classify a label column with `present_count` values in `row_count` rows. `level_count` is None if too large."""
    if not present_count:
        return "empty"
    is_prose = summary.space_count > 4 * summary.value_count or summary.character_count > 60 * summary.value_count
    if level_count is not None:
        is_mostly_unique = level_count >= 0.9 * present_count and level_count > 2
        if not (is_mostly_unique or (level_count > present_count / 2 and present_count >= 20)):
            return "text" if is_prose and level_count > 12 else "category"
    return "text" if is_prose or present_count < row_count / 2 else "identifier"
