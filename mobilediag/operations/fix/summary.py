"""From the scans before and after, and the proof, to what `fix` returns."""

import os
from collections.abc import Sequence

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import bytes_text, command_line
from mobilediag.checks.support.unanalysed_ops import without_repeats
from mobilediag.fix_results import FixResult, OtherTarget, Outcome, ReleaseCost, Rewritten
from mobilediag.operations.fix.left import left_by_scans, left_in_half
from mobilediag.operations.fix.proving import REQUANTISING, Proved
from mobilediag.operations.scan.summary import summarise
from mobilediag.results import ModelResult
from mobilediag.rewrites.engine.choose import shown_target
from mobilediag.rewrites.engine.describe import suggestion
from mobilediag.rewrites.engine.repair import Revision, Scan
from mobilediag.target import Target
from mobilediag.target.converter import split_options

_NOTICED_BYTES = 16_000_000  # of growth in memory


def add_proof(result: FixResult, proved: Proved) -> None:
    result.proof, result.large_values, result.on_mnn = proved.proof, proved.large_values, proved.on_mnn
    result.notices += proved.notices
    result.left += left_in_half(proved.on_mnn, proved.obstacle)
    verdicts = {result.verdict, *(run.verdict for run in proved.on_mnn)}
    if not proved.is_equal:
        result.outcome, result.verdict = "disproved", "fail"
    elif verdicts != {"pass"}:
        result.verdict = "fail" if "fail" in verdicts else "error"


def name_output(result: FixResult, output: str, requantised: set[Target]) -> None:
    scans = [result.after, *(other.after for other in result.other_targets)]
    result.output = output
    for scan in scans:
        scan.path = output
    for run in result.on_mnn:
        run.path = output
    if result.verdict == "pass":
        options = [scan.target.converter + (REQUANTISING if scan.target in requantised else ()) for scan in scans]
        result.commands = _converter_commands(output, options)


def _converter_commands(output: str, options: Sequence[Sequence[str]]) -> list[str]:
    """One for each distinct set of options, each with a file of its own."""
    distinct = dict.fromkeys(tuple(word for option in split_options(words) for word in option) for words in options)
    stem = os.path.splitext(output)[0]
    files = (f"{stem}{f'-{number}' if number > 1 else ''}.mnn" for number, _ in enumerate(distinct, 1))
    return [
        command_line(["MNNConvert", "-f", "ONNX", "--modelFile", output, "--MNNModel", file, *words])
        for file, words in zip(files, distinct, strict=True)
    ]


def fix_result(start: Revision, end: Revision, notices: list[str], if_changed: Outcome) -> FixResult:
    pairs = list(zip(start.scans, end.scans, strict=True))
    first, *others = (OtherTarget(_summarised(old), _summarised(new)) for old, new in pairs)
    passes = all(scans.after.verdict == "pass" for scans in (first, *others))
    outcome = "unchanged" if end.model.proto is start.model.proto else if_changed
    result = FixResult(first.before.path, None, "pass" if passes else "fail", outcome, first.before, first.after)
    result.notices, result.left, result.other_targets = notices, left_by_scans(end), others
    for finding, place, choice, origin, _ in end.applied:
        result.rewrites.append(
            Rewritten(
                origin.name, origin.op_type, finding.rule, choice.rewrite, finding.unit, place.count, choice.left,
                choice.draft.exact, suggestion(choice.draft), place.source,
            )
        )  # fmt: skip
    for old, new in pairs:
        target = old.analysis.target
        shown = [shown_target(item.finding, old.analysis.target).mnn for item in end.applied if item.target == target]
        for release in dict.fromkeys((*shown, target.mnn)):
            regions, launches, buffers, on_cpu, memory = zip(
                _totals(old.analysis, release), _totals(new.analysis, release), strict=True
            )
            result.costs.append(ReleaseCost(release, regions, launches, buffers, on_cpu, target.backend, memory))
        if notice := _memory_notice(old.analysis, new.analysis):
            result.notices.append(notice)
    return result


def _summarised(scan: Scan) -> ModelResult:
    return summarise(scan.analysis, without_repeats(scan.findings))


def _totals(analysis: Analysis, release: str) -> tuple[int, ...]:
    there = analysis.on_release(release)
    totals = there.totals
    return totals.regions, totals.launches, totals.buffers, totals.on_cpu, there.memory.session_bytes


def _memory_notice(old: Analysis, new: Analysis) -> str:
    """Unanalysed ops make the first figure a lower bound, so then a larger one shows no growth."""
    before, after = old.memory.session_bytes, new.memory.session_bytes
    if old.totals.unanalysed or after - before <= max(before // 4, _NOTICED_BYTES):
        return ""
    return f"The rewrites raise the memory on {old.target.label} from {bytes_text(before)} to {bytes_text(after)}."
