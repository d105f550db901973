"""A scan as GitHub Actions workflow commands, which show as annotations."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import counted, listed, printable
from mobilediag.report import wording
from mobilediag.report.sites import Repository
from mobilediag.results import ModelResult, ScanRun

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_MOST_OF_A_LEVEL = 10  # GitHub drops the rest of a step's annotations without a word


class _Annotation(NamedTuple):
    level: str
    rank: tuple[int, int]  # which site of its finding, then which finding of its model
    command: str


def render(run: ScanRun) -> str:
    repository = Repository()
    annotations = [annotation for result in run.models for annotation in _model(result, repository)]
    annotations += [
        _Annotation("warning", (-1, 0), _command("warning", [notice], title="mobilediag")) for notice in run.notices
    ]
    ranked = grouped_by(lambda annotation: annotation.level, sorted(annotations, key=lambda each: each.rank))
    room = dict.fromkeys(_LEVELS.values(), _MOST_OF_A_LEVEL)
    if any(len(group) > _MOST_OF_A_LEVEL for group in ranked.values()):
        room["notice"] -= 1  # for the one that says so
    lines = [each.command for level in room for each in ranked.get(level, [])[: room[level]]]
    if rest := [counted(count, level) for level in room if (count := len(ranked.get(level, [])[room[level] :]))]:
        message = f"Left out {listed(rest)}: GitHub shows ten of each level. --sarif and --html hold them all."
        lines.append(_command("notice", [message], title="mobilediag"))
    return "\n".join([*lines, f"mobilediag: {wording.run_tally(run)}", ""])


def _model(result: ModelResult, repository: Repository) -> Iterator[_Annotation]:
    model, target = repository.relative(result.path), wording.short_target(result.target)
    if result.verdict == "error":
        message = [f"{result.path}: {result.error}"]
        yield _Annotation(
            "error", (-1, 0), _command("error", message, file=model, title="The model could not be scanned")
        )
    for number, finding in enumerate(result.findings):
        level, title = _LEVELS[finding.severity], f"{finding.rule} on {target}"
        for repeat, site in enumerate(repository.sites(result, finding)):
            message = wording.annotation(result, finding, site.places)
            command = _command(level, message, file=site.file, line=site.line, title=title)
            yield _Annotation(level, (repeat, number), command)
    if remarks := wording.remarks(result):
        yield _Annotation("notice", (0, 0), _command("notice", remarks, file=model, title=f"{result.path} on {target}"))


def _command(level: str, lines: Sequence[str], **properties: str | int | None) -> str:
    escaped = {name: _data(str(value)).replace(":", "%3A").replace(",", "%2C") for name, value in properties.items()}
    settings = ",".join(f"{name}={value}" for name, value in escaped.items() if properties[name] is not None)
    return f"::{level} {settings}::{'%0A'.join(map(_data, lines))}"


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")
