"""Removing ops whose result already exists: duplicates, copies, needless casts and changes that undo each other."""

from collections.abc import Hashable

from mobilediag.convert.net import Net, NetOp, NetTensor
from mobilediag.ir.ops import MNN_COMPARISONS

_RESHAPES = frozenset({"Reshape", "ConvertTensor"})
# The converter compares the parameters of these alone, so two equal Transposes, Slices or Concats both stay.
_COMPARABLE = frozenset(
    {"BinaryOp", "UnaryOp", "Reduction", "ReLU", "ReLU6", "Sigmoid", "TanH", "Tile", "BroadcastTo", "Select"}
    | {"Identity", "GatherElements", "ScatterNd", "ZerosLike", "DynamicQuant", *_RESHAPES}
)
_MAX_COMPARED = 1 << 12  # elements; larger constants count as equal only if they are the same tensor

_FLOAT_ONLY = frozenset(
    {"PReLU", "Softmax", "Convolution", "ConvolutionDepthwise", "Convolution3D", "Deconvolution", "MatMul", "Interp"}
    | {"DeconvolutionDepthwise", "LayerNorm", "LSTM", "GridSample", "RNNSequenceGRU"}
)
_TYPE_KEEPING = frozenset(
    {"BinaryOp", "Concat", "ConvertTensor", "DepthToSpace", "SpaceToDepth", "Flatten", "Pack", "Unpack", "Padding"}
    | {"Permute", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "StridedSlice", "Slice", "SliceTf", "TopKV2"}
    | {"GatherV2", "GatherND", "Reduction"}
)


def prune(
    net: Net, order: list[NetOp], *, duplicates: bool = False, copies: bool = False, round_trips: bool = False
) -> list[NetOp]:
    """One sweep over the ops, which must be in order. Returns those that remain."""
    forward: dict[NetTensor, NetTensor] = {}
    boundary = {*net.inputs, *net.outputs}
    originals = _Originals()
    typed = _typed(net, order) if duplicates and any(op.type == "Cast" and _keeps_type(op) for op in order) else set()
    kept, orphans = [], False
    for op in order:
        if forward:
            op.inputs = [forward.get(tensor, tensor) for tensor in op.inputs]
        output, same = op.outputs[0], None
        if op.type == "Identity" and copies:
            at_boundary = output in boundary and op.inputs[0] in boundary
            same = None if at_boundary and net.traits.keeps_boundary_copies else op.inputs
        elif op.type == "Cast":
            needless = op.inputs[0] in typed and _keeps_type(op) and output not in boundary
            same = op.inputs if needless else None
        elif round_trips and (start := _undone(op)) and not (output in boundary and start in boundary):
            same, orphans = [start], True
        elif duplicates and op.type in _COMPARABLE:
            original = originals.original_of(op)
            if original and op.type in _RESHAPES and not net.traits.shares_reshapes:
                original = None
            if original and not (output in boundary and original.outputs[0] in boundary):
                original.inherit_nodes(op.nodes)
                same, orphans = original.outputs, True
        if same is None:
            kept.append(op)
            continue
        for old, new in zip(op.outputs, same, strict=False):
            forward[old] = new
            if old in boundary and new not in boundary:
                new.name = old.name
                boundary.add(new)
    net.outputs = [forward.get(tensor, tensor) for tensor in net.outputs]
    kept = net.walk() if orphans else kept
    net.recount(kept)
    return kept


def _keeps_type(cast: NetOp) -> bool:
    return cast.inputs[0].dtype == cast.outputs[0].dtype


def _undone(op: NetOp) -> NetTensor | None:
    """The tensor that an op restores by undoing its producer."""
    if op.type == "ConvertTensor":
        first = op.inputs[0].made_by("ConvertTensor")
        return first.inputs[0] if first and first.params["source"] == op.params["dest"] else None
    if op.type in ("Int8ToFloat", "FloatToInt8"):
        first = op.inputs[0].made_by("FloatToInt8" if op.type == "Int8ToFloat" else "Int8ToFloat")
        return first.inputs[0] if first else None
    return None


class _Originals:
    """The first op of each form. The contents of constants are read only when all else agrees."""

    def __init__(self) -> None:
        self._first: dict[Hashable, NetOp] = {}
        self._by_contents: dict[Hashable, NetOp] = {}

    def original_of(self, op: NetOp) -> NetOp | None:
        outline = (op.kind, *[tensor.shape if tensor.folded else tensor for tensor in op.inputs])
        first = self._first.setdefault(outline, op)
        if first is op:
            return None
        self._by_contents.setdefault((outline, _details(first)), first)
        original = self._by_contents.setdefault((outline, _details(op)), op)
        return None if original is op else original


def _details(op: NetOp) -> Hashable:
    return repr(op.params), len(op.outputs), *[_fingerprint(tensor) for tensor in op.inputs if tensor.folded]


def _fingerprint(tensor: NetTensor) -> Hashable:
    data = tensor.contents() if tensor.size <= _MAX_COMPARED else None
    return tensor if data is None else (tensor.dtype, *data.ravel().tolist())


def _typed(net: Net, order: list[NetOp]) -> set[NetTensor]:
    """The tensors whose type the converter works out. It drops a cast to the same type only from these."""
    reach = net.traits.cast_inference
    typed = set(net.inputs)
    if reach == "both-ways":
        typed.update(op.inputs[0] for op in order if op.type in _FLOAT_ONLY)
    for op in order:
        if op.kind in MNN_COMPARISONS or not op.inputs:
            continue  # to the converter a comparison gives bool, which is no type that a cast asks for
        source = op.inputs[1 if op.type in ("Select", "ScatterNd") else 0]
        follows = reach == "any" or op.type in _TYPE_KEEPING or op.type in ("Select", "ScatterNd")
        evident = op.type in _FLOAT_ONLY or op.type in ("Cast", "ArgMax")
        if evident or (follows and (source.constant or source in typed)):
            typed.update(op.outputs)
    return typed
