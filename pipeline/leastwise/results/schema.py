"""The JSON Schema of `results.json`, which is published as docs/results.schema.json."""

from typing import Any

from leastwise.results.results import SCHEMA_VERSION, get_results_adapter


def build_results_schema() -> dict[str, Any]:
    """Return the JSON Schema of the present format, with every field required."""
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Leastwise results"}
    schema: dict[str, Any] = head | get_results_adapter().json_schema(mode="serialization") | head
    schema["properties"]["schema_version"]["const"] = SCHEMA_VERSION
    for record in (schema, *schema["$defs"].values()):
        record["required"] = list(record["properties"])
        for field in record["properties"].values():
            field.pop("title", None)
            field.pop("default", None)  # Every field is always written, and NaN is not JSON.
    return schema
