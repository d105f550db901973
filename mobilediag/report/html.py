"""A scan as one HTML file. This module arranges the data; templates/scan.html.j2 shows it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from mobilediag.base.phrases import counted, shape_text
from mobilediag.report import wording
from mobilediag.report.html_page import render_page
from mobilediag.results import Finding, MatrixCell, ModelResult, ScanRun
from mobilediag.target import BACKENDS, releases

_MOST_RECOMMENDATIONS = 3


class Recommendation(NamedTuple):
    """One thing to do first."""

    title: str
    action: str
    level: str = "note"
    anchor: str = ""
    command: str = ""
    why: str = ""


class CommandRow(NamedTuple):
    kind: str  # "Raster" or "Loop"
    node: str
    op_type: str
    repeats: int  # a Raster's regions, a Loop's iterations
    launches: int
    detail: str
    mnn_name: str


class MatrixRow(NamedTuple):
    releases: tuple[str, ...]
    cells: list[tuple[MatrixCell, int]]  # those that start in this row, each with the rows that it spans


class ModelPage(NamedTuple):
    result: ModelResult
    prefix: str  # of its anchors
    headline: str
    findings: list[tuple[str, Finding]]  # each with its anchor
    recommendations: list[Recommendation]
    commands: list[CommandRow]
    matrix: list[MatrixRow]


def render(run: ScanRun) -> str:
    several = len(run.models) > 1
    pages = [_page(result, f"m{number}-" if several else "") for number, result in enumerate(run.models, 1)]
    rules = {finding.rule for result in run.models for finding in (*result.findings, *result.accepted)}
    return render_page("scan.html.j2", run=run, pages=pages, rule_names=rules, backends=BACKENDS)


def _page(result: ModelResult, prefix: str) -> ModelPage:
    numbers, findings = Counter[str](), []
    for finding in result.findings:
        numbers[finding.rule] += 1
        findings.append((f"{prefix}{finding.rule}-{numbers[finding.rule]}", finding))
    recommendations = _recommendations(result, findings)
    return ModelPage(
        result, prefix, _headline(result), findings, recommendations, _commands(result), _matrix(result.matrix)
    )


def _headline(result: ModelResult) -> str:
    if result.verdict == "error":
        return "This file could not be scanned."
    errors = sum(finding.severity == "error" for finding in result.findings)
    warnings = sum(finding.severity == "warning" for finding in result.findings)
    noun = "new or larger problem" if result.comparison else "problem"
    if errors:
        return f"{counted(errors, noun)} to fix before this ships" + (
            f", and {warnings:,} to look at." if warnings else "."
        )
    if result.verdict == "fail":
        return f"{wording.tally(result).capitalize()}, which this project doesn't allow."
    if warnings:
        return f"Nothing blocks this model, but {counted(warnings, f'{noun} deserves', f'{noun}s deserve')} a look."
    if result.accepted:
        return "Nothing new: the known problems are accepted."
    return f"No problem found for {result.target.label}."


def _recommendations(result: ModelResult, findings: Sequence[tuple[str, Finding]]) -> list[Recommendation]:
    """The worst finding of each rule, then what would make the verdict surer."""
    recommendations: dict[str, Recommendation] = {}
    for anchor, finding in findings:
        if finding.rule in recommendations or (finding.severity == "note" and result.fail_on != "note"):
            continue
        command = ""
        if finding.fixable and result.fix_command:
            shown = any(earlier.command for earlier in recommendations.values())
            command = "" if shown else result.fix_command
            action = "The same command repairs it." if shown else "Run this to write a repaired copy of the model."
        else:
            action = finding.suggestion.summary if finding.suggestion else "See the finding for what happens."
        if finding.upgrade:
            action = f"Upgrade MNN to {finding.upgrade} or later. Or {action[0].lower()}{action[1:]}"
        why = " ".join(re.split(r"(?<=\.) ", text)[0] for text in (finding.message, finding.cost))
        recommendations[finding.rule] = Recommendation(
            wording.title(finding), action, finding.severity, anchor, command, why
        )
    further = []
    if wording.assumed(result):
        further.append(
            Recommendation("Scan at your app's input sizes", "Some sizes are guesses. Set them with --dim or --shape.")
        )
    if not result.target.pinned and any(f.releases and result.target.mnn not in f.releases for f in result.findings):
        further.append(
            Recommendation(
                "Find out which MNN your app links", "Only some releases are hit. Scan with --mnn to judge just yours."
            )
        )
    return [*recommendations.values(), *further][:_MOST_RECOMMENDATIONS]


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


def _matrix(cells: Sequence[MatrixCell]) -> list[MatrixRow]:
    """A row for each run of releases in which no backend changes. Backends are the columns, so that it fits a phone."""
    starts = {cell.releases[0] for cell in cells}
    number, row_of = -1, {}
    for release in releases.known() if cells else ():
        number += release in starts
        row_of[release] = number
    return [
        MatrixRow(run, [(c, row_of[c.releases[-1]] - row + 1) for c in cells if c.releases[0] == run[0]])
        for row, members in groupby(row_of, row_of.__getitem__)
        for run in [tuple(members)]
    ]
