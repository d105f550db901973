"""A scan as text that a person reads in ten seconds."""

from collections.abc import Iterator, Sequence

from mobilediag.base.phrases import listed, shape_text
from mobilediag.report import wording
from mobilediag.report.terminal import inert, labelled, labelled_lines, styled, table, wrapped
from mobilediag.results import Comparison, Finding, Measurement, ModelResult, Place, ScanRun, TensorInfo
from mobilediag.target import BACKENDS, releases

_MOST_PLACES = 5
_MOST_ROWS = 10


def render(run: ScanRun, with_matrix: bool = True) -> str:
    several = len(run.models) > 1
    # The line on standard error says all there is to say about a lone file that can't be read.
    blocks = [list(_model(result, with_matrix)) for result in run.models if several or result.verdict != "error"]
    blocks.append([f"{styled('notice', 'warning')} {wrapped(notice, 7)}" for notice in run.notices])
    blocks.append([styled(wording.run_tally(run), run.verdict)] if several else [])
    return inert("\n".join("\n".join(block) + "\n" for block in blocks if block))


def _model(result: ModelResult, with_matrix: bool) -> Iterator[str]:
    heading = f"{styled(result.verdict.upper(), result.verdict)} {styled(result.path)}:"
    if result.verdict == "error":
        yield f"{heading} {wrapped(result.error, 2)}"
        return
    yield f"{heading} {wording.tally(result)}"
    yield labelled("target", wording.target_text(result.target))
    if gate := wording.gate_text(result):
        yield labelled("gate", gate)
    if result.format == "mnn":
        yield labelled("file", result.producer)
    yield labelled("inputs", _tensors(result.inputs))
    if result.format == "mnn":
        yield labelled("outputs", _tensors(result.outputs))
    if assumed := wording.assumed(result):
        yield labelled("assumed", f"{assumed}; set with --dim or --shape")
    yield labelled("totals", wording.totals_text(result.totals))
    yield from (labelled("notice", notice) for notice in result.notices)
    if result.comparison:
        yield from _comparison(result.comparison, result)
    accepted = [labelled("accepted", wording.accepted_text(finding)) for finding in result.accepted]
    yield from _at_most(accepted, labelled("", "and {:,} more"))
    if result.measurement:
        yield from _measurement(result.measurement)
    for finding in result.findings:
        yield ""
        yield from _finding(finding, result.fix_command)
    if result.matrix and with_matrix:
        yield ""
        for conclusion in result.conclusions:
            lines = wording.conclusion_lines(conclusion, result.target.mnn)
            yield from (labelled("" if row else conclusion.platform, line) for row, line in enumerate(lines))
        yield ""
        yield from table(
            ("backend", "MNN", "regions", "launches", "buffers", "on CPU", "worst Raster", "", "faults"),
            [
                (BACKENDS[cell.backend], releases.describe(cell.releases), cell.regions, cell.launches, cell.buffers,
                 cell.on_cpu, cell.worst_raster, cell.severity or "", listed(cell.errors, 2))
                for cell in result.matrix
            ],
        )  # fmt: skip


def _at_most(lines: list[str], rest: str) -> list[str]:
    return lines if len(lines) <= _MOST_ROWS else [*lines[:_MOST_ROWS], rest.format(len(lines) - _MOST_ROWS)]


def _tensors(tensors: Sequence[TensorInfo]) -> str:
    return listed([f"{t.name} {shape_text(t.shape)} {t.dtype} {t.layout}".strip() for t in tensors]) or "none"


def _comparison(comparison: Comparison, result: ModelResult) -> Iterator[str]:
    yield labelled("baseline", f"{comparison.baseline}: {wording.comparison_text(comparison, result)}")
    yield from labelled_lines("improved", _at_most(wording.improvements(comparison), "and {:,} more"))


def _finding(finding: Finding, fix_command: str) -> Iterator[str]:
    yield f"{styled(finding.severity, finding.severity)} {styled(finding.rule)}"
    yield f"  {wrapped(finding.message, 2)}"
    # A note needs no action, so it stays short.
    shown = finding.places[: 1 if finding.severity == "note" else _MOST_PLACES]
    lines = [line for place in shown for line in _place(place, finding)]
    if len(finding.places) > len(shown):
        lines.append(f"and {len(finding.places) - len(shown):,} more")
    yield from labelled_lines("at", lines)
    if finding.cost:
        yield labelled("cost", finding.cost)
    if finding.growth:
        yield labelled("size", "; ".join(finding.growth))
    if finding.upgrade:
        yield labelled("upgrade", wording.upgrade_text(finding))
    if finding.suggestion:
        yield labelled("change", finding.suggestion.summary)
        yield from labelled_lines("onnx", finding.suggestion.onnx.splitlines())
        yield from labelled_lines("pytorch", finding.suggestion.pytorch.splitlines())
    if finding.fixable and fix_command:
        yield from labelled_lines("fix", [f"{wording.after_fix(finding)}, with:", fix_command])


def _place(place: Place, finding: Finding) -> Iterator[str]:
    parts = [place.node, f"({place.change})" if place.change else "", wording.signature(place)]
    parts.append(wording.place_size(place, finding))
    if "_raster_" in place.mnn_name:
        parts.append(f"(in MNN's log: {place.mnn_name})")
    yield "  ".join(filter(None, parts))
    if place.source:
        yield f"  {wording.source_text(place.source)}"


def _measurement(measurement: Measurement) -> Iterator[str]:
    yield labelled("measured", wording.measured_text(measurement))
    rows = wording.measured_rows(measurement)
    differing = [row for row in rows if row.predicted != row.measured]
    if rows:
        yield ""
        yield from table(
            ("predicted", "measured", "node", "in MNN's log"),
            [
                (_regions(row.predicted), _regions(row.measured), "".join(row.nodes[:1]), row.mnn_name)
                for row in differing[:_MOST_ROWS] or rows[:3]
            ],
        )


def _regions(count: int | None) -> int | str:
    return "no Raster" if count is None else count
