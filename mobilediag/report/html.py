"""A scan as one HTML file. This module arranges the data; templates/scan.html.j2 shows it."""

from typing import NamedTuple

from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import counted, shape_text
from mobilediag.report import plots, wording
from mobilediag.report.answers import Answers
from mobilediag.report.answers.scan import Anchored, anchored, effect_text, scan_answers
from mobilediag.report.html_page import anchor_of, render_page
from mobilediag.results import MatrixCell, ModelResult, ScanRun
from mobilediag.target import BACKENDS


class CommandRow(NamedTuple):
    kind: str  # "Raster" or "Loop"
    node: str
    op_type: str
    repeats: int  # a Raster's regions, a Loop's iterations
    launches: int
    detail: str
    mnn_name: str


class ModelPage(NamedTuple):
    result: ModelResult
    prefix: str  # of its anchors
    answers: Answers
    findings: list[Anchored]
    plots: list[plots.Plot]
    commands: list[CommandRow]
    matrix: dict[str, list[MatrixCell]]  # by backend


def render(run: ScanRun) -> str:
    several = len(run.models) > 1
    pages = [_page(result, _prefix(result) if several else "") for result in run.models]
    pages.sort(key=lambda page: wording.LEVELS.index(page.answers.level))
    findings = [finding for result in run.models for finding in (*result.findings, *result.accepted)]
    kinds = {rule: {each.kind for each in own} for rule, own in grouped_by(lambda each: each.rule, findings).items()}
    return render_page(
        "scan.html.j2",
        run=run,
        pages=pages,
        overall=_overall(run, pages),
        kinds=kinds,
        backends=BACKENDS,
        effect=effect_text,
    )


def _prefix(result: ModelResult) -> str:
    """By the model and the target alone, so that a link holds when other files come and go."""
    return f"{anchor_of(result.path, wording.short_target(result.target))}-"


def _page(result: ModelResult, prefix: str) -> ModelPage:
    pictures = [plots.memory_use(result.memory)] if result.memory.timeline and result.memory.session_bytes else []
    pictures += [plots.placement(result.stretches)] if result.stretches else []
    matrix = grouped_by(lambda cell: cell.backend, result.matrix)
    answers = scan_answers(result, prefix)
    return ModelPage(result, prefix, answers, anchored(result, prefix), pictures, _commands(result), dict(matrix))


def _overall(run: ScanRun, pages: list[ModelPage]) -> Answers:
    files = {result.path for result in run.models}
    held = {result.path for result in run.models if wording.standing(result)[0] != "pass"}
    if not held:
        doubts = {page.result.path for page in pages if page.answers.level != "pass"}
        ship = f"Check {counted(len(doubts), 'model')} before you ship." if doubts else "All can ship."
    elif len(files) == 1:
        ship = "Don't ship it to every target yet."
    else:
        ship = f"Don't ship {len(held):,} of the {len(files):,} models yet."
    return Answers(*wording.run_standing(run), ship, f"{wording.run_tally(run)}.")


def _commands(result: ModelResult) -> list[CommandRow]:
    """The costliest first."""
    rows = []
    for raster in result.rasters:
        detail = shape_text(raster.shape) + ("" if raster.exact else ", counted before fusion")
        detail += f", {counted(raster.buffers, 'buffer')}" if raster.buffers else ""
        node = "".join(raster.nodes[:1])
        rows.append(
            CommandRow("Raster", node, raster.op_type, raster.regions, raster.launches, detail, raster.mnn_name)
        )
    for loop in result.loops:
        detail = f"{loop.kind}, {counted(loop.commands, 'command')}" + (", on the CPU" if loop.on_cpu else "")
        node = "".join(loop.nodes[:1])
        rows.append(CommandRow("Loop", node, loop.op_type, loop.iterations, loop.launches, detail, loop.mnn_name))
    return sorted(rows, key=lambda row: (-max(row.launches, row.repeats), -row.launches))
