"""Which backend to use."""

from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import bytes_text, counted, listed
from mobilediag.report.wording.costs import unmeasured
from mobilediag.results import (
    BackendVerdict,
    Conclusion,
)
from mobilediag.target import BACKENDS, releases

_TOO_LARGE = {None: "", "warning": ", too much for a small phone", "error": ", too much for most phones"}


def conclusion_rows(conclusion: Conclusion, release: str) -> list[tuple[str, str, str]]:
    """The level, the backends and their outcome. Backends that fare alike share a row."""
    alike = grouped_by(lambda verdict: _outcome(verdict, release), _ranked_backends(conclusion, release))
    return [
        (level, listed([BACKENDS[verdict.backend] for verdict in verdicts]), text)
        for (level, text), verdicts in alike.items()
    ]


def conclusion_lines(conclusion: Conclusion, release: str) -> list[str]:
    return [f"{BACKENDS[each.backend]} {_outcome(each, release)[1]}" for each in _ranked_backends(conclusion, release)]


def _ranked_backends(conclusion: Conclusion, release: str) -> list[BackendVerdict]:
    """The best first. The CPU is named only where no GPU runs the model wholly."""
    verdicts = sorted(
        conclusion.backends,
        key=lambda each: (
            bool(each.errors), each.memory_severity == "error", release not in each.wholly_on_gpu, each.on_cpu,
            each.session_bytes,
        ),
    )  # fmt: skip
    has_gpu = release in verdicts[0].wholly_on_gpu
    return [verdict for verdict in verdicts if not (has_gpu and verdict.backend == "cpu")]


def _outcome(verdict: BackendVerdict, release: str) -> tuple[str, str]:
    if verdict.errors:
        elsewhere = f" It runs right {_on_releases(verdict.right_on)}." if verdict.right_on else ""
        return "error", f"fails on MNN {release}: {listed(verdict.errors, 3)}.{elsewhere}"
    level = verdict.memory_severity or ("warning" if verdict.on_cpu else "pass")
    memory = f"{bytes_text(verdict.session_bytes)} on {release}{unmeasured(verdict.memory_evidence)}"
    size = f"It takes {memory}{_TOO_LARGE[verdict.memory_severity]}."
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
