"""Where the converter puts layout changes, and which layout each tensor then has at run time.

The two differ: the converter assigns layouts by the kind of op, while at run time an output takes an input's.
"""

from collections import defaultdict
from dataclasses import replace
from heapq import heappop, heappush
from math import prod

from mobilediag.convert.net import SHAPE, Net, Step, Wire, named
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


def conversion(net: Net, source: Wire, start: Layout, end: Layout) -> Wire:
    if source.constant:
        return replace(source, layout=end, uses=0)
    result = net.op("ConvertTensor", [source], source.shape, {"source": start, "dest": end})
    result.layout = end
    return result


def place_conversions(net: Net, order: list[Step]) -> None:
    layouts = _Assignment(net, order).layouts
    converted: dict[Wire, Wire] = {}
    for step in order:
        op_type = step.type
        if op_type in (SHAPE, "ConvertTensor"):
            continue
        own = layouts.get(step.outputs[0], PLAIN)
        first = PACKED if op_type in _PACKING else own if op_type in _FOLLOWING or op_type in _VOTING else PLAIN
        for index, wire in enumerate(step.inputs):
            wanted = first if index == 0 or op_type in _VOTING else PLAIN
            found = layouts.get(wire, wire.layout if wire.constant else PLAIN)
            if found != wanted:
                if wire not in converted:
                    net.work_on(step)
                    converted[wire] = named(conversion(net, wire, found, wanted), f"{wire.name}___tr4{step.name}")
                step.inputs[index] = converted[wire]
    if not net.traits.keeps_io_layout:
        for wire in net.inputs:
            wire.layout = layouts.get(wire, PLAIN)
        return
    for index, wire in enumerate(net.outputs):
        if layouts.get(wire) == PACKED and wire.producer:
            net.work_on(wire.producer)
            name, wire.name = wire.name, f"{wire.name}__before_tr"
            net.outputs[index] = named(conversion(net, wire, PACKED, PLAIN), wire.name)
            net.outputs[index].name = name


class _Assignment:
    """The layout that the converter believes each tensor to have.

    It goes over the ops again and again, settling those with a neighbour whose layout is settled. Where inputs keep
    their layout, one round does it. Otherwise layouts also spread backwards, one op per round, and only the ops
    next to a newly settled tensor are looked at again.
    """

    def __init__(self, net: Net, order: list[Step]) -> None:
        self.layouts: dict[Wire, Layout] = dict.fromkeys(net.inputs, PLAIN) if net.traits.keeps_io_layout else {}
        waiting = {index: step for index, step in enumerate(order) if not self.settle(step)}
        neighbours = defaultdict(list)
        for index, step in waiting.items():
            for wire in (*step.inputs, *step.outputs):
                neighbours[wire].append(index)
        queue = [(0, index) for index in waiting]
        queued = set(queue)
        while queue:
            turn, index = heappop(queue)
            if index in waiting and self.settle(waiting[index]):
                step = waiting.pop(index)
                for wire in (*step.inputs, *step.outputs):
                    for other in neighbours.pop(wire, ()):
                        if (visit := (turn + (other < index), other)) not in queued:
                            queued.add(visit)
                            heappush(queue, visit)
        for step in waiting.values():
            self.impose(step, PLAIN, PLAIN)

    def of(self, wire: Wire) -> Layout | None:
        return self.layouts.get(wire) or (wire.layout if wire.constant else None)

    def impose(self, step: Step, first: Layout, rest: Layout) -> None:
        """Settle an op's outputs as `first`, and those of its inputs that are still open."""
        layouts = self.layouts
        for index, wire in enumerate(step.inputs):
            if wire not in layouts and not wire.constant:
                layouts[wire] = rest if index else first
        for wire in step.outputs:
            layouts[wire] = first

    def settle(self, step: Step) -> bool:
        op_type = step.type
        if op_type in _VOTING:
            layout = self.vote(step)
            if layout:
                self.impose(step, layout, layout)
        elif op_type in _FOLLOWING:
            layout = self.of(step.inputs[0]) or self.layouts.get(step.outputs[0])
            if layout:
                self.impose(step, layout, PLAIN)
        elif op_type == "ConvertTensor":
            layout = self.layouts[step.outputs[0]] = step.params["dest"]
        else:
            layout = PACKED if op_type in _PACKING else PLAIN
            self.impose(step, layout, PLAIN)
            if step.outputs[0].constant and op_type == SHAPE:
                del self.layouts[step.outputs[0]]
        return layout is not None

    def vote(self, step: Step) -> Layout | None:
        inputs = [self.of(wire) for wire in step.inputs]
        if step.type == "BinaryOp" and step.inputs[0].folded != step.inputs[1].folded:
            # A constant operand is taken to have the other's layout, though nothing changes its data.
            side = int(step.inputs[1].folded)
            inputs[side] = layout = inputs[1 - side]
            if layout:
                self.layouts[step.inputs[side]] = layout
        outputs = [self.layouts.get(wire) for wire in step.outputs]
        votes = (inputs if None not in inputs else []) + (outputs if None not in outputs else [])
        if not votes:
            return None
        return PACKED if 2 * votes.count(PACKED) > len(votes) else PLAIN


def follow_layouts(order: list[Step]) -> None:
    """Give each tensor the layout that it has at run time."""
    for step in order:
        op_type, inputs = step.type, step.inputs
        if op_type == "ConvertTensor":
            layout = step.params["dest"]
        elif op_type == SHAPE or not inputs or step.bodies:
            continue
        elif op_type == "BinaryOp":
            left, right = inputs[:2]
            layout = (right if len(right.shape or ()) > len(left.shape or ()) else left).layout
        else:
            layout = inputs[1 if op_type in ("Select", "ScatterNd") and len(inputs) > 1 else 0].layout
        for wire in step.outputs:
            wire.layout = layout


def note_wrong_layouts(net: Net, order: list[Step]) -> None:
    """Most ops change an input's layout themselves if the converter was wrong about it. These don't."""
    for step in order:
        if step.type in ("Scale", "PReLU") or (step.type == "Pooling3D" and step.params.get("isGlobal")):
            kind, source, expected = "unpacked-input", step.inputs[0], PACKED
        elif step.type == "BinaryOp" and step.inputs[0].shape == (1, 1, 1, 1):
            kind, source, expected = "leading-scalar", step.inputs[1], step.outputs[0].layout
        else:
            continue
        if source.layout != expected and source.shape and len(source.shape) == 4 and prod(source.shape[2:]) > 1:
            net.work_on(step)
            net.note_fault(kind, f"{source.layout} is read as {expected}")


def _before_unpacking(net: Net, step: Step) -> Wire | None:
    """An op that takes any layout moves ahead of the change back to the plain one."""
    unpacking = step.inputs[0].made_by("ConvertTensor")
    if unpacking is None or not step.inputs[0].known or unpacking.params["dest"] != PLAIN:
        return None
    return swap_with_producer(net, step, unpacking, unpacking.inputs[0])


def _already_so(net: Net, step: Step) -> Wire | None:
    """A change to the layout that the tensor has at run time is dropped, and may come back further on."""
    source = step.inputs[0]
    if not source.known or source.layout != step.params["dest"]:
        return None
    for reader in (wire.producer for wire in net.outputs):
        if reader and reader.type != "ConvertTensor" and step.outputs[0] in reader.inputs:
            net.work_on(reader)
            net.rebuild(reader)
    net.work_on(step)
    return source


RULES = (Rule(("ConvertTensor",), _already_so), Rule(("ReLU", "ReLU6"), _before_unpacking))
