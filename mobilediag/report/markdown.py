"""A scan as Markdown, for a job summary or a pull request comment."""

from collections.abc import Iterator, Sequence

from mobilediag.base.phrases import counted, printable
from mobilediag.report import markup, wording
from mobilediag.report.answers.scan import blocking_answers
from mobilediag.results import Finding, ModelResult, Place, ScanRun

_MOST_CHARACTERS = 60_000  # GitHub refuses a comment of more than 65,536
_MOST_ROWS = 100
_MOST_PLACES = 10
_MARKS = {"pass": "✅ pass", "warning": "⚠️ not ready", "fail": "❌ fail", "error": "⛔ error"}


def render(run: ScanRun) -> str:
    results = sorted(run.models, key=lambda result: wording.LEVELS.index(wording.standing(result)[0]))
    blocks = [f"## mobilediag: {wording.run_tally(run)}", _overview(results)]
    blocks += [f"> {markup.prose(notice)}" for notice in run.notices]
    blocks += [block for result in results for block in _model(result)]
    report = ""
    for block in blocks:
        if len(report) + len(block) > _MOST_CHARACTERS:
            return f"{report}The rest is too long for a comment. `--html` and `--format json` show everything.\n"
        report += f"{block}\n\n"
    return report[:-1]


def _overview(results: Sequence[ModelResult]) -> str:
    rows = []
    for result in results[:_MOST_ROWS]:
        counts = (f"{n:,}{wording.totals_release(result)}" for n in (result.totals.regions, result.totals.launches))
        memory = wording.peak_text(result.memory) + wording.unmeasured(result.memory.evidence)
        scanned = ("not scanned", "", "", "") if result.error else (wording.tally(result), *counts, memory)
        name, target = markup.code(result.path).replace("|", "\\|"), wording.short_target(result.target)
        rows.append((_MARKS[wording.standing(result)[0]], name, target, *scanned))
    header = "Verdict", "Model", "Target", "Findings", "Regions", "Launches", "Memory"
    rest = f"\n\nAnd {len(results) - len(rows):,} more." if len(results) > len(rows) else ""
    return markup.table(header, ["---"] * 4 + ["---:"] * 3, rows) + rest


def _model(result: ModelResult) -> Iterator[str]:
    remarks = [f"Could not be scanned: {result.error}"] if result.error else []
    remarks += wording.remarks(result)
    if remarks or result.findings or result.conclusions:
        yield f"### {markup.code(result.path)} on {wording.short_target(result.target)}"
    if facts := blocking_answers(result).facts():
        yield markup.facts(facts)
    if remarks:
        yield "\n".join(f"- {markup.prose(remark)}" for remark in remarks)
    for finding in result.findings:
        yield from _finding(finding, result)
    for conclusion in result.conclusions:
        lines = wording.conclusion_lines(conclusion, result.target.mnn)
        yield from (f"#### Backends on {conclusion.platform}", "\n".join(f"- {markup.prose(line)}" for line in lines))


def _finding(finding: Finding, result: ModelResult) -> Iterator[str]:
    yield f"#### {finding.severity.capitalize()}: {markup.prose(wording.title(finding))} ({markup.code(finding.rule)})"
    yield markup.prose(
        " ".join(filter(None, [finding.message, finding.cost, *wording.growth_sentences(finding.growth)]))
    )
    places = [_place(place, finding) for place in finding.places[:_MOST_PLACES]]
    if len(finding.places) > len(places):
        places.append(f"- and {counted(len(finding.places) - len(places), 'more place')}")
    places += [f"- called from {markup.code(wording.source_text(line))}" for line in wording.callers(finding)]
    if places:
        yield "\n".join(places)
    if finding.upgrade:
        yield wording.upgrade_text(finding, result)
    if suggestion := finding.suggestion:
        yield f"**Change:** {markup.prose(suggestion.summary)}"
        yield from (
            markup.code_block(code, kind)
            for code, kind in ((suggestion.onnx, ""), (suggestion.pytorch, "python"))
            if code
        )
    if finding.fixable and result.fix_command:
        yield f"**Fix** ({wording.after_fix(finding)}):"
        yield markup.code_block(printable(result.fix_command), "sh")


def _place(place: Place, finding: Finding) -> str:
    parts = [markup.code(place.node) + (f" **({place.change})**" if place.change else "")]
    parts += [markup.code(shapes) for shapes in [wording.signature(place)] if shapes]
    parts += [markup.prose(size) for size in [wording.place_size(place, finding)] if size]
    if place.source:
        parts += [f"in {markup.code(place.module)}"] if place.module else []
        parts.append(f"from {markup.code(wording.source_text(place.source))}")
    return f"- {', '.join(parts)}"
