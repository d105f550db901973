"""The sentences that several formats share, so that they all say the same."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import bytes_text, counted, flops_text, listed, shape_text
from mobilediag.base.rule_pages import all_rules
from mobilediag.results import (
    SEVERITIES,
    BackendVerdict,
    Comparison,
    Conclusion,
    Finding,
    MeasuredRaster,
    Measurement,
    Memory,
    ModelResult,
    Place,
    ScanRun,
    SourceLine,
    Startup,
    Totals,
)
from mobilediag.target import BACKENDS, Target, modes_text, releases

_MOST_OPERANDS = 3  # all of a Where's, whose last is the one that MNN gets wrong


class Quantity(NamedTuple):
    label: str
    text: Callable[[int], str] = "{:,}".format


# By the keys of `ModelResult.quantities`.
QUANTITIES = {
    "regions": Quantity("regions"),
    "launches": Quantity("launches"),
    "on_cpu": Quantity("commands on the CPU"),
    "flops": Quantity("arithmetic", flops_text),
    "session_bytes": Quantity("memory", bytes_text),
    "programs": Quantity("programs to compile"),
    "trials": Quantity("tuning trials"),
}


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


_TOO_LARGE = {None: "", "warning": ", too much for a small phone", "error": ", too much for most phones"}


def title(finding: Finding) -> str:
    """The problem in plain words."""
    return all_rules()[finding.rule].title if finding.rule in all_rules() else finding.rule


def target_text(target: Target) -> str:
    scope = "" if target.pinned else f" (regions judged on {releases.describe(target.judged_releases)})"
    return f"{target.label}, MNN {target.mnn}{scope}{modes_text(target.changed_modes)}"


def short_target(target: Target) -> str:
    release = f"MNN {target.mnn}" if target.pinned else "any MNN release"
    return f"{target.label}, {release}{modes_text(target.changed_modes)}"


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


def amount(count: int, unit: str) -> str:
    """`unit` is a plural."""
    return counted(count, {"axes": "axis", "launches": "launch"}.get(unit, unit.removesuffix("s")), unit)


def totals_text(totals: Totals) -> str:
    rasters = f"{counted(totals.regions, 'region')} in {counted(totals.rasters, 'Raster')}"
    launches = counted(totals.launches, "launch", "launches")
    return f"{rasters}, {counted(totals.loops, 'Loop')}, {launches}, {flops_text(totals.flops)}"


def _ranked_backends(conclusion: Conclusion, release: str) -> list[BackendVerdict]:
    """The best first. The CPU is named only where no GPU runs the model wholly."""
    verdicts = sorted(
        conclusion.backends,
        key=lambda v: (v.memory_severity == "error", release not in v.wholly_on_gpu, bool(v.errors), v.on_cpu),
    )
    has_gpu = release in verdicts[0].wholly_on_gpu
    return [verdict for verdict in verdicts if not (has_gpu and verdict.backend == "cpu")]


def conclusion_rows(conclusion: Conclusion, release: str) -> list[tuple[str, str, str]]:
    """The level, the backends and their outcome. Backends that fare alike share a row."""
    alike = grouped_by(lambda verdict: _outcome(verdict, release), _ranked_backends(conclusion, release))
    return [
        (level, listed([BACKENDS[verdict.backend] for verdict in verdicts]), text)
        for (level, text), verdicts in alike.items()
    ]


def memory_text(memory: Memory) -> str:
    """`148.7 MB: 59.6 MB weights, 36.7 MB activations, 52.4 MB scratch`."""
    parts = {"weights": memory.weights, "activations": memory.activations, "scratch": memory.scratch}
    split = ", ".join(f"{bytes_text(size)} {part}" for part, size in parts.items() if size)
    total = ("" if memory.complete else "at least ") + bytes_text(memory.session_bytes)
    return total + (split and f": {split}") + (" (read from MNN's source)" if memory.evidence == "source" else "")


def startup_text(startup: Startup) -> str:
    """Empty where a session has nothing to prepare."""
    parts = [f"{counted(startup.programs, 'program')} compiled"] if startup.programs else []
    if startup.trials:
        parts.append(f"{counted(startup.tuned_kernels, 'kernel')} tuned in {counted(startup.trials, 'trial')}")
    parts += [f"{bytes_text(startup.repacked_bytes)} repacked"] if startup.repacked_bytes else []
    return ", ".join(parts) + (" (read from MNN's source)" if startup.programs and startup.evidence == "source" else "")


def conclusion_lines(conclusion: Conclusion, release: str) -> list[str]:
    return [f"{BACKENDS[each.backend]} {_outcome(each, release)[1]}" for each in _ranked_backends(conclusion, release)]


def _outcome(verdict: BackendVerdict, release: str) -> tuple[str, str]:
    if verdict.errors:
        elsewhere = f" It runs right {_on_releases(verdict.right_on)}." if verdict.right_on else ""
        return "error", f"fails on MNN {release}: {listed(verdict.errors, 3)}.{elsewhere}"
    level = verdict.memory_severity or ("warning" if verdict.on_cpu else "pass")
    size = f"It takes {bytes_text(verdict.session_bytes)} on {release}{_TOO_LARGE[verdict.memory_severity]}."
    if release in verdict.wholly_on_gpu:
        return level, f"runs it right and wholly on the GPU {_on_releases(verdict.wholly_on_gpu)}. {size}"
    text = f"runs it right {_on_releases(verdict.right_on)}"
    if verdict.on_cpu:
        text += f", but on {release} leaves {counted(verdict.on_cpu, 'command')} to the CPU"
    text += f"; wholly on the GPU {_on_releases(verdict.wholly_on_gpu)}." if verdict.wholly_on_gpu else "."
    return level, f"{text} {size}"


def _on_releases(chosen: tuple[str, ...]) -> str:
    since = next((release for release in chosen if set(releases.between(release)) <= set(chosen)), None)
    if since is None:
        return f"on MNN {releases.describe(chosen)}"
    return "on every release" if since == releases.known()[0] else f"from MNN {since}"


def gate_text(result: ModelResult) -> str:
    """What decided the verdict, where that is not the default."""
    level = {"error": "", "never": "no finding fails", "warning": "warnings fail too", "note": "every finding fails"}
    return "; ".join(filter(None, [result.config and f"configured by {result.config}", level[result.fail_on]]))


def assumed(result: ModelResult) -> str:
    """`batch=1 and height=224`, or nothing."""
    sizes = [f"{axis.name}={axis.size}" for axis in result.free_axes if axis.assumed]
    return listed(sizes, most=len(sizes))


def remarks(result: ModelResult) -> list[str]:
    """What a reader must know to weigh the verdict, for the formats without a header."""
    lines = [f"Sizes assumed: {sizes}; set them with --dim or --shape."] if (sizes := assumed(result)) else []
    lines += result.notices
    if result.measurement:
        lines.append(f"Measured {measured_text(result.measurement)}.")
    if result.comparison:
        lines.append(f"Against {result.comparison.baseline}: {comparison_text(result.comparison, result)}.")
        improved = improvements(result.comparison)
        lines += [f"Improved: {listed(improved)}."] if improved else []
    return lines + [f"Accepted: {accepted_text(finding)}" for finding in result.accepted]


def measured_text(measurement: Measurement) -> str:
    if measurement.measured_regions is None:
        return f"nothing on MNN {measurement.mnn}; the finding engine-failure says why"
    differing = sum(row.predicted != row.measured for row in measurement.rasters)
    agreement = counted(differing, "Raster differs", "Rasters differ") if differing else "every Raster agrees"
    counts = f"{counted(measurement.measured_regions, 'region')}, {measurement.predicted_regions:,} predicted"
    text = f"on MNN {measurement.mnn}: {counts}; {agreement}"
    if measurement.measured_bytes is None or measurement.predicted_bytes is None:
        return text
    measured, predicted = bytes_text(measurement.measured_bytes), bytes_text(measurement.predicted_bytes)
    if measurement.memory_backend == "cpu":
        return f"{text}; {measured} on this CPU in floats, {predicted} predicted for ARM"
    return f"{text}; {measured} on {BACKENDS[measurement.memory_backend]}, {predicted} predicted"


def measured_rows(measurement: Measurement) -> list[MeasuredRaster]:
    """Those that differ first, then the largest."""
    return sorted(
        measurement.rasters, key=lambda r: (r.predicted == r.measured, -max(r.predicted or 0, r.measured or 0))
    )


def comparison_text(comparison: Comparison, result: ModelResult) -> str:
    """`1 grew, 2 gone; regions 19 -> 40`."""
    kinds = [change.kind for change in comparison.changes]
    parts = [", ".join(f"{kinds.count(kind):,} {kind}" for kind in dict.fromkeys(kinds)) or "no finding changed"]
    for name, (label, text) in QUANTITIES.items():
        before, now = getattr(comparison, name, None), result.quantities[name]
        if before is not None and text(before) != text(now):
            parts.append(f"{label} {text(before)} -> {text(now)}")
    return "; ".join(parts)


def improvements(comparison: Comparison) -> list[str]:
    return [
        f"{change.rule}{change.node and f' at {change.node}'} "
        + (f"is gone ({change.detail})" if change.kind == "gone" else f"shrank {change.detail}")
        for change in comparison.changes
        if change.kind in ("shrank", "gone")
    ]


def accepted_text(finding: Finding) -> str:
    most = max((place.count for place in finding.places), default=0)
    size = f", {amount(most, finding.unit)}" if most and finding.unit else ""
    where = f" at {listed(finding.nodes, 5)}" if finding.places else ""
    why = f"ignored: {finding.reason}" if finding.accepted_by == "ignore" else "in the baseline"
    return f"{finding.rule} ({finding.severity}{size}){where}; {why}"


def upgrade_text(finding: Finding, result: ModelResult) -> str:
    if not result.upgrade and any(each.severity == "error" for each in result.findings):
        return f"MNN {finding.upgrade} or later cures this finding, but the model would still fail there."
    return f"MNN {finding.upgrade} or later cures this with no change to the model."


def other_release(finding: Finding, result: ModelResult) -> str:
    """` on MNN 2.8.2`, where the finding's figures are for another release than the totals."""
    return f" on MNN {finding.releases[0]}" if finding.releases and result.target.mnn not in finding.releases else ""


def totals_release(result: ModelResult) -> str:
    """` on MNN 3.6.1`, where a finding gives figures for another release."""
    return f" on MNN {result.target.mnn}" if any(other_release(each, result) for each in result.findings) else ""


def growth_sentences(finding: Finding) -> list[str]:
    return [f"Its size {'is ' if line.startswith('unknown') else ''}{line}." for line in finding.growth]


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
    lines += [finding.cost, *growth_sentences(finding)]
    if finding.upgrade:
        lines.append(upgrade_text(finding, result))
    if finding.suggestion:
        lines.append(finding.suggestion.summary)
    if finding.fixable and result.fix_command:
        lines.append(f"Fix ({after_fix(finding)}): {result.fix_command}")
    return list(filter(None, lines))
