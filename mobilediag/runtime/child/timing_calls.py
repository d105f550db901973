"""The measurements behind `profile`. They run in the child process."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mobilediag.runtime.child.mnn_calls import list_commands, open_traceable
from mobilediag.runtime.child.serve import RefusedError, SessionRefusedError
from mobilediag.runtime.child.stopwatch import Steps, time_once, time_repeatedly
from mobilediag.runtime.runs import Device, Feeds, Phases, TracedCommand

if TYPE_CHECKING:
    from mobilediag.runtime.child.mnn_runners import Runner, SessionRunner


def run_steps(runner: "Runner") -> Steps:
    return {"copy_in": runner.copy_in, "submit": runner.submit, "wait": runner.wait, "copy_out": runner.copy_out}


def time_mnn(path: str, feeds: Feeds, device: Device, warmup: int, runs: int) -> Phases:
    from mobilediag.runtime.child.mnn_runners import ModuleRunner, SessionRunner

    shapes = {name: array.shape for name, array in feeds.items()}
    runner: Runner
    try:
        start = time.perf_counter()
        runner = session = SessionRunner(path, device)
        startup = {"load": (time.perf_counter() - start) * 1000}
        startup |= time_once({"create_session": session.create, "resize": lambda: session.resize(shapes)})
    except SessionRefusedError:
        start = time.perf_counter()
        runner = ModuleRunner(path, device)
        startup = {"load": (time.perf_counter() - start) * 1000}
    runner.prepare(feeds)
    startup["first_run"] = sum(time_once(run_steps(runner)).values())
    return Phases(runner.api, startup, {**time_repeatedly(run_steps(runner), warmup, runs)}, warmup)


def time_commands(path: str, feeds: Feeds, device: Device, runs: int) -> list[tuple[TracedCommand, float]]:
    """Each command's median milliseconds, less what the callbacks themselves take."""
    runner, feeds = open_traceable(path, device, {name: array.shape for name, array in feeds.items()}, feeds)
    commands = list_commands(runner)
    runner.prepare(feeds)
    laps = [_lap(runner, compute=True) for _ in range(runs + 1)][1:]
    overheads = [_lap(runner, compute=False) for _ in range(min(runs, 3))]
    times = np.maximum(np.median(laps, axis=0) - np.min(overheads, axis=0), 0)
    return list(zip(commands, map(float, times), strict=True))


def _lap(runner: "SessionRunner", compute: bool) -> list[float]:
    import MNN

    times = []
    start = 0.0
    on_gpu = runner.device.target.backend != "cpu"

    def before(*_: object) -> bool:
        nonlocal start
        start = time.perf_counter()
        return compute

    def after(outputs: Sequence[Any], _: object) -> bool:
        if on_gpu and outputs and all(outputs[0].getShape()):  # only a read waits for the device
            outputs[0].copyToHostTensor(MNN.Tensor(outputs[0], outputs[0].getDimensionType()))
        times.append((time.perf_counter() - start) * 1000)
        return True

    runner.copy_in()
    if code := runner.interpreter.runSessionWithCallBackInfo(runner.session, before, after):
        raise RefusedError(f"runSession returned error {code}")
    return times
