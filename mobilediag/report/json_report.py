"""Results as JSON. docs/json.md describes the format."""

import json
from dataclasses import is_dataclass
from typing import Any

from mobilediag.results import Finding, ModelResult, ScanRun
from mobilediag.target import Target

SCHEMA = 1


def _fields(value: object) -> dict[str, Any]:
    if isinstance(value, Target):
        return {name: field for name, field in vars(value).items() if name != "pinned"}
    if not is_dataclass(value):
        raise TypeError(f"{type(value).__name__} has no JSON form")
    fields = {
        name: getattr(value, name) for name, f in value.__dataclass_fields__.items() if f.metadata.get("json", True)
    }
    if isinstance(value, Finding):
        fields |= {"nodes": value.nodes, "fixable": value.fixable}
    if isinstance(value, ModelResult):
        fields["judged_releases"] = value.target.judged_releases
    return fields


def to_json(**content: object) -> str:
    """A document of any command's results, which are dataclasses."""
    return json.dumps({"schema": SCHEMA, **content}, default=_fields) + "\n"


def render(run: ScanRun) -> str:
    return to_json(verdict=run.verdict, notices=run.notices, models=run.models)
