"""The output types of one node, from ONNX's own inference."""

import re
from functools import lru_cache
from itertools import count
from math import prod
from operator import mul
from typing import Any

from google.protobuf.message import DecodeError

from mobilediag.base.limits import is_possible
from mobilediag.base.phrases import shape_text
from mobilediag.formats.onnx.contrib import CONTRIB, Typed, as_plain_conv, contrib_types
from mobilediag.formats.onnx.core import DTYPES, native, pb
from mobilediag.formats.onnx.fold import reference_outputs
from mobilediag.formats.onnx.proto import tensor_proto, value_info
from mobilediag.ir.sizes import DeclaredShape, Shape
from mobilediag.ir.source import Node, Value

# The inputs whose contents decide an output's shape.
SHAPE_INPUTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Squeeze", "Unsqueeze", "Split", "TopK", "OneHot"), (1,)),
    **dict.fromkeys(("Upsample", "AffineGrid", "CenterCropPad"), (1,)),
    **dict.fromkeys(("ConstantOfShape", "HannWindow", "HammingWindow", "BlackmanWindow"), (0,)),
    **dict.fromkeys(
        [f"Reduce{kind}" for kind in "Sum Mean Max Min Prod L1 L2 LogSum LogSumExp SumSquare".split()],  # noqa: SIM905
        (1,),
    ),
    "Slice": (1, 2, 3, 4),
    "Pad": (1, 3),
    "Resize": (1, 2, 3),
    "Range": (0, 1, 2),
    "Col2Im": (1, 2),
    "DFT": (1, 2),
    "STFT": (1, 3),
    "MaxUnpool": (2,),
    "MelWeightMatrix": (0, 1),
}
DATA_DEPENDENT = frozenset({"NonZero", "NonMaxSuppression", "Unique", "Compress"})
# ONNX infers these through their function bodies, which fails on valid nodes.
_KEEP_SHAPE = frozenset({"MeanVarianceNormalization", "GroupNormalization"})
_MAX_SHAPE_INPUT = 1 << 16


class ShapeMismatchError(Exception):
    """A node can't take the shapes that reach it."""


def declared_type(info: "pb.ValueInfoProto") -> tuple[str, DeclaredShape | None]:
    tensor = info.type.tensor_type
    dtype = DTYPES.get(tensor.elem_type, "")
    if not tensor.HasField("shape"):
        return dtype, None
    return dtype, tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else _axis_name(str(dim.dim_param))
        for dim in tensor.shape.dim[:]
    )


def _axis_name(name: str) -> str:
    # Exporters write these for "any size", so two such axes need not be equal.
    return "" if name in ("?", "-1", "None", "*") else name


@lru_cache(maxsize=1024)
def opset_for(op_type: str, domain: str, declared: int) -> int:
    """Optimisers write ops such as LayerNormalization before the opset that has them, and the runtimes take them."""
    if domain or not native.defs.has_schema(op_type):
        return declared
    return next(opset for opset in count(declared) if native.defs.has_schema(op_type, opset, ""))


def shape_inputs(node: Node) -> list[Value]:
    indices = SHAPE_INPUTS.get(node.op_type, ())
    if node.op_type == "Resize" and node.opset > 10:
        indices = (2, 3)  # the second input became the region of interest
    return [value for index in indices if (value := node.input(index)) is not None]


class Inference:
    """Real models repeat their layers, so each distinct question is put to ONNX once."""

    def __init__(self) -> None:
        self._answers: dict[Any, list[Typed]] = {}
        self._well_formed: set[Any] = set()

    def check_form(self, node: Node) -> None:
        """Hold a node to its op's inputs, outputs and attributes, so that no later stage has to."""
        gaps = None in node.inputs and tuple([value is None for value in node.inputs])
        form = node.op_type, node.domain, id(node.attrs), len(node.inputs), len(node.outputs), gaps
        if form not in self._well_formed:
            if native.defs.has_schema(node.op_type, node.opset, node.domain):
                _check_form(node)
            self._well_formed.add(form)

    def outputs(self, node: Node) -> list[Typed]:
        """Needs every input's shape. An output's shape is None where it can't be known."""
        if (node.domain, node.op_type) in CONTRIB:
            return contrib_types(node)
        if node.domain == "com.microsoft" and node.op_type == "FusedConv" and node.input(0) and node.input(1):
            return self.outputs(as_plain_conv(node))
        if node.op_type in _KEEP_SHAPE and (first := node.inputs[0]):
            return [(first.dtype, first.shape)]
        contents = {
            value: data
            for value in (shape_inputs(node) if node.op_type in SHAPE_INPUTS else ())
            if prod(value.shape or ()) <= _MAX_SHAPE_INPUT and (data := value.data) is not None
        }
        question = (
            node.op_type,
            node.domain,
            id(node.attrs),
            len(node.outputs),
            tuple([value and (value.dtype, value.shape) for value in node.inputs]),
            # By position, since one constant can be several of the inputs.
            tuple([contents[value].tobytes() if value in contents else None for value in node.inputs]),
        )
        answer = self._answers.get(question)
        if answer is None:
            answer = self._answers[question] = _ask_onnx(node, contents)
            _check_fit(node, answer[0][1] if answer else None)
            if node.op_type == "ConvTranspose" and answer[0][1] is not None:
                answer[0] = answer[0][0], _transposed_shape(node, answer[0][1])
        if node.op_type in DATA_DEPENDENT:
            return _from_constants(node) or [(dtype, None) for dtype, _ in answer]
        return answer


def _ask_onnx(node: Node, contents: dict[Value, Any]) -> list[Typed]:
    model = pb.ModelProto(ir_version=8, opset_import=[pb.OperatorSetIdProto(domain=node.domain, version=node.opset)])
    graph = model.graph
    graph.node.append(node.proto)
    graph.node[0].domain = node.domain
    # An output that the file leaves out still has a size, and MNN still computes it.
    results = [f"\0{index}" for index in range(len(node.outputs))]
    graph.node[0].output[:] = results
    for value in dict.fromkeys(filter(None, node.inputs)):
        shape = _standard_shape(node, value)
        if value in contents:
            # The standard lets a Pad's axes be int32, which its own inference can't read.
            data = contents[value].astype("int64") if node.op_type == "Pad" else contents[value]
            graph.initializer.append(tensor_proto(data.reshape(shape), value.name))
        else:
            graph.input.append(value_info(value.name, value.dtype, shape))
    try:
        if not native.defs.has_schema(node.op_type, node.opset, node.domain):
            return [("", None)] * len(node.outputs)
        inferred = pb.ModelProto.FromString(
            native.shape_inference.infer_shapes(model.SerializeToString(), False, True, False)
        )
    except (native.shape_inference.InferenceError, native.checker.ValidationError) as error:
        raise ShapeMismatchError(re.split(r"InferenceError\] ", str(error))[-1].strip()) from None
    except (ValueError, RuntimeError, IndexError, MemoryError, DecodeError) as error:
        raise ShapeMismatchError(str(error)) from None
    found = {info.name: info for info in inferred.graph.value_info[:]}
    return [_concrete(found[name]) if name in found else ("", None) for name in results]


def _standard_shape(node: Node, value: Value) -> Shape:
    """An input's shape as the standard wants it, where exporters write another that the runtimes take."""
    shape = value.shape or ()
    if shape == (1,) and (node.op_type == "Range" or (node.op_type == "STFT" and value is not node.input(2))):
        return ()
    return (*shape, 1) if node.op_type == "STFT" and len(shape) == 2 else shape


def _check_form(node: Node) -> None:
    schema = native.defs.get_schema(node.op_type, node.opset, node.domain)
    optional = {index for index, formal in enumerate(schema.inputs) if formal.option.name == "Optional"}
    required = [value for index, value in enumerate(node.inputs) if index not in optional]
    if len(node.inputs) < schema.min_input or None in required:
        raise ShapeMismatchError("a required input is missing")
    if len(node.inputs) > schema.max_input or not schema.min_output <= len(node.outputs) <= schema.max_output:
        raise ShapeMismatchError("it has the wrong number of inputs or outputs")
    for name, attribute in schema.attributes.items():
        if attribute.required and all(given.name != name for given in node.proto.attribute):
            raise ShapeMismatchError(f"the attribute {name!r} is missing")
    for given in node.proto.attribute:
        # An attribute of another opset of the op gets read too, since MNN's converter doesn't look at the opset.
        versions = [schema] if given.name in schema.attributes else _versions_of(node.op_type, node.domain)
        types = {each.attributes[given.name].type.value for each in versions if given.name in each.attributes}
        if types and given.type not in types:
            raise ShapeMismatchError(f"the attribute {given.name!r} has the wrong type")


def _versions_of(op_type: str, domain: str) -> list[Any]:
    opsets = range(1, native.defs.get_schema(op_type, domain).since_version + 1)
    return [native.defs.get_schema(op_type, n, domain) for n in opsets if native.defs.has_schema(op_type, n, domain)]


def _concrete(info: "pb.ValueInfoProto") -> Typed:
    dtype, declared = declared_type(info)
    if declared is None or any(isinstance(size, str) for size in declared):
        if any(dim.dim_value < 0 for dim in info.type.tensor_type.shape.dim):
            raise ShapeMismatchError("its output would have a negative size")
        return dtype, None
    shape = tuple(map(int, declared))
    if not is_possible(shape):
        raise ShapeMismatchError("its output would be impossibly large")
    return dtype, shape


def _check_fit(node: Node, output: Shape | None) -> None:
    """Mismatches that ONNX's inference lets through and every runtime refuses."""
    shapes = [value.shape or () for value in node.inputs if value]
    if output is None or node.domain:
        return
    if node.op_type == "Reshape" and prod(output) != prod(shapes[0]):
        raise ShapeMismatchError(f"it can't be reshaped to {shape_text(output)}")
    if node.op_type in ("Conv", "ConvTranspose"):
        if len(shapes[0]) < 3 or len(shapes[0]) != len(shapes[1]):
            raise ShapeMismatchError("it needs a batch, channels and as many spatial axes as its kernel")
        channels = shapes[1][1] * node.attrs.get("group", 1) if node.op_type == "Conv" else shapes[1][0]
        if shapes[0][1] != channels:
            raise ShapeMismatchError(f"it takes {channels} channels")
        if 0 in output and 0 not in shapes[0]:
            raise ShapeMismatchError("the input is smaller than its kernel")


def _transposed_shape(node: Node, inferred: Shape) -> Shape:
    """As the runtimes have it: ONNX's inference drops the axes of a small `output_shape`, and pads SAME further."""
    lengths = ((node.inputs[0] and node.inputs[0].shape) or ())[2:]
    if node.attrs.get("output_shape"):
        lengths = node.attrs["output_shape"][-len(lengths) :]
    elif node.attrs.get("auto_pad", "").startswith("SAME"):
        lengths = tuple(map(mul, lengths, node.attrs.get("strides") or (1,) * len(lengths)))
    else:
        return inferred
    return (*inferred[:2], *lengths)


def _from_constants(node: Node) -> list[Typed] | None:
    """Old exporters write `arange` as NonZero of a constant, whose size only evaluation tells."""
    inputs = [value.data if value else None for value in node.inputs]
    if any(value and data is None for value, data in zip(node.inputs, inputs, strict=True)):
        return None
    try:
        return [(result.dtype.name, result.shape) for result in reference_outputs(node, inputs)]
    except Exception:  # as in folding: a malformed node can fail in any way, and is reported as unknown
        return None
