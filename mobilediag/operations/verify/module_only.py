"""A model that is right in a Module may still be one that an app's Session refuses."""

from collections.abc import Iterator, Sequence

from mobilediag.checks import run_checks
from mobilediag.checks.support.needs_module_api import RULE, USE_MODULE
from mobilediag.gate.config import Ignore
from mobilediag.operations.prepared import PreparedModel
from mobilediag.operations.verify.attempts import Attempt
from mobilediag.operations.verify.predicted import not_ignored
from mobilediag.operations.verify.trial import Trial
from mobilediag.results import Finding
from mobilediag.run_results import Problem
from mobilediag.runtime.errors import MnnRunError
from mobilediag.runtime.runs import Device
from mobilediag.target import Target

_MESSAGE = "A Session refuses this model, and only MNN's Module API runs it"


def module_only(
    prepared: PreparedModel, trial: Trial, attempt: Attempt, target: Target, ignores: Sequence[Ignore]
) -> Iterator[Problem]:
    if not attempt.run or attempt.run.api != "Module":
        return
    findings = [finding for finding in run_checks(prepared.analysis, [RULE]) if finding.kind == RULE]
    # The package turns to a Module only once a Session has refused. The tool has nothing else.
    if trial.engine.kind == "tools" and not (findings and _session_refuses(prepared, trial)):
        return
    if findings := not_ignored(prepared, target, findings or [Finding(RULE, "warning", _MESSAGE)], ignores):
        places = [place for finding in findings for place in finding.places]
        nodes = tuple(dict.fromkeys(place.node for place in places))
        yield Problem("needs-module", _MESSAGE, next(iter(places), None), USE_MODULE, "warning", nodes, rule=RULE)


def _session_refuses(prepared: PreparedModel, trial: Trial) -> bool:
    """On the installed MNN's CPU, since the reasons lie before any backend."""
    assert trial.file
    shapes = {name: array.shape for name, array in prepared.feeds.items()}
    try:
        prepared.engine.session_memory(trial.file, shapes, Device())
    except MnnRunError:
        return True
    return False
