"""The basic calls into MNN. They run in the child process, so each imports MNN itself."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from mobilediag.runtime.child import ModuleOnlyError, RefusedError, enter_stage
from mobilediag.runtime.runs import Device, Feeds, Run, TracedCommand
from mobilediag.sizes import Shape


def version() -> str:
    import MNN

    return str(MNN.version())


def convert(onnx_path: str, mnn_path: str, options: Sequence[str]) -> None:
    # Not MNN.tools, which runs pip and sends usage data.
    import _tools

    enter_stage("")
    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", onnx_path, "--MNNModel", mnn_path, *options])
    if not os.path.isfile(mnn_path) or not os.path.getsize(mnn_path):
        raise RefusedError


def trace(path: str, shapes: Mapping[str, Shape], feeds: Feeds | None) -> list[TracedCommand]:
    from mobilediag.runtime.mnn_freeze import open_pinned_session
    from mobilediag.runtime.mnn_runners import open_session

    try:
        runner = open_session(path, Device(), shapes)
    except ModuleOnlyError:
        if feeds is None:
            raise
        runner, _ = open_pinned_session(path, Device(), feeds)
    commands = []
    operands = 0

    def before(inputs: Sequence[Any], _: Any) -> bool:
        nonlocal operands
        operands = len(inputs)  # a Raster gets one for each region
        return False  # skips the computation

    def after(outputs: Sequence[Any], info: Any) -> bool:
        kind = command_type(info)
        shape = tuple(outputs[0].getShape()) if outputs else ()
        commands.append(TracedCommand(info.getName(), kind, shape, operands if kind == "Raster" else 0))
        return True

    enter_stage("listing the commands")
    if code := runner.interpreter.runSessionWithCallBackInfo(runner.session, before, after):
        raise RefusedError(f"runSession returned error {code}")
    return commands


def command_type(info: Any) -> str:
    return str(info.getType().partition(" ")[0])  # a quantised command's type is followed by its element type


def run(path: str, feeds: Feeds) -> Run:
    from mobilediag.runtime.mnn_runners import open_runner, run_once

    runner = open_runner(path, Device(), feeds)
    start = time.perf_counter()
    run_once(runner)
    seconds = time.perf_counter() - start
    return Run(runner.results(), seconds, runner.api)
