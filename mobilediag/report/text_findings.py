"""A model's findings as text, in as much detail as there is room for."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mobilediag.report import wording
from mobilediag.report.terminal import dim, labelled, labelled_lines, styled, wrapped
from mobilediag.results import SEVERITIES, Finding, ModelResult, Place, Severity


class _Detail(NamedTuple):
    places: int | None = 5  # of a finding
    code: bool = True  # of a change that the user must make
    code_of_fix: bool = True  # of one that `fix` makes
    in_full: Sequence[Severity] = SEVERITIES  # the others get their message alone
    cost: bool = True


_EVERYTHING = _Detail(places=None)
_BRIEF = _Detail(1, code=False, code_of_fix=False)
_LESS_AND_LESS = (
    _Detail(),
    _Detail(code_of_fix=False),
    _Detail(3, code_of_fix=False, in_full=("error", "warning")),
    _Detail(1, code_of_fix=False, in_full=("error", "warning")),
    _BRIEF._replace(in_full=("error", "warning")),
    _BRIEF._replace(in_full=("error",)),
    _BRIEF._replace(in_full=("error",), cost=False),
    _BRIEF._replace(in_full=()),
)


def finding_lines(result: ModelResult, room: int | None) -> list[str]:
    """The fullest form that fits `room` lines, or else the shortest."""
    lines: list[str] = []
    for detail in (_EVERYTHING,) if room is None else _LESS_AND_LESS:
        lines = list(_findings(result, detail))
        if room is None or sum(line.count("\n") + 1 for line in lines) <= room:
            break
    return lines


def _findings(result: ModelResult, detail: _Detail) -> Iterator[str]:
    findings, fix_command = result.findings, result.fix_command
    shortened, after_a_full_one = not detail.code_of_fix, True
    for finding in findings:
        in_full = finding.severity in detail.in_full
        heading = f"{styled(finding.severity, finding.severity)} {styled(finding.rule)}"
        if in_full or after_a_full_one:
            yield ""
        if in_full:
            yield heading
            yield from _body(finding, result, detail)
        else:
            label = f"{finding.severity} {finding.rule}"
            yield heading + wrapped(f"{label}: {finding.message}", 2).removeprefix(label)
        after_a_full_one = in_full
    if shortened:
        yield ""
        if fix_command and any(finding.fixable for finding in findings):
            yield from labelled_lines("fix", [fix_command])
        yield dim("Shortened; --verbose or --html shows every place and the code of each change.")


def _body(finding: Finding, result: ModelResult, detail: _Detail) -> Iterator[str]:
    yield f"  {wrapped(finding.message, 2)}"
    # A note needs no action, so it stays short.
    shown = finding.places[: 1 if finding.severity == "note" and detail.places else detail.places]
    lines = list(_places(shown, finding))
    if len(finding.places) > len(shown):
        lines.append(f"and {len(finding.places) - len(shown):,} more")
    yield from labelled_lines("at", lines)
    if finding.cost and detail.cost:
        yield labelled("cost", finding.cost)
    if finding.growth and detail.cost:
        yield labelled("size", "; ".join(finding.growth))
    if finding.upgrade:
        yield labelled("upgrade", wording.upgrade_text(finding, result))
    fixable = finding.fixable and result.fix_command
    if suggestion := finding.suggestion:
        yield labelled("change", suggestion.summary)
        if detail.code_of_fix if fixable else detail.code:
            yield from labelled_lines("onnx", suggestion.onnx.splitlines())
            yield from labelled_lines("pytorch", suggestion.pytorch.splitlines())
    if fixable and detail.code_of_fix:
        yield from labelled_lines("fix", [f"{wording.after_fix(finding)}, with:", result.fix_command])
    elif fixable:
        yield labelled("fix", f"{wording.after_fix(finding)}, with the command below")


def _places(places: Sequence[Place], finding: Finding) -> Iterator[str]:
    """Layers of one kind share their line of code, which is given once."""
    said = set()
    for place in places:
        parts = [place.node, f"({place.change})" if place.change else "", wording.signature(place)]
        parts.append(wording.place_size(place, finding))
        if "_raster_" in place.mnn_name:
            parts.append(f"(in MNN's log: {place.mnn_name})")
        yield "  ".join(filter(None, parts))
        if (source := place.source) and source not in said:
            yield f"  {f'in {place.module}, ' if place.module else ''}{wording.source_text(source)}"
            if source.caller and source.caller not in said:
                yield f"  called from {wording.source_text(source.caller)}"
            said |= {source, source.caller}
