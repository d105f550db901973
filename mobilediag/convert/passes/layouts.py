"""Where the converter puts layout changes, and which layout each tensor then has at run time.

The two differ: the converter assigns layouts by the kind of op, while at run time an output takes an input's.
"""

from collections import defaultdict
from dataclasses import replace
from heapq import heappop, heappush
from math import prod

from mobilediag.convert.net import SHAPE, Net, NetOp, NetTensor, named
from mobilediag.convert.passes.activations import swap_with_producer
from mobilediag.convert.passes.rules import Rule
from mobilediag.ir.graph import Layout

PLAIN: Layout = "NCHW"
PACKED: Layout = "NC4HW4"

# These want their first input packed, and pack their output.
_PACKING = frozenset(
    {"Convolution", "ConvolutionDepthwise", "Convolution3D", "Deconvolution", "DeconvolutionDepthwise", "ConvInt8"}
    | {"Pooling", "Pooling3D", "ROIPooling", "ROIAlign", "GridSample", "Interp", "PReLU", "Scale", "LRN"}
    | {"Int8ToFloat", "FloatToInt8"}
)
# These work in the layout of their first input.
_FOLLOWING = frozenset(
    {"ReLU", "ReLU6", "Selu", "ELU", "Sigmoid", "TanH", "UnaryOp", "Cast", "Permute", "Transpose", "Padding", "Tile"}
    | {"DepthToSpace", "SpaceToDepth", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "StridedSlice", "SliceTf"}
    | {"Fill", "BroadcastTo", "ReverseSequence"}
)
# These work in the layout of most of their inputs. All other ops want every input plain.
_VOTING = frozenset({"BinaryOp", "Eltwise", "Concat", "Slice", "Pack", "Unpack"})


def conversion(net: Net, source: NetTensor, start: Layout, end: Layout) -> NetTensor:
    if source.constant:
        return replace(source, layout=end, uses=0)
    result = net.op("ConvertTensor", [source], source.shape, {"source": start, "dest": end})
    result.layout = end
    return result


def place_conversions(net: Net, order: list[NetOp]) -> None:
    layouts = _Assignment(net, order).layouts
    converted: dict[NetTensor, NetTensor] = {}
    for op in order:
        op_type = op.type
        if op_type in (SHAPE, "ConvertTensor"):
            continue
        own = layouts.get(op.outputs[0], PLAIN)
        first = PACKED if op_type in _PACKING else own if op_type in _FOLLOWING or op_type in _VOTING else PLAIN
        for index, tensor in enumerate(op.inputs):
            wanted = first if index == 0 or op_type in _VOTING else PLAIN
            found = layouts.get(tensor, tensor.layout if tensor.constant else PLAIN)
            if found != wanted:
                if tensor not in converted:
                    net.set_origin(op)
                    converted[tensor] = named(conversion(net, tensor, found, wanted), f"{tensor.name}___tr4{op.name}")
                op.inputs[index] = converted[tensor]
    if not net.traits.keeps_io_layout:
        for tensor in net.inputs:
            tensor.layout = layouts.get(tensor, PLAIN)
        return
    for index, tensor in enumerate(net.outputs):
        if layouts.get(tensor) == PACKED and tensor.producer:
            net.set_origin(tensor.producer)
            name, tensor.name = tensor.name, f"{tensor.name}__before_tr"
            net.outputs[index] = named(conversion(net, tensor, PACKED, PLAIN), tensor.name)
            net.outputs[index].name = name


class _Assignment:
    """The layout that the converter believes each tensor to have.

    It goes over the ops again and again, settling those with a neighbour whose layout is settled. Where inputs keep
    their layout, one round does it. Otherwise layouts also spread backwards, one op per round, and only the ops
    next to a newly settled tensor are looked at again.
    """

    def __init__(self, net: Net, order: list[NetOp]) -> None:
        self.layouts: dict[NetTensor, Layout] = dict.fromkeys(net.inputs, PLAIN) if net.traits.keeps_io_layout else {}
        waiting = {index: op for index, op in enumerate(order) if not self.settle(op)}
        neighbours = defaultdict(list)
        for index, op in waiting.items():
            for tensor in (*op.inputs, *op.outputs):
                neighbours[tensor].append(index)
        queue = [(0, index) for index in waiting]
        queued = set(queue)
        while queue:
            turn, index = heappop(queue)
            if index in waiting and self.settle(waiting[index]):
                op = waiting.pop(index)
                for tensor in (*op.inputs, *op.outputs):
                    for other in neighbours.pop(tensor, ()):
                        if (visit := (turn + (other < index), other)) not in queued:
                            queued.add(visit)
                            heappush(queue, visit)
        for op in waiting.values():
            self.impose(op, PLAIN, PLAIN)

    def of(self, tensor: NetTensor) -> Layout | None:
        return self.layouts.get(tensor) or (tensor.layout if tensor.constant else None)

    def impose(self, op: NetOp, first: Layout, rest: Layout) -> None:
        """Settle an op's outputs as `first`, and those of its inputs that are still open."""
        layouts = self.layouts
        for index, tensor in enumerate(op.inputs):
            if tensor not in layouts and not tensor.constant:
                layouts[tensor] = rest if index else first
        for tensor in op.outputs:
            layouts[tensor] = first

    def settle(self, op: NetOp) -> bool:
        op_type = op.type
        if op_type in _VOTING:
            layout = self.vote(op)
            if layout:
                self.impose(op, layout, layout)
        elif op_type in _FOLLOWING:
            layout = self.of(op.inputs[0]) or self.layouts.get(op.outputs[0])
            if layout:
                self.impose(op, layout, PLAIN)
        elif op_type == "ConvertTensor":
            layout = self.layouts[op.outputs[0]] = op.params["dest"]
        else:
            layout = PACKED if op_type in _PACKING else PLAIN
            self.impose(op, layout, PLAIN)
            if op.outputs[0].constant and op_type == SHAPE:
                del self.layouts[op.outputs[0]]
        return layout is not None

    def vote(self, op: NetOp) -> Layout | None:
        inputs = [self.of(tensor) for tensor in op.inputs]
        if op.type == "BinaryOp" and op.inputs[0].folded != op.inputs[1].folded:
            # A constant operand is taken to have the other's layout, though nothing changes its data.
            side = int(op.inputs[1].folded)
            inputs[side] = layout = inputs[1 - side]
            if layout:
                self.layouts[op.inputs[side]] = layout
        outputs = [self.layouts.get(tensor) for tensor in op.outputs]
        votes = (inputs if None not in inputs else []) + (outputs if None not in outputs else [])
        if not votes:
            return None
        return PACKED if 2 * votes.count(PACKED) > len(votes) else PLAIN


def follow_layouts(order: list[NetOp]) -> None:
    """Give each tensor the layout that it has at run time."""
    for op in order:
        op_type, inputs = op.type, op.inputs
        if op_type == "ConvertTensor":
            layout = op.params["dest"]
        elif op_type == SHAPE or not inputs or op.bodies:
            continue
        elif op_type == "BinaryOp":
            left, right = inputs[:2]
            layout = (right if len(right.shape or ()) > len(left.shape or ()) else left).layout
        else:
            layout = inputs[1 if op_type in ("Select", "ScatterNd") and len(inputs) > 1 else 0].layout
        for tensor in op.outputs:
            tensor.layout = layout


def note_wrong_layouts(net: Net, order: list[NetOp]) -> None:
    """Most ops change an input's layout themselves if the converter was wrong about it. These don't."""
    for op in order:
        if op.type in ("Scale", "PReLU") or (op.type == "Pooling3D" and op.params.get("isGlobal")):
            kind, source, expected = "unpacked-input", op.inputs[0], PACKED
        elif op.type == "BinaryOp" and op.inputs[0].shape == (1, 1, 1, 1):
            kind, source, expected = "leading-scalar", op.inputs[1], op.outputs[0].layout
        else:
            continue
        if source.layout != expected and source.shape and len(source.shape) == 4 and prod(source.shape[2:]) > 1:
            net.set_origin(op)
            net.note_fault(kind, f"{source.layout} is read as {expected}")


def _before_unpacking(net: Net, op: NetOp) -> NetTensor | None:
    """An op that takes any layout moves ahead of the change back to the plain one."""
    unpacking = op.inputs[0].made_by("ConvertTensor")
    if unpacking is None or not op.inputs[0].known or unpacking.params["dest"] != PLAIN:
        return None
    return swap_with_producer(net, op, unpacking, unpacking.inputs[0])


def _redundant_conversion(net: Net, op: NetOp) -> NetTensor | None:
    """A change to the layout that the tensor has at run time is dropped, and may come back further on."""
    source = op.inputs[0]
    if not source.known or source.layout != op.params["dest"]:
        return None
    for reader in (tensor.producer for tensor in net.outputs):
        if reader and reader.type != "ConvertTensor" and op.outputs[0] in reader.inputs:
            net.set_origin(reader)
            net.rebuild(reader)
    net.set_origin(op)
    return source


RULES = (Rule(("ConvertTensor",), _redundant_conversion), Rule(("ReLU", "ReLU6"), _before_unpacking))
