"""A scan as SARIF 2.1.0, for code scanning."""

import json
import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from mobilediag.base.phrases import printable
from mobilediag.base.rule_pages import all_rules
from mobilediag.report import wording
from mobilediag.report.rule_text import rule_page
from mobilediag.report.sites import Repository, Site
from mobilediag.results import Finding, ModelResult, ScanRun

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_MOST_NODES = 100  # of one result
_UNREADABLE = "unreadable-model"
Json = dict[str, Any]


def render(run: ScanRun) -> str:
    repository = Repository()
    found = [(result, finding) for result in run.models for finding in _findings(result)]
    rules = sorted({*all_rules(), *(finding.rule for _, finding in found)})
    notifications = [entry for result in run.models for entry in _notifications(result, repository)]
    notifications += [{"level": "warning", "message": _message([notice])} for notice in run.notices]
    results = [
        _result(result, finding, site, repository) | {"ruleIndex": rules.index(finding.rule)}
        for result, finding in found
        for site in repository.sites(result, finding)
    ]
    driver = {"name": "mobilediag", "version": version("mobilediag"), "rules": list(map(_rule, rules))}
    # GitHub rejects the whole upload of a run that didn't succeed, with the findings of the other models.
    invocation = {"executionSuccessful": True, "toolExecutionNotifications": notifications}
    runs = [{"tool": {"driver": driver}, "invocations": [invocation], "results": _distinct(results)}]
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": runs}, indent=2) + "\n"


def _findings(result: ModelResult) -> list[Finding]:
    if result.verdict == "error":
        return [Finding(_UNREADABLE, "error", f"{result.path} could not be scanned: {result.error}")]
    return result.findings


def _rule(name: str) -> Json:
    if name not in all_rules():
        return {"id": name, "shortDescription": {"text": name.replace("-", " ").capitalize()}}
    rule = all_rules()[name]
    return {
        "id": name,
        "shortDescription": {"text": rule.title},
        "fullDescription": {"text": rule.summary},
        "help": dict.fromkeys(("text", "markdown"), rule_page(name)),
    }


def _message(lines: Sequence[str]) -> Json:
    # Even plain SARIF text has links, `[text](target)`, and placeholders, `{0}`. Brackets alone are harmless.
    text = "\n".join(map(printable, lines)).replace("](", "\\](")
    return {"text": re.sub(r"\{(\d+)\}", r"{{\1}}", text)}


def _physical(file: str, line: int | None = None) -> Json:
    uri = quote(file, errors="backslashreplace")
    if re.match(r"/|[A-Za-z]:/", file):
        uri = f"file:///{uri.lstrip('/').replace('%3A', ':', 1)}"
    # GitHub needs a line even in a binary file.
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line or 1}}}


def _result(result: ModelResult, finding: Finding, site: Site, repository: Repository) -> Json:
    model, target = repository.relative(result.path), result.target
    scope = target.backend, target.pinned and target.mnn, *target.changed_modes.items()
    location = _physical(site.file, site.line)
    if nodes := list(dict.fromkeys(place.node for place in site.places)):
        location["logicalLocations"] = [{"name": node, "kind": "node"} for node in nodes[:_MOST_NODES]]
    lines = [*wording.annotation(result, finding, site.places), f"Target: {wording.short_target(target)}."]
    if sizes := wording.assumed(result.free_axes):
        lines.append(f"Sizes assumed: {sizes}.")
    place = min((place.key for place in site.places), default=finding.unit)
    entry: Json = {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": _message(lines),
        "locations": [location],
        "partialFingerprints": ascii((model, *scope, finding.rule, place)),
        "properties": {"model": model, "backend": target.backend, "mnn": target.mnn, **target.changed_modes},
    }
    if site.line:
        entry["relatedLocations"] = [{"id": 0, **_physical(model), "message": {"text": "The exported model."}}]
    if result.comparison:
        entry["baselineState"] = "updated" if any(p.change.startswith("grew") for p in site.places) else "new"
    return entry


def _distinct(results: list[Json]) -> list[Json]:
    """Turn each result's identity into fingerprints, numbering those that share one."""
    seen: dict[str, int] = {}
    for entry in results:
        identity = entry["partialFingerprints"]
        seen[identity] = seen.get(identity, 0) + 1
        fingerprint = f"{sha256(identity.encode()).hexdigest()[:16]}:{seen[identity]}"
        # GitHub reads only the second, and would otherwise hash the model's first bytes for every finding alike.
        entry["partialFingerprints"] = {"mobilediagPlace/v1": fingerprint, "primaryLocationLineHash": fingerprint}
    return results


def _notifications(result: ModelResult, repository: Repository) -> Iterator[Json]:
    where = [_physical(repository.relative(result.path))]
    if result.verdict == "error":
        yield {"level": "error", "message": _message([f"{result.path}: {result.error}"]), "locations": where}
    for remark in wording.remarks(result):
        yield {"level": "note", "message": _message([f"{result.path}: {remark}"]), "locations": where}
