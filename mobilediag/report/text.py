"""A scan as text that a person reads in ten seconds."""

from collections.abc import Iterator, Sequence

from mobilediag import releases
from mobilediag.phrases import counted, listed, shape_text
from mobilediag.report.terminal import labelled, labelled_lines, styled, table, wrapped
from mobilediag.results import SEVERITIES, Finding, Measurement, ModelResult, Place, TensorInfo
from mobilediag.target import BACKENDS

_MOST_PLACES = 4
_MOST_ROWS = 10


def render(results: Sequence[ModelResult]) -> str:
    return "\n".join("\n".join(_model(result)) + "\n" for result in results if result.verdict != "error")


def _model(result: ModelResult) -> Iterator[str]:
    counts = [(level, sum(finding.severity == level for finding in result.findings)) for level in SEVERITIES]
    tally = ", ".join(counted(count, level) for level, count in counts if count) or "no findings"
    yield f"{styled(result.verdict.upper(), result.verdict)} {styled(result.path)}: {tally}"
    target, totals = result.target, result.totals
    scope = "" if target.pinned else f" (regions judged on {releases.describe(target.judged_releases)})"
    yield labelled("target", f"{target.label}, MNN {target.mnn}{scope}")
    if result.format == "mnn":
        yield labelled("file", result.producer)
    yield labelled("inputs", _tensors(result.inputs))
    if result.format == "mnn":
        yield labelled("outputs", _tensors(result.outputs))
    if assumed := [f"{axis.name}={axis.size}" for axis in result.free_axes if axis.assumed]:
        yield labelled("assumed", f"{listed(assumed)}; set with --dim or --shape")
    rasters = f"{counted(totals.regions, 'region')} in {counted(totals.rasters, 'Raster')}"
    yield labelled(
        "totals", f"{rasters}, {counted(totals.loops, 'Loop')}, {counted(totals.launches, 'launch', 'launches')}"
    )
    yield from (labelled("notice", notice) for notice in result.notices)
    if result.measurement:
        yield from _measurement(result.measurement)
    for finding in result.findings:
        yield ""
        yield from _finding(finding)
    if result.matrix:
        yield ""
        yield from table(
            ("backend", "MNN", "regions", "launches", "buffers", "on CPU", "worst Raster", ""),
            [
                (BACKENDS[cell.backend], releases.describe(cell.releases), cell.regions, cell.launches, cell.buffers,
                 cell.on_cpu, cell.worst_raster, cell.severity or "")
                for cell in result.matrix
            ],
        )  # fmt: skip


def _tensors(tensors: Sequence[TensorInfo]) -> str:
    return listed([f"{t.name} {shape_text(t.shape)} {t.dtype} {t.layout}".strip() for t in tensors]) or "none"


def _finding(finding: Finding) -> Iterator[str]:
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
        yield labelled("upgrade", f"MNN {finding.upgrade} or later cures this with no change to the model.")
    if finding.suggestion:
        yield labelled("change", finding.suggestion.summary)
        yield from labelled_lines("onnx", finding.suggestion.onnx.splitlines())
        yield from labelled_lines("pytorch", finding.suggestion.pytorch.splitlines())


def _place(place: Place, finding: Finding) -> Iterator[str]:
    parts = [place.node]
    if place.output is not None:
        parts.append(f"{', '.join(map(shape_text, place.inputs[:2]))} -> {shape_text(place.output)}")
    if place.detail and place.detail not in finding.message:
        parts.append(place.detail)
    elif place.count and finding.unit and f"{place.count:,}" not in finding.message:
        parts.append(f"{place.count:,} {finding.unit}")
    if place.mnn_name.partition("_raster_")[1]:
        parts.append(f"(in MNN's log: {place.mnn_name})")
    yield "  ".join(parts)
    if place.source:
        yield f"  {place.source.file}:{place.source.line}  {place.source.code}".rstrip()


def _measurement(measurement: Measurement) -> Iterator[str]:
    if measurement.measured_regions is None:
        yield labelled("measured", f"nothing: MNN {measurement.mnn} failed")
        return
    differing = [row for row in measurement.rasters if row.predicted != row.measured]
    agreement = f"{counted(len(differing), 'Raster')} differ" if differing else "every Raster agrees"
    counts = f"{counted(measurement.measured_regions, 'region')}, {measurement.predicted_regions:,} predicted"
    yield labelled("measured", f"on MNN {measurement.mnn}: {counts}; {agreement}")
    rows = sorted(differing or measurement.rasters, key=lambda row: -max(row.predicted or 0, row.measured or 0))
    if rows:
        yield ""
        yield from table(
            ("predicted", "measured", "node", "in MNN's log"),
            [
                (row.predicted or 0, row.measured or 0, "".join(row.nodes[:1]), row.mnn_name)
                for row in rows[: _MOST_ROWS if differing else 3]
            ],
        )
