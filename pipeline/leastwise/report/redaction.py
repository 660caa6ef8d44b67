"""The copy of results.json that a PDF embeds, without the rows and absorbed levels that it does not print."""

import hashlib
import json
from dataclasses import replace

from leastwise.results.results import Results
from leastwise.settings import Settings

SOURCE_HASH_KEY = "redacted_from"  # Only a redacted copy has it: the SHA-256 of the whole results.json.


def redact_results(results: Results, settings: Settings) -> Results:
    """Return `results` without the records of the sections that `settings` omit, and without the stored effects.

    No section prints the effect of every absorbed level, and a level is often a person.
    """
    if not settings.select_sections(["influence"]) or results.ols.perfect_fit:
        results = replace(results, influence=replace(results.influence, rows=()))
    if not settings.select_sections(["influence"]):
        results = replace(results, furthest=())
    if not settings.select_sections(["data"]):
        decisions = tuple(replace(decision, examples=()) for decision in results.data.decisions)
        results = replace(results, data=replace(results.data, decisions=decisions))
    if absorbed := results.absorbed:
        is_printed = settings.select_sections(["coefficients"])
        factors = (factor if is_printed else replace(factor, first_singletons=()) for factor in absorbed.factors)
        factors = (f if is_printed and not f.redundant else replace(f, lowest=(), highest=()) for f in factors)
        model = replace(results.model, fixed_effects={})
        results = replace(results, absorbed=replace(absorbed, factors=tuple(factors)), model=model)
    return results


def serialize_redacted(results: Results, settings: Settings, content: bytes) -> bytes:
    """Return `content`, the JSON of `results`, or its redacted copy if `redact_results` removes anything."""
    if (copy := redact_results(results, settings)) is results or (redacted := copy.to_json()) == content:
        return content
    return json.dumps(json.loads(redacted) | {SOURCE_HASH_KEY: hashlib.sha256(content).hexdigest()}, indent=1).encode()
