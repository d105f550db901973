"""A scan as text that a person reads in ten seconds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import bytes_text, flops_text, listed, printable, shape_text
from mobilediag.report import wording
from mobilediag.report.answers.scan import blocking_answers
from mobilediag.report.terminal import facts, inert, labelled, labelled_lines, styled, table, wrapped
from mobilediag.report.text_findings import finding_lines
from mobilediag.results import SEVERITIES, Comparison, Measurement, ModelResult, ScanRun, TensorInfo
from mobilediag.target import BACKENDS, releases

_MOST_LINES = 45  # of one model: a screenful
_MOST_ROWS = 10


def render(run: ScanRun, with_matrix: bool = True, quiet: bool = False, verbose: bool = False) -> str:
    several = len(run.models) > 1
    # The line on standard error says all there is to say about a lone file that can't be read.
    results = [result for result in run.models if several or result.verdict != "error"]
    if quiet:
        results = [_only_failures(result) for result in results if result.verdict != "pass"]
    brief = [result for result in results if several and not verbose and _needs_one_line(result, with_matrix)]
    said = set(map(id, brief))
    blocks = [list(_model(result, with_matrix, verbose)) for result in results if id(result) not in said]
    blocks.append(list(map(_one_line, brief)))
    notices = dict.fromkeys([*_shared_notices(brief), *([] if quiet else run.notices)])
    blocks.append([f"{styled('notice', 'warning')} {wrapped(notice, 7)}" for notice in notices])
    blocks.append([styled(wording.run_tally(run), wording.run_standing(run)[0])] if several and results else [])
    return inert("\n".join("\n".join(block) + "\n" for block in blocks if block))


def _only_failures(result: ModelResult) -> ModelResult:
    failing = SEVERITIES[: SEVERITIES.index(result.fail_on) + 1] if result.fail_on != "never" else ()
    return replace(
        result, accepted=[], findings=[finding for finding in result.findings if finding.severity in failing]
    )


def _needs_one_line(result: ModelResult, with_matrix: bool) -> bool:
    """It passes without an error, and holds nothing that an option asked to see."""
    asked = result.measurement or (with_matrix and result.matrix)
    return result.verdict == "pass" and not asked and all(finding.severity != "error" for finding in result.findings)


def _one_line(result: ModelResult) -> str:
    rules = list(dict.fromkeys(finding.rule for finding in (*result.findings, *result.accepted)))
    parts = [wording.tally(result) + (f" ({listed(rules, 3)})" if rules else "")]
    parts += [f"assumed {sizes}"] if (sizes := wording.assumed(result.free_axes)) else []
    if result.comparison and (improved := wording.improvements(result.comparison)):
        parts.append(f"{len(improved):,} improved")
    heading = f"{styled('PASS', 'pass')} {styled(result.path)} on {printable(wording.short_target(result.target))}"
    return f"{heading}: {printable('; '.join(parts))}"


def _shared_notices(results: Sequence[ModelResult]) -> Iterator[str]:
    pairs = [(notice, result.path) for result in results for notice in result.notices]
    for notice, alike in grouped_by(lambda pair: pair[0], pairs).items():
        yield f"{listed(list(dict.fromkeys(path for _, path in alike)), 3)}: {notice}"


def _model(result: ModelResult, with_matrix: bool, verbose: bool) -> Iterator[str]:
    level, label = wording.standing(result)
    heading = f"{styled(label.upper(), level)} {styled(result.path)}:"
    if result.verdict == "error":
        yield f"{heading} {wrapped(result.error, 2)}"
        return
    head = [f"{heading} {wording.tally(result)}", *facts(blocking_answers(result).facts()), *_facts(result, verbose)]
    room = _MOST_LINES - sum(line.count("\n") + 1 for line in head)
    yield from head
    yield from finding_lines(result, None if verbose else room)
    if result.matrix and with_matrix:
        yield from _matrix(result)


def _facts(result: ModelResult, verbose: bool) -> Iterator[str]:
    yield labelled("target", wording.target_text(result.target))
    if gate := wording.gate_text(result):
        yield labelled("gate", gate)
    if result.format == "mnn":
        yield labelled("file", result.producer)
    yield labelled("inputs", _tensors(result.inputs))
    if result.format == "mnn":
        yield labelled("outputs", _tensors(result.outputs))
    yield from facts(wording.assumed_facts(result.free_axes))
    yield labelled("totals", wording.totals_text(result.totals) + wording.totals_release(result))
    yield labelled("memory", wording.memory_text(result.memory))
    if startup := wording.startup_text(result.startup):
        yield labelled("start-up", startup)
    if verbose:
        yield from labelled_lines("app code", result.startup.app_code.splitlines())
        yield from labelled_lines("modules", _modules(result))
    yield from (labelled("notice", notice) for notice in result.notices)
    if result.comparison:
        yield from _comparison(result.comparison, result)
    accepted = [labelled("accepted", wording.accepted_text(finding)) for finding in result.accepted]
    yield from _at_most(accepted, labelled("", "and {:,} more"))
    if result.measurement:
        yield from _measurement(result.measurement)


def _modules(result: ModelResult) -> list[str]:
    return [
        f"{share.name or wording.NO_MODULE}  {flops_text(share.flops)}, {bytes_text(share.session_bytes)}"
        for breakdown in result.breakdowns[:1]
        for share in wording.heaviest(breakdown, _MOST_ROWS)
    ]


def _matrix(result: ModelResult) -> Iterator[str]:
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
