"""An ONNX graph as a Net, node by node. Constants are never computed: they become tensors without a producer."""

from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.convert.build import NotModelledError
from mobilediag.convert.net import Net, NetTensor, UnknownShapeError
from mobilediag.convert.passes.convolutions import activation_before_squeeze
from mobilediag.convert.traits import ConverterTraits
from mobilediag.convert.translate import TRANSLATIONS
from mobilediag.convert.translate.call import Call
from mobilediag.convert.translate.elementwise import mnn_dtype
from mobilediag.ir.sizes import Shape
from mobilediag.ir.source import Node, SourceGraph, SourceModel, Value

_CONTROL_FLOW = {"If": "If", "Loop": "While", "Scan": "While"}
# The op that stands for a node whose translation needs a shape that is unknown.
_STAND_INS = {
    "Conv": "Convolution",
    "ConvTranspose": "Deconvolution",
    "Einsum": "BatchMatMul",
    "InstanceNormalization": "LayerNorm",
    "LayerNormalization": "LayerNorm",
    "Trilu": "Select",
    "Pad": "Padding",
    "MaxUnpool": "ScatterNd",
    "GatherND": "GatherND",
    "SplitToSequence": "TensorArraySplit",
    "ConcatFromSequence": "TensorArrayConcat",
    "SequenceAt": "TensorArrayRead",
    "SequenceInsert": "TensorArrayInsert",
    "SequenceErase": "TensorArrayErase",
    "SequenceConstruct": "TensorArrayWrite",
}
_QUANTISING = ("FloatToInt8", "DynamicQuant")  # their outputs are not of the types that ONNX gives them
_MAX_MEASURED = 8  # tensors remembered per shape computation, which keeps long chains of them linear


def import_model(model: SourceModel, traits: ConverterTraits) -> Net:
    # The converter takes an open first axis as 1. Any other open axis leaves it without shapes.
    open_inputs = {name for axis in model.free_axes for name, place in axis.places if place}
    importer = _Importer(traits, set())
    importer.net.main = True
    for value in model.graph.inputs:
        importer.add_input(value, value.name not in open_inputs).declared = value.shape is not None
    return importer.run(model.graph)


class _Importer:
    def __init__(self, traits: ConverterTraits, unfolded: set[Value]) -> None:
        self.net = Net(traits)
        self.unfolded = unfolded  # the constants that are computed only when the model is loaded
        self.tensors: dict[Value, NetTensor] = {}
        self.measured: dict[Value, tuple[Value, ...]] = {}  # for a constant, the tensors whose shapes it depends on
        self.captured: list[Value] = []  # what a body reads from the graphs around it

    def add_input(self, value: Value, known: bool) -> NetTensor:
        shape = _mnn_shape(value)
        tensor = NetTensor(value.name, shape, mnn_dtype(value.dtype), known=known and shape is not None)
        self.tensors[value] = tensor
        self.net.inputs.append(tensor)
        return tensor

    def tensor(self, value: Value) -> NetTensor:
        tensor = self.tensors.get(value)
        if tensor is not None:
            return tensor
        if not value.constant:
            self.captured.append(value)
            return self.add_input(value, known=False)
        tensor = NetTensor(value.name, value.shape, mnn_dtype(value.dtype), constant=True, folded=True, source=value)
        self.tensors[value] = tensor
        if value in self.measured:
            if value.producer and value.producer.op_type in ("DequantizeLinear", "Resize"):
                tensor.layout = "NC4HW4"
            self.net.from_shapes(tensor, *map(self.tensor, self.measured[value]))
        tensor.folded = value not in self.unfolded
        return tensor

    def run(self, graph: SourceGraph) -> Net:
        results = set(graph.outputs)
        for node in graph.nodes:
            if not node.live:
                continue
            if node.outputs[0].constant and not node.bodies:
                self.follow_constant(node)
            else:
                self.translate(node, results)
        self.net.outputs = [self.output(value) for value in graph.outputs]
        return self.net

    def output(self, value: Value) -> NetTensor:
        """The 2-D form of a 1-D convolution gets its name, so the converter takes that for the graph's output."""
        tensor = self.tensor(value)
        activation = tensor.made_by("ReLU", "ReLU6")
        squeeze = (activation.inputs[0] if activation else tensor).made_by("Squeeze")
        planar = squeeze.inputs[0].producer if squeeze else None
        if squeeze is None or planar is None or planar.nodes is not squeeze.nodes or "common" not in planar.params:
            return tensor
        if self.net.main:
            self.net.set_origin(planar)
            self.net.note_fault("extra-axis", f"{value.name} is {shape_text(planar.outputs[0].dims)}")
        if activation:
            self.net.set_origin(activation)
            tensor = activation_before_squeeze(self.net, activation) or tensor
        assert tensor.producer is not None
        result = tensor.producer.inputs[0]
        result.name, tensor.name = value.name, "Squeeze"
        if self.net.traits.keeps_loose_ends and not value.consumers:
            self.net.dangling.append(tensor)
        return result

    def follow_constant(self, node: Node) -> None:
        measured: tuple[Value, ...] = ()
        for value in node.inputs:
            if value is not None:
                control = value.producer is not None and value.producer.bodies
                more = self.measured.get(value, ()) if value.constant and not control else (value,)
                if more and more != measured:
                    measured = tuple(dict.fromkeys(measured + more))[:_MAX_MEASURED] if measured else more
        if measured:
            for value in node.outputs:
                self.measured[value] = measured
        if measured or not self.unfolded.isdisjoint(node.inputs) or _is_never_folded(node):
            self.unfolded.update(node.outputs)
            for value in (*node.inputs, *node.outputs):
                if value and value.constant and value.shape is not None:
                    self.net.omitted_constants[value.name] = prod(value.shape)

    def translate(self, node: Node, results: set[Value]) -> None:
        net = self.net
        call = Call(node, [None if value is None else self.tensor(value) for value in node.inputs])
        net.name, net.nodes = node.outputs[0].name or node.name, (node.name,)
        made = self.control_flow(call) if node.op_type in _CONTROL_FLOW and not node.domain else _ops_for(net, call)
        for value, tensor in zip(node.outputs, made, strict=False):
            op = tensor.producer
            if op is None or op.nodes is not net.nodes or tensor.constant:  # the node vanished
                if value not in results:
                    self.tensors[value] = tensor
                    continue
                if node.op_type == "Dropout" and self.hands_on_its_name(node, value, results):
                    continue
                tensor = net.add("Identity", [tensor], [tensor.shape])[0]
                op = tensor.producer
            assert op is not None
            self.tensors[value] = tensor
            tensor.name = value.name or tensor.name
            if tensor is op.outputs[0]:
                op.name = tensor.name
            op.unknown = op.unknown or node.unknown
            if value.items is None and op.type not in _QUANTISING:
                tensor.shape, tensor.known = value.shape, tensor.known and value.shape is not None
                tensor.dtype = mnn_dtype(value.dtype)
            if value.constant:
                tensor.constant, tensor.source = True, value

    def hands_on_its_name(self, dropout: Node, result: Value, results: set[Value]) -> bool:
        """A Dropout that gives a result goes before any fusion, and its input takes the result's name."""
        source = dropout.inputs[0]
        if source is None or source.constant or result is not dropout.outputs[0]:
            return False
        tensor = self.tensor(source)
        if tensor.producer is None or any(self.tensors.get(value) is tensor for value in results):
            if self.net.main:
                self.net.note_fault("kept-dropout", f"from {source.name} to {result.name}")
            return False
        self.tensors[result], tensor.name = tensor, result.name
        return True

    def control_flow(self, call: Call) -> list[NetTensor]:
        bodies, captured = [], []
        for graph in call.node.bodies:
            inner = _Importer(self.net.traits, self.unfolded)
            for value in graph.inputs:
                inner.add_input(value, known=False)
            bodies.append(inner.run(graph))
            captured += inner.captured
        inputs = call.inputs + [self.tensor(value) for value in dict.fromkeys(captured)]
        op = self.net.add_opaque(_CONTROL_FLOW[call.node.op_type], inputs, list(map(_mnn_shape, call.node.outputs)))
        op.bodies = bodies
        return op.outputs


def _is_never_folded(node: Node) -> bool:
    """An op of which more than the first output is read, or an Einsum that sums over nothing."""
    if node.op_type == "Einsum":
        operands, _, result = str(node.attrs.get("equation")).partition("->")
        return "," in operands and set(operands) <= {*result, ",", " "}
    return len(node.outputs) > 1 and any(value.consumers for value in node.outputs[1:])


def _mnn_shape(value: Value) -> Shape | None:
    """A sequence is one tensor, with its members end to end."""
    if value.items is None:
        return value.shape
    sizes = [prod(item.shape) for item in value.items if item.shape is not None]
    return (sum(sizes),) if len(sizes) == len(value.items) else None


def _ops_for(net: Net, call: Call) -> list[NetTensor]:
    node = call.node
    translation = None if node.op_type in net.traits.refused else TRANSLATIONS.get(node.op_type)
    if translation is None or (node.domain and node.outputs[0].shape is None):
        return _extra(net, call, node.unknown or "MNN's converter doesn't accept it")
    try:
        made = translation(net, call)
    except NotModelledError as error:
        return _extra(net, call, str(error))
    except UnknownShapeError:
        stand_in = _STAND_INS.get(node.op_type)
        return call.emit(net, stand_in, call.inputs) if stand_in else _extra(net, call)
    except (LookupError, ValueError, TypeError, ArithmeticError, AttributeError):
        # ONNX checks a node only when its inputs have shapes, and even then not all of its attributes.
        return _extra(net, call, "its inputs or attributes are not what MNN's converter takes")
    outputs = made if isinstance(made, list) else [made]
    if len(outputs) < len(node.outputs):
        return _extra(net, call, "MNN's converter doesn't give all of its outputs")
    return outputs


def _extra(net: Net, call: Call, reason: str = "") -> list[NetTensor]:
    shapes = [value.shape for value in call.node.outputs]
    op = net.add_opaque("Extra", call.inputs, shapes, {"type": call.node.op_type, "engine": "ONNX"})
    op.unknown = reason
    return op.outputs
