"""A finding and its places."""

from collections.abc import Sequence

from mobilediag.base.phrases import counted, listed, shape_text
from mobilediag.base.rule_pages import all_rules
from mobilediag.results import (
    Finding,
    ModelResult,
    Place,
    SourceLine,
)

_MOST_OPERANDS = 3  # all of a Where's, whose last is the one that MNN gets wrong


def title(finding: Finding) -> str:
    """The problem in plain words."""
    return all_rules()[finding.rule].title if finding.rule in all_rules() else finding.rule


def amount(count: int, unit: str) -> str:
    """`unit` is a plural."""
    return counted(count, {"axes": "axis", "launches": "launch"}.get(unit, unit.removesuffix("s")), unit)


def upgrade_text(finding: Finding, result: ModelResult) -> str:
    if not result.upgrade and any(each.severity == "error" for each in result.findings):
        return f"MNN {finding.upgrade} or later cures this finding, but the model would still fail there."
    return f"MNN {finding.upgrade} or later cures this with no change to the model."


def other_release(finding: Finding, result: ModelResult) -> str:
    """` on MNN 2.8.2`, where the finding's figures are for another release than the totals."""
    return f" on MNN {finding.releases[0]}" if finding.releases and result.target.mnn not in finding.releases else ""


def growth_sentences(growth: Sequence[str]) -> list[str]:
    return [f"Its size {'is ' if line.startswith('unknown') else ''}{line}." for line in growth]


def source_text(source: SourceLine) -> str:
    return f"{source.file}:{source.line}  {source.code}".rstrip()


def callers(finding: Finding) -> list[SourceLine]:
    """The user's own lines that lead to the places in a library."""
    return list(dict.fromkeys(each.source.caller for each in finding.places if each.source and each.source.caller))


def after_fix(finding: Finding) -> str:
    """`532,480 regions -> 0 at all 3 places`, by the largest of the places that `fix` rewrites."""
    fixed = [place for place in finding.places if place.count_after_fix is not None]
    before, after = {place.count for place in fixed}, {place.count_after_fix or 0 for place in fixed}
    effect = "repaired"
    if max(before) and finding.unit:
        old, new = (f"{'up to ' if len(counts) > 1 else ''}{max(counts):,}" for counts in (before, after))
        effect = f"{old} {finding.unit} -> {new}"
    if len(fixed) < len(finding.places):
        return f"{effect} at {len(fixed):,} of {len(finding.places):,} places"
    return effect + {1: "", 2: " at both places"}.get(len(fixed), f" at all {len(fixed):,} places")


def signature(place: Place) -> str:
    """`[1,64,1,1], [4] -> [1,64,8,8]`."""
    if place.output is None:
        return ""
    operands = [*map(shape_text, place.inputs[:_MOST_OPERANDS]), *(["..."] if place.inputs[_MOST_OPERANDS:] else [])]
    return f"{', '.join(operands)} -> {shape_text(place.output)}".strip()


def place_size(place: Place, finding: Finding) -> str:
    """What is particular to a place, unless the message says it already."""
    if place.detail and place.detail not in finding.message:
        return place.detail
    if place.count and finding.unit and f"{place.count:,}" not in finding.message:
        return amount(place.count, finding.unit)
    return ""


def annotation(result: ModelResult, finding: Finding, places: Sequence[Place]) -> list[str]:
    """A finding at some of its places, as the lines of a message that stands alone."""
    lines = [finding.message]
    if places:
        named = [f"{place.node} ({place.change})" if place.change else place.node for place in places]
        lines.append(f"At {listed(named)} in {result.path}.")
    if places and (source := places[0].source):
        lines.append(f"From {source_text(source)}")
    lines += [finding.cost, *growth_sentences(finding.growth)]
    if finding.upgrade:
        lines.append(upgrade_text(finding, result))
    if finding.suggestion:
        lines.append(finding.suggestion.summary)
    if finding.fixable and result.fix_command:
        lines.append(f"Fix ({after_fix(finding)}): {result.fix_command}")
    return list(filter(None, lines))
