"""A scan as GitHub Actions workflow commands, which show as annotations."""

from collections.abc import Iterator, Sequence

from mobilediag.base.phrases import printable
from mobilediag.report import wording
from mobilediag.report.sites import Repository
from mobilediag.results import ModelResult, ScanRun

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def render(run: ScanRun) -> str:
    repository = Repository()
    lines = [line for result in run.models for line in _model(result, repository)]
    lines += [_command("warning", [notice], title="mobilediag") for notice in run.notices]
    return "\n".join([*lines, f"mobilediag: {wording.run_tally(run)}", ""])


def _model(result: ModelResult, repository: Repository) -> Iterator[str]:
    model, target = repository.relative(result.path), wording.short_target(result.target)
    if result.verdict == "error":
        yield _command("error", [f"{result.path}: {result.error}"], file=model, title="The model could not be scanned")
    for finding in result.findings:
        for site in repository.sites(result, finding):
            message = wording.annotation(result, finding, site.places)
            title = f"{finding.rule} on {target}"
            yield _command(_LEVELS[finding.severity], message, file=site.file, line=site.line, title=title)
    if remarks := wording.remarks(result):
        yield _command("notice", remarks, file=model, title=f"{result.path} on {target}")


def _command(level: str, lines: Sequence[str], **properties: str | int | None) -> str:
    escaped = {name: _data(str(value)).replace(":", "%3A").replace(",", "%2C") for name, value in properties.items()}
    settings = ",".join(f"{name}={value}" for name, value in escaped.items() if properties[name] is not None)
    return f"::{level} {settings}::{'%0A'.join(map(_data, lines))}"


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")
