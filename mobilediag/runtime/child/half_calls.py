"""The emulation's calls into MNN. They run in the child process."""

from mobilediag.runtime.half.emulator import Emulator
from mobilediag.runtime.half.script import Emulated, Script, Traced
from mobilediag.runtime.half.tracing import FloatRun, Tracer
from mobilediag.runtime.half.weights import round_weights
from mobilediag.runtime.runs import Array, Feeds


def pin(path: str, pinned_path: str, feeds: Feeds) -> dict[str, Array]:
    from mobilediag.runtime.child.mnn_freeze import write_pinned

    return write_pinned(path, pinned_path, feeds)


def emulate(path: str, copy: str, feeds: Feeds, script: Script) -> Emulated:
    """`copy` is a scratch path for the model with rounded weights."""
    from mobilediag.runtime.child.mnn_stepping import run_stepwise

    emulator = Emulator(script, round_weights(path, copy, script))
    return Emulated(run_stepwise(copy, feeds, emulator.before, emulator.after), list(emulator.float_sums))


def trace(path: str, copy: str, feeds: Feeds, script: Script) -> Traced:
    from mobilediag.runtime.child.mnn_stepping import run_stepwise

    floats = FloatRun(script)
    in_floats = run_stepwise(path, feeds, floats.before, floats.after)
    tracer = Tracer(script, round_weights(path, copy, script), floats)
    tracer.traced.in_floats = in_floats
    tracer.traced.outputs = run_stepwise(copy, feeds, tracer.before, tracer.after)
    return tracer.traced
