"""A verdict, and what it holds for."""

from collections.abc import Sequence

from mobilediag.base.phrases import counted, listed
from mobilediag.ir.sizes import FreeAxis
from mobilediag.results import (
    SEVERITIES,
    ModelResult,
    ScanRun,
)
from mobilediag.target import Target, modes_text, releases

LEVELS = "error", "fail", "warning", "pass"  # of a standing, the worst first
_NOT_READY = "warning", "not ready"


def standing(result: ModelResult) -> tuple[str, str]:
    """The level and the label of the verdict. Where no finding may fail the scan, an error is still no pass."""
    if result.verdict == "pass" and any(finding.severity == "error" for finding in result.findings):
        return _NOT_READY
    return result.verdict, result.verdict


def run_standing(run: ScanRun) -> tuple[str, str]:
    if run.verdict == "pass" and _NOT_READY in map(standing, run.models):
        return _NOT_READY
    return run.verdict, run.verdict


def tally(result: ModelResult) -> str:
    """`1 error, 2 warnings, 1 accepted`."""
    counts = [(level, sum(finding.severity == level for finding in result.findings)) for level in SEVERITIES]
    parts = [counted(count, level) for level, count in counts if count]
    if result.accepted:
        return f"{', '.join(parts) or 'nothing new'}, {len(result.accepted):,} accepted"
    return ", ".join(parts) or "no findings"


def run_tally(run: ScanRun) -> str:
    """`3 models: 1 passed, 1 failed, 1 could not be scanned`."""
    words = {"pass": "passed", "warning": "not ready", "fail": "failed", "error": "could not be scanned"}
    counts = {word: sum(standing(model)[0] == level for model in run.models) for level, word in words.items()}
    files = len({model.path for model in run.models})
    subject = counted(files, "model") + ("" if files == len(run.models) else f", {len(run.models):,} scans")
    return f"{subject}: {', '.join(f'{count:,} {word}' for word, count in counts.items() if count)}"


def exact_target(target: Target) -> str:
    """Of a run, which is on one release whether or not the user named it."""
    return f"{target.label}, MNN {target.mnn}{modes_text(target.changed_modes)}"


def target_text(target: Target) -> str:
    scope = "" if target.pinned else f" (regions judged on {releases.describe(target.judged_releases)})"
    return f"{target.label}, MNN {target.mnn}{scope}{modes_text(target.changed_modes)}"


def short_target(target: Target) -> str:
    release = f"MNN {target.mnn}" if target.pinned else "any MNN release"
    return f"{target.label}, {release}{modes_text(target.changed_modes)}"


def gate_text(result: ModelResult) -> str:
    """What decided the verdict, where that is not the default."""
    level = {"error": "", "never": "no finding fails", "warning": "warnings fail too", "note": "every finding fails"}
    return "; ".join(filter(None, [result.config and f"configured by {result.config}", level[result.fail_on]]))


def assumed(axes: Sequence[FreeAxis]) -> str:
    """`batch=1 and height=224`, or nothing."""
    sizes = list(dict.fromkeys(f"{axis.name}={axis.size}" for axis in axes if axis.assumed))
    return listed(sizes, most=len(sizes))


def assumed_facts(axes: Sequence[FreeAxis]) -> list[tuple[str, str]]:
    return [("assumed", f"{sizes}; set with --dim or --shape")] if (sizes := assumed(axes)) else []
