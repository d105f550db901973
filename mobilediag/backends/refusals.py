"""Why a GPU backend leaves a command to the CPU. The tables say which conditions hold in which release."""

from collections.abc import Callable
from typing import NamedTuple

from mobilediag.backends.packing import PACK, extent
from mobilediag.backends.traits import BackendTraits
from mobilediag.backends.weights import stored_bits
from mobilediag.ir.plan import Command, Kernel, Loop

_BYTES = ("int8", "uint8")
_CAST_TARGETS = ("DT_FLOAT", "DT_DOUBLE", "DT_INT32", "DT_INT64", "DT_BOOL", "DT_INT8", "DT_UINT8")
_PLAIN_CASTS = (
    ("float32", "int32"),
    ("int32", "float32"),
    ("float32", "int8"),
    ("float32", "uint8"),
    ("int32", "uint8"),
)
_INTERP_CUBIC, _INTERP_ROUNDING = 3, 4
# Where an op's parameters name its kind, and the schema's default.
_KIND_FIELDS = {"UnaryOp": ("opType", "ABS"), "BinaryOp": ("opType", "ADD"), "Reduction": ("operation", "SUM")}
_LOOP_FORMS = {
    "copy": "the Loop of a Gather",
    "matmul": "the Loop of a batched MatMul",
    "broadcast": "the Loop of a broadcast",
    "cumulative": "the Loop of a cumulative sum or product",
    "scatter": "the Loop of a scatter",
    "reducing-scatter": "the Loop of a scatter with a reduction",
    "recurrent": "the Loop of a recurrent layer",
}


class Condition(NamedTuple):
    types: tuple[str, ...]
    holds: Callable[[Kernel], object]
    reason: str  # follows the op type: "Convolution with more than one group"


def kind_of(kernel: Kernel) -> str:
    """The operation of a UnaryOp, BinaryOp or Reduction, such as ERF. Empty for other ops."""
    return str(kernel.params.get(*_KIND_FIELDS[kernel.type])) if kernel.type in _KIND_FIELDS else ""


def _rank(kernel: Kernel) -> int:
    return len(kernel.inputs[0].shape or ())


def _packed(kernel: Kernel) -> bool:
    return kernel.inputs[0].layout == "NC4HW4"


def _weights_are_inputs(kernel: Kernel) -> bool:
    return len(kernel.inputs) > 1


def _integer_scales(kernel: Kernel) -> bool:
    quantisation = kernel.params.get("quanParameter") or {}
    return quantisation.get("type") in (1, 2) and bool(quantisation.get("has_scaleInt"))


def _softmax_axis(kernel: Kernel) -> bool:
    return kernel.params.get("axis", 0) % max(_rank(kernel), 1) not in (1, 2, 3)


def _unusual_cast(kernel: Kernel) -> bool:
    source, result = kernel.inputs[0].dtype, kernel.outputs[0].dtype
    return source != result and (source, result) not in _PLAIN_CASTS


def _reduces_to_vector(kernel: Kernel) -> bool:
    shape, axes = kernel.inputs[0].shape or (), kernel.params.get("dim") or [0]
    if len(kernel.outputs[0].shape or ()) != 1 or not -len(shape) <= axes[0] < len(shape):
        return False
    return bool(shape[axes[0]] == shape[min(1, len(shape) - 1)])


_RUN_TIME_WEIGHTS = "whose weights are computed at run time"
CONDITIONS = {
    "convolution-weights": Condition(("Convolution",), _weights_are_inputs, _RUN_TIME_WEIGHTS),
    "depthwise-weights": Condition(("ConvolutionDepthwise",), _weights_are_inputs, _RUN_TIME_WEIGHTS),
    "deconvolution-weights": Condition(("Deconvolution",), _weights_are_inputs, _RUN_TIME_WEIGHTS),
    "depthwise-deconvolution-weights": Condition(("DeconvolutionDepthwise",), _weights_are_inputs, _RUN_TIME_WEIGHTS),
    "groups": Condition(
        ("Convolution",), lambda op: op.params.get("common", {}).get("group", 1) > 1, "with more than one group"
    ),
    "integer-scales": Condition(("Convolution",), _integer_scales, "quantised with integer scales"),
    "cubic": Condition(("Interp",), lambda op: op.params.get("resizeType") == _INTERP_CUBIC, "in cubic mode"),
    "rounding-nearest": Condition(
        ("Interp",), lambda op: op.params.get("resizeType") == _INTERP_ROUNDING, "in nearest mode with rounding"
    ),
    "softmax-axis": Condition(("Softmax",), _softmax_axis, "over axis 0 or beyond axis 3"),
    "softmax-rank": Condition(("Softmax",), lambda op: _rank(op) > 4, "of more than four axes"),
    "packed-input": Condition(("ArgMax", "ArgMin", "TopKV2"), _packed, "of an NC4HW4 tensor"),
    "packed-boxes": Condition(("ROIPooling",), lambda op: op.inputs[-1].layout == "NC4HW4", "with NC4HW4 boxes"),
    "top-k-rank": Condition(("TopKV2",), lambda op: _rank(op) > 2, "of more than two axes"),
    "grouped-layer-norm": Condition(("LayerNorm",), lambda op: op.params.get("group", 1) > 1, "in groups"),
    "packed-layer-norm": Condition(("LayerNorm",), _packed, "of an NC4HW4 tensor"),
    "ragged-layer-norm": Condition(
        ("LayerNorm",),
        lambda op: _packed(op) and extent(op.inputs[0]).channel % PACK,
        "of an NC4HW4 tensor whose channels are not a multiple of 4",
    ),
    "cast-target": Condition(
        ("Cast",), lambda op: op.params.get("dstT", "DT_FLOAT") not in _CAST_TARGETS, "to a 16-bit or unusual type"
    ),
    "cast-of-bytes": Condition(
        ("Cast",), lambda op: any(each.dtype in _BYTES for each in (op.inputs[0], op.outputs[0])), "of 8-bit values"
    ),
    "cast-pair": Condition(("Cast",), _unusual_cast, "between these types"),
    "reduction-to-vector": Condition(("Reduction",), _reduces_to_vector, "over the channels to a vector"),
    "integer-arithmetic": Condition(
        ("UnaryOp", "BinaryOp", "Eltwise", "Reduction", "Range"),
        lambda op: op.inputs[0].dtype != "float32",
        "of integers",
    ),
}
_BY_TYPE = {
    op_type: [(name, condition) for name, condition in CONDITIONS.items() if op_type in condition.types]
    for op_type in {op_type for condition in CONDITIONS.values() for op_type in condition.types}
}


def refusal(command: Command, traits: BackendTraits) -> str:
    """What the backend can't run, as a noun phrase. Empty if it runs the command."""
    if isinstance(command, Kernel):
        reason = _kernel_refusal(command, traits)
    elif isinstance(command, Loop):
        reason = _loop_refusal(command, traits)
    elif "byte-copy" in traits.refusals and command.output.dtype in _BYTES:
        reason = "a copy of 8-bit values"
    else:
        reason = ""
    if reason:
        return reason
    if "byte-input" in traits.refusals and any(tensor.dtype in _BYTES for tensor in command.inputs[:1]):
        return "an op that reads 8-bit values"
    if "integer-tensor" in traits.refusals and any(tensor.dtype != "float32" for tensor in command.outputs):
        return "an op that writes integers"
    return ""


def _kernel_refusal(kernel: Kernel, traits: BackendTraits) -> str:
    if kernel.type not in traits.kernels:
        return kernel.type
    if kind_of(kernel) in traits.refused_kinds:
        return f"{kernel.type} {kind_of(kernel)}"
    for name, condition in _BY_TYPE.get(kernel.type, ()):
        if name in traits.refusals and kernel.inputs and condition.holds(kernel):
            return f"{kernel.type} {condition.reason}"
    if traits.refuses_half_weights and kernel.type == "Convolution" and stored_bits(kernel) == 16:
        return "Convolution with --fp16 weights under the memory mode Low"
    if kernel.type == "TopKV2" and traits.largest_k and (kernel.outputs[0].shape or (0,))[-1] > traits.largest_k:
        return f"TopKV2 with k above {traits.largest_k}"
    return ""


def _loop_refusal(loop: Loop, traits: BackendTraits) -> str:
    form = "reducing-scatter" if loop.kind == "scatter" and loop.operation else loop.kind
    single_step = form == "cumulative" and loop.iterations == 1 and "single-step" in traits.loops
    if form not in traits.loops and not single_step:
        return _LOOP_FORMS[form]
    if "integer-arithmetic" in traits.refusals and loop.inputs[-1].dtype != "float32":
        return f"{_LOOP_FORMS[form]} of integers"
    if loop.commands > 1 and "several-commands" not in traits.loops:
        return "a Loop of several commands"
    if loop.operation in traits.refused_kinds and "any-kind" not in traits.loops:
        return f"BinaryOp {loop.operation}"
    return ""
