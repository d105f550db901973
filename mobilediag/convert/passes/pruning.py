"""Removing ops whose result already exists: duplicates, copies, needless casts and changes that undo each other."""

from collections.abc import Hashable

from mobilediag.convert.net import Net, Step, Wire
from mobilediag.ir.ops import MNN_COMPARISONS

# The converter compares the parameters of these alone, so two equal Transposes, Slices or Concats both stay.
_COMPARABLE = frozenset(
    {"BinaryOp", "UnaryOp", "Reduction", "ReLU", "ReLU6", "Sigmoid", "TanH", "Tile", "BroadcastTo", "Select"}
    | {"Identity", "GatherElements", "ScatterNd", "ZerosLike", "DynamicQuant"}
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
    net: Net, order: list[Step], *, duplicates: bool = False, copies: bool = False, round_trips: bool = False
) -> list[Step]:
    """One sweep over the ops, which must be in order. Returns those that remain."""
    forward: dict[Wire, Wire] = {}
    boundary = {*net.inputs, *net.outputs}
    originals = _Originals(_COMPARABLE | {"Reshape", "ConvertTensor"} if net.traits.shares_reshapes else _COMPARABLE)
    typed = _typed(net, order) if duplicates and any(step.type == "Cast" for step in order) else set()
    kept, orphans = [], False
    for step in order:
        if forward:
            step.inputs = [forward.get(wire, wire) for wire in step.inputs]
        output, same = step.outputs[0], None
        if step.type == "Identity" and copies:
            at_boundary = output in boundary and step.inputs[0] in boundary
            same = None if at_boundary and net.traits.keeps_boundary_copies else step.inputs
        elif step.type == "Cast":
            needless = step.inputs[0] in typed and step.inputs[0].dtype == output.dtype and output not in boundary
            same = step.inputs if needless else None
        elif round_trips and (start := _undone(step)) and not (output in boundary and start in boundary):
            same, orphans = [start], True
        elif duplicates and step.type in originals.types:
            twin = originals.twin_of(step)
            if twin and not (output in boundary and twin.outputs[0] in boundary):
                twin.credit(step.nodes)
                same, orphans = twin.outputs, True
        if same is None:
            kept.append(step)
            continue
        for old, new in zip(step.outputs, same, strict=False):
            forward[old] = new
            if old in boundary and new not in boundary:
                new.name = old.name
                boundary.add(new)
    net.outputs = [forward.get(wire, wire) for wire in net.outputs]
    kept = net.walk() if orphans else kept
    net.recount(kept)
    return kept


def _undone(step: Step) -> Wire | None:
    """The tensor that an op restores by undoing its producer."""
    if step.type == "ConvertTensor":
        first = step.inputs[0].made_by("ConvertTensor")
        return first.inputs[0] if first and first.params["source"] == step.params["dest"] else None
    if step.type in ("Int8ToFloat", "FloatToInt8"):
        first = step.inputs[0].made_by("FloatToInt8" if step.type == "Int8ToFloat" else "Int8ToFloat")
        return first.inputs[0] if first else None
    return None


class _Originals:
    """The first op of each form. The contents of constants are read only when all else agrees."""

    def __init__(self, types: frozenset[str]) -> None:
        self.types = types
        self._first: dict[Hashable, Step] = {}
        self._by_contents: dict[Hashable, Step] = {}

    def twin_of(self, step: Step) -> Step | None:
        outline = (step.kind, *[wire.shape if wire.folded else wire for wire in step.inputs])
        first = self._first.setdefault(outline, step)
        if first is step:
            return None
        self._by_contents.setdefault((outline, _details(first)), first)
        twin = self._by_contents.setdefault((outline, _details(step)), step)
        return None if twin is step else twin


def _details(step: Step) -> Hashable:
    return repr(step.params), len(step.outputs), *[_fingerprint(wire) for wire in step.inputs if wire.folded]


def _fingerprint(wire: Wire) -> Hashable:
    data = wire.contents() if wire.size <= _MAX_COMPARED else None
    return wire if data is None else (wire.dtype, *data.ravel().tolist())


def _typed(net: Net, order: list[Step]) -> set[Wire]:
    """The tensors whose type the converter works out. It drops a cast to the same type only from these."""
    reach = net.traits.cast_inference
    typed = set(net.inputs)
    if reach == "both-ways":
        typed.update(step.inputs[0] for step in order if step.type in _FLOAT_ONLY)
    for step in order:
        if step.kind in MNN_COMPARISONS or not step.inputs:
            continue  # to the converter a comparison gives bool, which is no type that a cast asks for
        source = step.inputs[1 if step.type in ("Select", "ScatterNd") else 0]
        follows = reach == "any" or step.type in _TYPE_KEEPING or step.type in ("Select", "ScatterNd")
        evident = step.type in _FLOAT_ONLY or step.type in ("Cast", "ArgMax")
        if evident or (follows and (source.constant or source in typed)):
            typed.update(step.outputs)
    return typed
