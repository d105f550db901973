"""Constants that MNN moves to the GPU, or to half precision, although the CPU still reads them as they were."""

from collections.abc import Callable, Hashable, Iterator
from itertools import takewhile
from typing import NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.backends.memory.cpu import runs_in_half
from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.known.context import OfCommands
from mobilediag.checks.faults.known.gpu.backends import ANDROID_GPUS
from mobilediag.checks.faults.known.gpu.dataflow import small_constant
from mobilediag.checks.faults.record import ON_ARM, Fault
from mobilediag.checks.faults.triggers import Blame
from mobilediag.convert.net import NetTensor
from mobilediag.ir.graph import Tensor
from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.ir.plan import Command
from mobilediag.ir.source import Value

# Of these ops, the operands that are data. MNN keeps the others on the CPU, since shapes follow from them.
_DATA_OPERANDS = {"TopKV2": (0,), "OneHot": (0, 2, 3), "Range": (), "Interp": (0,), "Reduction": (0,)}
# Lowering reads these too, but MNN overlooks that.
_AXIS_OPERAND = {"GatherElements": 2, "ScatterElements": 3}


def _identity(tensor: Tensor) -> Hashable:
    """The converter stores equal constants once."""
    data = small_constant(tensor) if isinstance(tensor, NetTensor) else None
    return tensor if data is None else (tensor.shape, *data.ravel().tolist(), tensor.dtype)


def _is_stored(tensor: Tensor, computed: set[Tensor]) -> bool:
    return tensor.folded if isinstance(tensor, NetTensor) else tensor not in computed


def _sizing_constants(analysis: Analysis) -> set[Hashable]:
    """Those that MNN needs while it resizes, and so never moves to the GPU."""
    return analysis.shared_by(analysis.plan, "sizing constants", lambda: _find_sizing_constants(analysis))


def _find_sizing_constants(analysis: Analysis) -> set[Hashable]:
    read_as_data = {tensor for command in analysis.plan.commands for tensor in command.inputs}
    found = set()
    for op in analysis.graph.walk():
        for place, tensor in enumerate(op.inputs):
            if not tensor.constant or place == _AXIS_OPERAND.get(op.type):
                continue
            is_data = tensor in read_as_data and place in _DATA_OPERANDS.get(op.type, (place,))
            if not (is_data or tensor.dtype == "float32") or all(result.constant for result in op.outputs):
                found.add(_identity(tensor))
    return found | set(_in_shape_arithmetic(analysis))


def _in_shape_arithmetic(analysis: Analysis) -> Iterator[Hashable]:
    """The converted graph leaves out the ops on shapes, which the real file keeps if an axis is free."""
    if not analysis.source or not analysis.model.free_axes:
        return
    measured: set[Value] = set()
    for node in analysis.source.graph.walk():
        operands = [value for value in node.inputs if value]
        if node.op_type in onnx_ops(OpClass.SHAPE):
            measured.update(node.outputs)
        elif all(value.constant for value in operands) and measured.intersection(operands):
            measured.update(node.outputs)
            for value in operands:
                if value not in measured and value.shape in ((), (1,)) and (data := value.data) is not None:
                    yield value.shape, data.item(), "float32" if data.dtype.kind == "f" else "int32"


class _Shared(NamedTuple):
    """A stored constant that commands of several forms read."""

    identity: Hashable
    tensor: Tensor
    readers: list[Command]  # in order
    forms: list[Command]  # those that stand for them, in the same order


def _shared_constants(analysis: Analysis) -> Iterator[_Shared]:
    computed = {tensor for op in analysis.graph.walk() if op.inputs for tensor in op.outputs}
    reads = (
        (tensor, command)
        for command in analysis.plan.commands
        for tensor in command.inputs
        if tensor.constant and _is_stored(tensor, computed)
    )
    for identity, own in grouped_by(lambda read: _identity(read[0]), reads).items():
        readers = [command for _, command in own]
        if len(forms := list(dict.fromkeys(map(analysis.first_of.__getitem__, readers)))) > 1:
            yield _Shared(identity, own[0][0], readers, forms)


def _moved_after_use(
    analysis: Analysis, moves: Callable[[Command], bool], where: str, dtype: str = ""
) -> Iterator[Blame]:
    """The earlier readers of constants that a later form `moves`. MNN replaces the tensor, and makes no copy."""
    shared = analysis.shared_by(analysis.plan, "shared constants", lambda: list(_shared_constants(analysis)))
    for identity, tensor, readers, forms in shared:
        if dtype not in ("", tensor.dtype) or moves(forms[0]) or not any(map(moves, forms)):
            continue
        if identity not in _sizing_constants(analysis):
            earlier = list(takewhile(lambda command: not moves(analysis.first_of[command]), readers))
            data = small_constant(tensor) if tensor.size == 1 else None
            named = f"of {shape_text(tensor.shape)}" if data is None else f"{data.item():g}"
            detail = f"the constant {named}, which {readers[len(earlier)].op.origin} then reads {where}"
            yield from (Blame(op, detail) for op in dict.fromkeys(each.op for each in earlier))


class _MovedAfterUse(OfCommands):
    def places(self, analysis: Analysis, kind: str, on_cpu: bool) -> Iterator[Blame]:
        if not on_cpu and analysis.totals.on_cpu:
            yield from _moved_after_use(analysis, lambda form: not analysis.form_costs[form].refusal, "on the GPU")


MOVED_CONSTANT = Fault(
    kind="moved-constant",
    rule="gpu-kernel",
    message="This {op} falls back to the CPU, and MNN then moves one of its constants to the GPU for a later op.",
    trigger=_MovedAfterUse(),
    effect="The first run of a Session crashes, as the op on the CPU reads a null pointer. A Module is right.",
    remedy=("own-constant", "inline-definition"),
    backends=("metal", *ANDROID_GPUS),
    source="source/core/WrapExecution.cpp",
    ran_on=ANDROID_GPUS,
    example="g (bool[2,8] x, bool[2,8] A, bool[8] B) => (y) { c = Xor (x, A) y = Concat <axis = 0> (c, A) }",
    near_miss={"(x, A)": "(x, B)"},
)


class _HalvedAfterUse(OfCommands):
    def places(self, analysis: Analysis, kind: str, on_cpu: bool) -> Iterator[Blame]:
        if not on_cpu:  # what a GPU leaves to the CPU runs in floats throughout
            yield from _moved_after_use(analysis, runs_in_half, "in half precision", "float32")


HALVED_CONSTANT = Fault(
    kind="halved-constant",
    rule="cpu-kernel",
    message="This {op} runs in floats, and MNN then turns one of its constants into half precision for a later op.",
    trigger=_HalvedAfterUse(),
    effect="It reads the halves, and stray memory after them, as floats.",
    remedy=("own-constant", "inline-definition"),
    backends=("cpu",),
    precisions=("low",),
    source="source/core/WrapExecution.cpp",
    ran_on=ON_ARM,
    example="""g (float[4,8] x) => (y) <float limit = {0.5}, float fill = {2}> {
        c = Greater (x, limit) y = Where (c, x, limit) }""",
    near_miss={"(c, x, limit)": "(c, x, fill)"},
)


class _MovedAxis(OfCommands):
    op_types = tuple(_AXIS_OPERAND)

    def places(self, analysis: Analysis, kind: str, on_cpu: bool) -> Iterator[Blame]:
        ops = [op for op_type in self.op_types for op in analysis.ops_by_type.get(op_type, ())]
        if on_cpu or not ops:
            return
        kept = _sizing_constants(analysis)
        for op in ops:
            axes = op.inputs[_AXIS_OPERAND[op.type] :][:1]
            if not op.outputs[0].constant and any(_identity(axis) not in kept for axis in axes):
                yield Blame(op, "")


MOVED_AXIS = Fault(
    kind="moved-axis",
    rule="gpu-kernel",
    message="A Module moves the axis of this {op} to the GPU, and then reads it on the CPU.",
    trigger=_MovedAxis(),
    effect="The first run of a Module crashes. A Session is right.",
    severity="warning",
    remedy=("gather-rows", "plain-scatter"),
    backends=("metal", *ANDROID_GPUS),
    source="express/module/PipelineModule.cpp",
    ran_on=ANDROID_GPUS,
    example="g (float[5,5] x, int64[2,5] i) => (y) <int64[1] flat = {25}> { y = GatherElements (x, i) }",
    near_miss={"y = GatherElements (x, i)": "f = Reshape (x, flat) y = Gather (f, i)"},
)
