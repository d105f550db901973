"""The basic calls into MNN. They run in the child process, so each imports MNN itself."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mobilediag.ir.sizes import Shape
from mobilediag.runtime.child.serve import ModuleOnlyError, RefusedError, enter_stage
from mobilediag.runtime.runs import Array, Device, Feeds, Port, Run, TracedCommand

if TYPE_CHECKING:
    from mobilediag.runtime.child.mnn_runners import SessionRunner

RUNNING_COMMAND = "running the command "
_CPU = Device()


def version() -> str:
    import MNN

    return str(MNN.version())


def loaded_libraries() -> list[str]:
    """MNN's, where the system lists them."""
    maps = Path("/proc/self/maps")
    mapped = {line.split(maxsplit=5)[-1] for line in maps.read_text("utf-8").splitlines()} if maps.exists() else set()
    return sorted(path for path in mapped if "mnn" in os.path.basename(path).lower() and os.path.isfile(path))


def has_backend(device: Device) -> bool:
    from mobilediag.runtime.child import mnn_runners

    return mnn_runners.has_backend(device)


def ports(path: str) -> list[Port]:
    from mobilediag.runtime.child.mnn_runners import ModuleRunner

    return list(ModuleRunner(path, Device()).inputs.values())


def convert(onnx_path: str, mnn_path: str, options: Sequence[str]) -> None:
    # Not MNN.tools, which runs pip and sends usage data.
    import _tools

    enter_stage("")
    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", onnx_path, "--MNNModel", mnn_path, *options])
    if not os.path.isfile(mnn_path) or not os.path.getsize(mnn_path):
        raise RefusedError


def trace(path: str, shapes: Mapping[str, Shape], feeds: Feeds | None, device: Device = _CPU) -> list[TracedCommand]:
    return list_commands(open_traceable(path, device, shapes, feeds)[0])


def session_memory(path: str, shapes: Mapping[str, Shape], device: Device) -> int | None:
    """None if this build lacks the backend."""
    from mobilediag.runtime.child.mnn_runners import open_session

    return open_session(path, device, shapes).memory() if has_backend(device) else None


def open_traceable(
    path: str, device: Device, shapes: Mapping[str, Shape], feeds: Feeds | None
) -> tuple["SessionRunner", Feeds]:
    """A Session for the model, and the feeds that it takes."""
    from mobilediag.runtime.child.mnn_freeze import open_pinned_session
    from mobilediag.runtime.child.mnn_runners import open_session

    try:
        return open_session(path, device, shapes), feeds or {}
    except ModuleOnlyError:
        if feeds is None:
            raise
        return open_pinned_session(path, device, feeds)


def list_commands(runner: "SessionRunner") -> list[TracedCommand]:
    commands = []
    operands = 0

    def before(inputs: Sequence[Any], _: Any) -> bool:
        nonlocal operands
        operands = len(inputs)  # a Raster gets one for each region
        return False  # skips the computation

    def after(outputs: Sequence[Any], info: Any) -> bool:
        kind = info.getType().partition(" ")[0]  # a quantised command adds its element type
        shape = tuple(outputs[0].getShape()) if outputs else ()
        commands.append(TracedCommand(info.getName(), kind, shape, operands if kind == "Raster" else 0))
        return True

    enter_stage("listing the commands")
    if code := runner.interpreter.runSessionWithCallBackInfo(runner.session, before, after):
        raise RefusedError(f"runSession returned error {code}")
    return commands


def run(path: str, feeds: Feeds, device: Device = _CPU) -> Run:
    from mobilediag.runtime.child.mnn_runners import open_runner, run_once

    runner = open_runner(path, device, feeds)
    start = time.perf_counter()
    run_once(runner)
    seconds = time.perf_counter() - start
    return Run(runner.results(), seconds, runner.api)


def run_by_command(path: str, feeds: Feeds) -> None:
    """Run with each command as a stage of its own, so that a crash names one."""
    from mobilediag.runtime.child.mnn_runners import open_session

    def before(_: object, info: Any) -> bool:
        enter_stage(RUNNING_COMMAND + info.getName())
        return True

    runner = open_session(path, Device(), {name: array.shape for name, array in feeds.items()})
    runner.prepare(feeds)
    runner.copy_in()
    runner.interpreter.runSessionWithCallBackInfo(runner.session, before, None)


def run_for_tensors(path: str, feeds: Feeds, names: Sequence[str], device: Device = _CPU) -> dict[str, Array]:
    """Those of the named inner tensors that the file has."""
    from mobilediag.runtime.child.mnn_runners import expr

    present = {var.name for var in expr.load_as_list(path)}
    wanted = [name for name in dict.fromkeys(names) if name in present]  # a repeated one crashes older releases
    return inner_tensors(path, feeds, wanted, device) if wanted else {}


def inner_tensors(path: str, feeds: Feeds, names: Sequence[str], device: Device = _CPU) -> dict[str, Array]:
    from mobilediag.runtime.child.mnn_runners import ModuleRunner, run_once

    module = ModuleRunner(path, device, outputs=names)
    module.prepare(feeds)
    run_once(module)
    return module.results()
