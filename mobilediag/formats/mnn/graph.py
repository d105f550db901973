"""The ops of a .mnn file as a Graph: one pass that links them and gives each output its shape, type and layout."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from mobilediag.base.limits import MAX_NESTING, MAX_NODES, MAX_RANK, is_possible
from mobilediag.base.phrases import shape_text
from mobilediag.formats.mnn import static
from mobilediag.formats.mnn.schema import OP_TYPES
from mobilediag.formats.mnn.shapes.control import infer_if, infer_while
from mobilediag.formats.mnn.shapes.dispatch import SHAPE_RULES
from mobilediag.formats.mnn.shapes.fold import Constants, contents_read
from mobilediag.formats.mnn.shapes.operands import (
    DEPENDS_ON_DATA,
    Array,
    MismatchError,
    Operands,
    UnknownShapeError,
    require,
)
from mobilediag.formats.mnn.shapes.sequences import Members, sequence_shape
from mobilediag.formats.mnn.shapes.types import held_as, layout_named, output_layout, output_type
from mobilediag.formats.mnn.wire import CorruptError, Decoder, Record, has_unnamed_value, without_weights
from mobilediag.ir.graph import Graph, Op, Tensor
from mobilediag.ir.ops import OpClass, op_class
from mobilediag.ir.sizes import Shape

# What a rule raises on an op that lacks an input or a parameter, or has a senseless one.
_MALFORMED = (LookupError, ValueError, TypeError, ArithmeticError)
_LARGEST_OP_NUMBER = 4095
_SMALL = 1024  # elements; lowering may look at a constant up to this size, so it is read unasked


class _LocatedMismatchError(MismatchError):
    """A mismatch whose message already names its op."""

    def __init__(self, message: str, node: str) -> None:
        super().__init__(message)
        self.node = node


class StoredGraph(NamedTuple):
    """A graph as the file holds it. Ops refer to tensors by their place in `names`."""

    names: list[str]
    ops: list[Record]
    inputs: list[int]
    outputs: list[int]


def type_name(record: Record) -> str:
    if not 0 <= record["type"] <= _LARGEST_OP_NUMBER:
        raise CorruptError("an op has an impossible type")
    return OP_TYPES.get(record["type"], f"OpType{record['type']}")


def _is_possible(shape: Shape) -> bool:
    return is_possible(shape) and max(shape, default=0) < 2**31


def _describe(tensor: Tensor, blob: Record) -> None:
    tensor.shape = tuple(blob.get("dims", ()))
    tensor.dtype, tensor.layout = held_as(blob["dataType"]), layout_named(blob["dataFormat"])
    if not _is_possible(tensor.shape):
        raise CorruptError(f"the tensor {tensor.name!r} has an impossible shape")


class GraphReader:
    def __init__(
        self,
        decoder: Decoder,
        constants: Constants,
        subgraphs: Mapping[str, StoredGraph],
        observed: Mapping[str, Array],
    ) -> None:
        self._decoder = decoder
        self._constants = constants
        self._subgraphs = subgraphs
        self._observed = observed
        self.needed_values: list[Tensor] = []
        self.per_iteration: set[Tensor] = set()
        self._arrays: dict[Tensor, Members] = {}
        self._depth = self._op_count = 0

    def graph(self, stored: StoredGraph, inputs: list[Tensor], described: Mapping[int, Record]) -> Graph:
        """`described` gives every tensor of a static model."""
        self._op_count += len(stored.ops) + 1
        if self._op_count > MAX_NODES:
            raise CorruptError(f"it unfolds to more than {MAX_NODES:,} ops")
        for tensor in inputs:
            require(_is_possible(tensor.shape or ()), f"the input {tensor.name!r} is impossibly large")
        tensors = dict(zip(stored.inputs, inputs, strict=True))
        ops = []
        for record in stored.ops:
            kind, places = type_name(record), record.get("outputIndexes", [])
            if kind == "Input":
                continue
            if not all(0 <= place < len(stored.names) for place in places):
                raise CorruptError("an op writes a tensor that doesn't exist")
            outputs = [Tensor(stored.names[place], None) for place in places]
            name = record.get("name") or next((output.name for output in outputs), kind)
            if kind in ("Const", "TrainableParam"):
                self._constant(outputs[0], record)
            elif outputs:
                try:
                    operands = [tensors[place] for place in record.get("inputIndexes", [])]
                except KeyError:
                    raise CorruptError(f"{kind} {name!r} reads a tensor that nothing has produced") from None
                params = without_weights(record.get("main", {}))
                if kind == "LayerNorm" and record.get("main", {}).keys() & {"gamma", "external"}:
                    params["affine"] = True  # as the model of the converter marks a scale and a bias
                    params["gamma_count"] = gamma.length if (gamma := record["main"].get("gamma")) else 0
                ops.append(Op(kind, name, operands, outputs, params, (name,)))
                self._infer_outputs(ops[-1], record, [described[place] for place in places] if described else [])
            tensors.update(zip(places, outputs, strict=True))
        if not tensors.keys() >= set(stored.outputs):
            raise CorruptError("nothing produces one of its outputs")
        return Graph(inputs, [tensors[place] for place in stored.outputs], ops)

    def subgraph_ports(self, name: str) -> tuple[list[str], list[str]]:
        names, _, inputs, outputs = self._subgraphs[name]
        return [names[place] for place in inputs], [names[place] for place in outputs]

    def subgraph(self, name: str, feeds: Mapping[str, Tensor], invariant: Callable[[str], bool]) -> Graph:
        if self._depth >= MAX_NESTING:
            raise CorruptError(f"subgraphs nest more than {MAX_NESTING} deep")
        inputs = [Tensor(port, None) for port in self.subgraph_ports(name)[0]]
        for tensor in inputs:
            self.copy(tensor, feeds[tensor.name], invariant(tensor.name))
        self._depth += 1
        try:
            return self.graph(self._subgraphs[name], inputs, {})
        finally:
            self._depth -= 1

    def copy(self, target: Tensor, source: Tensor, with_value: bool) -> None:
        target.shape, target.dtype, target.layout = source.shape, source.dtype, source.layout
        if source in self._arrays:
            self._arrays[target], target.members = self._arrays[source], source.members
        if with_value and (source.constant or source in self.per_iteration):
            self._derive(target, source, source.constant)

    def counter(self, step: int) -> Tensor:
        tensor = Tensor("", (), "int32")
        self.per_iteration.add(tensor)
        self._constants.supply(tensor, np.array(step, np.int32))
        return tensor

    def _derive(self, tensor: Tensor, recipe: Operands | Tensor, constant: bool) -> None:
        self._constants.derive(tensor, recipe)
        tensor.constant = constant
        if not constant:
            self.per_iteration.add(tensor)

    def _constant(self, tensor: Tensor, record: Record) -> None:
        _describe(tensor, record["main"])
        tensor.constant = True
        if "externalPath" not in record:  # a path from the file is never opened
            self._constants.store(tensor, record["main"])

    def _infer_outputs(self, op: Op, record: Record, descriptions: list[Record]) -> None:
        operands = Operands(op, self._contents, record["defaultDimentionFormat"])
        try:
            require(op.inputs or op.type in ("Raster", "Extra", "Plugin"), "it has nothing to work on")
            layout = output_layout(op, operands.default_layout)
            for index, output in enumerate(op.outputs):
                output.dtype, output.layout = output_type(op, index), layout
            if has_unnamed_value(record["main_type"], record.get("main", {})):
                raise UnknownShapeError("it is of a kind that no known release has")
            if descriptions or op.type == "Raster" or "loopNumber" in op.params:
                self._take_lowered(op, descriptions)
            elif op.type in ("If", "While"):
                (infer_if if op.type == "If" else infer_while)(operands, self)
            elif all(tensor.shape is not None for tensor in op.inputs):
                self._infer(operands)
        except UnknownShapeError as error:
            op.unknown = str(error)
        except _LocatedMismatchError:
            raise
        except (MismatchError, *_MALFORMED) as error:
            given = " and ".join(shape_text(tensor.shape) for tensor in op.inputs[:4]) or "no input"
            problem = error if isinstance(error, MismatchError) else "its inputs and parameters don't go together"
            raise _LocatedMismatchError(f"{op.type} {op.name!r} gets {given}: {problem}", op.name) from None
        if op.unknown:
            self._use_observed(op)
        if not op.outputs[0].constant:
            gate_biases = op.inputs[3:4] if op.type in ("LSTM", "RNN") else ()  # all zeros if the layer has none
            for tensor in op.inputs:
                if tensor.constant and (tensor.size <= _SMALL or tensor in gate_biases):
                    self._contents(tensor)

    def _contents(self, tensor: Tensor) -> Array | None:
        if tensor.constant or tensor in self.per_iteration:
            tensor.data = self._constants.value(tensor)
        elif not self._depth:
            self.needed_values.append(tensor)
            seen = self._observed.get(tensor.name)
            tensor.data = seen.astype(tensor.dtype) if seen is not None and seen.shape == tensor.shape else None
        return tensor.data

    def _infer(self, operands: Operands) -> None:
        op = operands.op
        if op_class(op) is OpClass.SEQUENCE:
            result: Shape | list[Shape] = sequence_shape(operands, self._arrays)
        elif op.type in SHAPE_RULES:
            result = SHAPE_RULES[op.type](operands)
        elif op.type in ("Extra", "Plugin"):
            raise UnknownShapeError(f"it is a custom op, {op.params.get('type', '')!r}")
        else:
            raise UnknownShapeError("mobilediag has no shape rule for this op")
        shapes = result if isinstance(result, list) else [result] * len(op.outputs)
        require(len(shapes) >= len(op.outputs), "it has too many outputs")
        variable = [] if op.type == "TensorArraySize" else [t for t in contents_read(operands) if not t.constant]
        for output, shape in zip(op.outputs, shapes, strict=False):
            require(_is_possible(shape), f"its output would be {shape_text(shape[:MAX_RANK])}")
            output.shape = shape
            if self.per_iteration.issuperset(variable):
                self._derive(output, operands, constant=not variable)
        if op.type == "TensorArraySize":
            self._constants.supply(op.outputs[0], np.array([len(self._arrays[op.inputs[-1]].shapes)], np.int32))

    def _take_lowered(self, op: Op, descriptions: list[Record]) -> None:
        """An op whose outputs the file describes itself."""
        parameters = dict(op.params)
        described = descriptions or parameters.get("extraTensorInfos", [])
        for output, description in zip(op.outputs, described, strict=False):
            _describe(output, description["blob"])
        if "loopNumber" in parameters:
            op.params = static.loop_parameters(parameters)
        elif op.type == "Raster" and "attr" in parameters:
            op.outputs[0].shape = shape = tuple(static.attribute_list(parameters, "shape"))
            require(_is_possible(shape), "its shape is impossible")
            static.set_regions(op, static.listed_regions(parameters))
        elif op.type == "Raster":
            regions = self._decoder.tables(descriptions[0].get("regions"))
            static.set_regions(op, static.described_regions(regions))
        require(all(output.shape is not None for output in op.outputs), "the file gives it no shape")

    def _use_observed(self, op: Op) -> None:
        """Where inference ends, go on from a real run."""
        missing = [output for output in op.outputs if output.shape is None]
        if not self._depth and all(output.name in self._observed for output in missing):
            for output in missing:
                output.shape = self._observed[output.name].shape
            if op.unknown == DEPENDS_ON_DATA:
                op.unknown = ""
