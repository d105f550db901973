"""MNN's converter renames an inner tensor to its index where two got one name, and so can take an output's name.

That hits the numbers by which PyTorch's TorchScript exporter calls unnamed outputs. Which numbers are taken depends on
every pass of the converter, so no scan can tell. The cause is in MNN's ReIndexTensor.cpp.
"""

from mobilediag.base.phrases import listed
from mobilediag.formats.onnx.wire import load_without_weights
from mobilediag.formats.onnx.writer import save_with_weights
from mobilediag.operations.prepared import PreparedModel
from mobilediag.operations.verify.attempts import Attempt
from mobilediag.operations.verify.trial import Trial
from mobilediag.run_results import Problem
from mobilediag.runtime.errors import ConvertError, MnnRunError
from mobilediag.runtime.runs import Feeds

_ADVICE = "Export it with names for its outputs, as with `output_names` in torch.onnx.export."


def only_numbered_are_wrong(attempt: Attempt) -> bool:
    return bool(attempt.wrong) and all(output.name.isdecimal() for output in attempt.wrong)


def taken_names(prepared: PreparedModel, trial: Trial, expected: Feeds, attempt: Attempt) -> Problem | None:
    """The problem, if the wrong outputs are called by numbers and come out right under other names."""
    if not only_numbered_are_wrong(attempt):
        return None
    names = {output.name: f"output {output.name}" for output in attempt.wrong}
    try:
        got = trial.engine.run(trial.convert(_renamed(prepared, names)), prepared.feeds).outputs
    except (ConvertError, MnnRunError):
        return None
    wanted = {name: expected[name] for name in names}
    actual = {old: got[new] for old, new in names.items() if new in got}
    if not all(output.passed for output in trial.judged(prepared, prepared.file, prepared.feeds, wanted, actual)):
        return None
    message = (
        f"MNN's converter gives the name {listed(list(map(repr, names)))} to an inner tensor, and drops the output"
    )
    if trial.uses_forms:  # they shift the indices
        message += ", at least in the copy that avoids this machine's own faults"
    return Problem(attempt.kind, message, advice=_ADVICE, cause="output name")


def _renamed(prepared: PreparedModel, names: dict[str, str]) -> str:
    model, copy = load_without_weights(prepared.file), prepared.engine.scratch(".onnx", standing_for=prepared.file)
    for info in model.graph.output:
        info.name = names.get(info.name, info.name)
    for tensors in (each for node in model.graph.node for each in (node.input, node.output)):
        tensors[:] = [names.get(name, name) for name in tensors]
    save_with_weights(model, prepared.file, copy)
    return copy
