"""MNN's Session and Module APIs behind the same steps. Imported only in the child process."""

from collections.abc import Mapping, Sequence
from functools import cache
from math import prod
from typing import Any

import MNN
import numpy as np

from mobilediag.ir.sizes import Shape
from mobilediag.runtime.child.serve import ModuleOnlyError, RefusedError, SessionRefusedError, enter_stage
from mobilediag.runtime.runs import Api, Array, Device, Feeds, Port, as_held

expr = MNN.expr

_RESIZE_DEFER = 7
_INFO_MEMORY, _INFO_BACKEND, _INFO_RESIZE_STATUS = 0, 2, 3
_VAR_TYPES = {"float32": expr.float, "int32": expr.int, "uint8": expr.uint8, "int8": expr.int8}


def has_backend(device: Device) -> bool:
    # MNN falls back to the CPU silently; only this call says whether the runtime exists.
    return bool(_runtime(device)[1][0])


@cache
def _runtime(device: Device) -> Any:
    return MNN.Interpreter.createRuntime((device.config,))


def make_var(array: Array, dtype: str, order: Any) -> Any:
    held = as_held(array, dtype)
    # By address, since the bindings take no int8 array. It is copied.
    return expr.const(held.ctypes.data, list(held.shape), order, _VAR_TYPES[dtype])


def read_var(var: Any) -> Array:
    if var.data_format == expr.NC4HW4:
        var = expr.convert(var, expr.NCHW)
    return np.array(var.read()) if var.size else np.zeros(var.shape, var_dtype(var))


def var_dtype(var: Any) -> str:
    return next(name for name, dtype in _VAR_TYPES.items() if dtype == var.dtype)


def port(name: str, var: Any) -> Port:
    layout = next(layout for layout in ("NCHW", "NC4HW4", "NHWC") if getattr(expr, layout) == var.data_format)
    return Port(name, tuple(size if size >= 0 else "" for size in var.shape), var_dtype(var), layout)


def _tensor_dtype(tensor: Any) -> str:
    kind = tensor.getDataType()
    kinds = (("float32", MNN.Halide_Type_Float), ("int32", MNN.Halide_Type_Int), ("uint8", MNN.Halide_Type_Uint8))
    return next((name for name, known in kinds if kind is known), "int8")  # the bindings have no name for int8


def _require(names: Sequence[str], given: Mapping[str, object]) -> None:
    for name in names:
        if name not in given:
            raise RefusedError(f"it has an input {name!r} that was not given")


class SessionRunner:
    api: Api = "Session"

    def __init__(self, path: str, device: Device) -> None:
        self.path = path
        self.device = device
        enter_stage("loading the model")
        self.interpreter = MNN.Interpreter(path)

    def create(self) -> None:
        enter_stage("creating the session")
        self.interpreter.setSessionMode(_RESIZE_DEFER)
        config = self.device.config
        # A GPU's sessions share one runtime, which keeps the kernels that it has compiled.
        shared = [_runtime(self.device)[0]] if config["backend"] else []
        try:
            self.session = self.interpreter.createSession(config, *shared)
        except Exception:
            raise ModuleOnlyError from None
        if shared and self.interpreter.getSessionInfo(self.session, _INFO_BACKEND) != config["backend"]:
            raise RefusedError(f"the session fell back from {self.device.target.backend} to another backend")
        self.inputs = self.interpreter.getSessionInputAll(self.session)

    def resize(self, shapes: Mapping[str, Shape]) -> None:
        enter_stage("resizing the session")
        for name, tensor in self.inputs.items():
            if name in shapes:
                self.interpreter.resizeTensor(tensor, tuple(shapes[name]))
        self.interpreter.resizeSession(self.session)
        if self.interpreter.getSessionInfo(self.session, _INFO_RESIZE_STATUS):
            branches = any(var.op_type in ("If", "While") for var in expr.load_as_list(self.path))
            raise ModuleOnlyError if branches else SessionRefusedError
        self.outputs = self.interpreter.getSessionOutputAll(self.session)

    def memory(self) -> int:
        """MNN's own figure, in bytes."""
        return round(float(self.interpreter.getSessionInfo(self.session, _INFO_MEMORY)) * 2**20)

    def prepare(self, feeds: Feeds) -> None:
        """Make the host tensors once, as an app would."""
        _require(list(self.inputs), feeds)
        enter_stage("running the model")
        self._vars: dict[str, Any] = {}
        self.host_inputs: dict[str, Any] = {}
        for name in self.inputs:
            self._set_host_input(name, feeds[name])
        self.host_outputs = {
            name: MNN.Tensor(tensor, tensor.getDimensionType())
            for name, tensor in self.outputs.items()
            if all(tensor.getShape())
        }

    def _set_host_input(self, name: str, array: Array) -> None:
        if array.size:
            # The Tensor borrows the variable's memory.
            self._vars[name] = make_var(array, _tensor_dtype(self.inputs[name]), expr.NCHW)
            self.host_inputs[name] = MNN.Tensor(self._vars[name], self.inputs[name].getDimensionType())

    def take_from_host(self, giver: "Runner", sources: Mapping[str, str]) -> None:
        """Have the next `copy_in` read another model's host outputs. `sources` names them by input."""
        for name, source in sources.items():
            if isinstance(giver, ModuleRunner):
                self._set_host_input(name, giver.results()[source])
            elif source in giver.host_outputs:
                self.host_inputs[name] = giver.host_outputs[source]

    def copy_in(self) -> None:
        for name, host in self.host_inputs.items():
            self.inputs[name].copyFrom(host)

    def submit(self) -> None:
        if code := self.interpreter.runSession(self.session):
            raise RefusedError(f"runSession returned error {code}")

    def wait(self) -> None:
        """The bindings lack Tensor::wait. On a GPU, reading the smallest output waits for all the work as well."""
        if self.device.target.backend != "cpu" and self.host_outputs:
            name = min(self.host_outputs, key=lambda name: prod(self.outputs[name].getShape()))
            self.outputs[name].copyToHostTensor(self.host_outputs[name])

    def copy_out(self) -> None:
        for name, host in self.host_outputs.items():
            self.outputs[name].copyToHostTensor(host)

    def results(self) -> dict[str, Array]:
        arrays = {name: np.zeros(t.getShape(), _tensor_dtype(t)) for name, t in self.outputs.items()}
        for name, host in self.host_outputs.items():
            like = arrays[name]
            arrays[name] = read_var(
                expr.const(host.getHost(), list(like.shape), expr.NCHW, _VAR_TYPES[like.dtype.name])
            )
        return arrays


class ModuleRunner:
    api: Api = "Module"

    def __init__(self, path: str, device: Device, runtime: Any = None, outputs: Sequence[str] = ()) -> None:
        enter_stage("loading the module")
        self.runtime = runtime or MNN.nn.create_runtime_manager((device.config,))
        self.module = MNN.nn.load_module_from_file(path, [], list(outputs), runtime_manager=self.runtime)
        info = self.module.get_info()
        self.output_names: list[str] = info["outputNames"]
        self.inputs = {name: port(name, var) for name, var in zip(info["inputNames"], info["inputs"], strict=True)}

    def prepare(self, feeds: Feeds) -> None:
        _require(list(self.inputs), feeds)
        enter_stage("running the module")
        self.feeds = {name: as_held(feeds[name], taken.dtype) for name, taken in self.inputs.items()}

    def take_from_host(self, giver: "Runner", sources: Mapping[str, str]) -> None:
        arrays = giver.results()
        self.feeds |= {name: arrays[source] for name, source in sources.items()}

    def copy_in(self) -> None:
        self.vars = {}
        for name, array in self.feeds.items():
            layout = self.inputs[name].layout
            var = make_var(array, array.dtype.name, expr.NHWC if layout == "NHWC" else expr.NCHW)
            # A Module takes an input's bytes as they come, without a look at its layout.
            self.vars[name] = expr.convert(var, expr.NC4HW4) if layout == "NC4HW4" else var

    def submit(self) -> None:
        outputs = self.module.forward([self.vars[name] for name in self.inputs])
        if not outputs or len(outputs) != len(self.output_names):
            raise RefusedError
        self.outputs = dict(zip(self.output_names, outputs, strict=True))

    def wait(self) -> None:
        for var in self.outputs.values():
            var.sync()

    def copy_out(self) -> None:
        self._results = {name: read_var(var) for name, var in self.outputs.items()}

    def results(self) -> dict[str, Array]:
        return self._results


Runner = SessionRunner | ModuleRunner


def open_session(path: str, device: Device, shapes: Mapping[str, Shape]) -> SessionRunner:
    runner = SessionRunner(path, device)
    runner.create()
    runner.resize(shapes)
    return runner


def open_runner(path: str, device: Device, feeds: Feeds) -> Runner:
    """A Session, or a Module where a Session refuses; ready to run."""
    runner: Runner
    try:
        runner = open_session(path, device, {name: array.shape for name, array in feeds.items()})
    except SessionRefusedError:
        runner = ModuleRunner(path, device)
    runner.prepare(feeds)
    return runner


def run_once(runner: Runner) -> None:
    runner.copy_in()
    runner.submit()
    runner.copy_out()
