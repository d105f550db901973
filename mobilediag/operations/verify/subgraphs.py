"""Cut some nodes out of an ONNX model as a model of their own."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod

import numpy as np

from mobilediag.base.files import OWN_MARK
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.dataflow import Dataflow
from mobilediag.formats.onnx.order import names_read
from mobilediag.formats.onnx.proto import constant_tensor, domain_of, tensor_proto, value_info
from mobilediag.formats.onnx.provenance import forget_provenance
from mobilediag.formats.onnx.subgraph import outer_names, subgraph_model
from mobilediag.formats.onnx.writer import save_with_weights
from mobilediag.ir.source import Node, Value
from mobilediag.operations.prepared import PreparedModel, is_computed
from mobilediag.operations.verify.ties import index_output
from mobilediag.runtime.errors import OnnxRunError
from mobilediag.runtime.runs import Array, Feeds

_FIRST_IR_WITH_PLAIN_INITIALIZERS = 4
_MOST_REMEMBERED = 1 << 24  # elements, at a time
_PRODUCER_STEPS = 3
_QUANTISED = frozenset(
    {"QuantizeLinear", "DynamicQuantizeLinear", "MatMulInteger", "ConvInteger", "QLinearConv", "QLinearMatMul"}
    # onnxruntime's own:
    | {"QLinearAdd", "QLinearMul", "QLinearConcat", "QLinearWhere", "QLinearSigmoid", "QLinearLeakyRelu"}
    | {"QLinearSoftmax", "QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearReduceMean"}
)


@dataclass
class Subgraph:
    file: str
    feeds: dict[str, Array]  # what the whole model computes for its inputs


class Cutter:
    def __init__(self, prepared: PreparedModel, seed: int) -> None:
        self.prepared = prepared
        self.seed = seed
        graph, proto = prepared.source.graph, prepared.source.proto.graph
        live = [node for node in graph.nodes if node.live]
        self.final = set(graph.outputs)
        # A subgraph is made of these. The other nodes come along where they are needed.
        self.cuttable = [node for node in live if any(map(self.can_cut_at, node.outputs))]
        self.reads = {node: names_read(node.proto) for node in live}
        self.dataflow = Dataflow(node.proto for node in live)
        self.position = {node: index for index, node in enumerate(live)}
        self.values = {value.name: value for node in live for value in node.outputs}
        self.stored = {tensor.name: tensor for tensor in proto.initializer}
        self.stored |= {n.output[0]: t for n in proto.node if n.op_type == "Constant" and (t := constant_tensor(n))}
        self.stored |= {value.name: value.stored for node in live for value in node.inputs if value and value.stored}
        self.sparse = {sparse.values.name: sparse for sparse in proto.sparse_initializer}
        self.known = dict(prepared.feeds)  # from onnxruntime, since each run has to load the whole model

    def can_cut_at(self, value: Value) -> bool:
        """Not within a quantised pattern: the converter only knows those whole, and holds their tensors its own way."""
        quantised = value.producer is not None and value.producer.op_type in _QUANTISED
        return is_computed(value) and (not quantised or value in self.final)

    def can_stand_alone(self, node: Node) -> bool:
        return node in self.position and bool(self._outputs([node], {node}))

    def remember(self, names: Sequence[str]) -> Feeds:
        if missing := [name for name in names if name not in self.known]:
            self.known |= self.prepared.reference(self.prepared.feeds, missing)
        return self.known

    def remember_around(self, nodes: Sequence[Node]) -> None:
        """In one run, what any cut among these nodes will need."""
        names = (name for node in (*nodes, *self.helpers(nodes)) for name in self.reads[node])
        values = {value for name in names if (value := self.values.get(name)) and self.can_cut_at(value)}
        if sum(prod(value.shape or ()) for value in values) <= _MOST_REMEMBERED:
            with suppress(OnnxRunError):  # the cut itself will tell
                self.remember([value.name for value in values])

    def helpers(self, chosen: Sequence[Node]) -> list[Node]:
        """The nodes that come along, as they compute constants or belong to a quantised pattern."""
        inside = set(chosen)
        return [node for node in self._with_helpers(chosen, fold_constants=False)[0] if node not in inside]

    def with_producers(self, chosen: Sequence[Node]) -> list[Node]:
        """A fault may need the layout or the regions in which its operands arrive."""
        nodes = set(chosen)
        for _ in range(_PRODUCER_STEPS):
            operands = [value for node in nodes for value in node.inputs if value and self.can_cut_at(value)]
            nodes |= {value.producer for value in operands if value.producer and not index_output(value.producer)}
        return sorted(nodes, key=self.position.__getitem__)

    def ancestors(self, names: Sequence[str]) -> set[Node]:
        made = (self.values[name] for name in self.dataflow.upstream(names) if name in self.values)
        return {value.producer for value in made if value.producer}

    def cut(self, chosen: Sequence[Node], fold_constants: bool = False, file: str | None = None) -> Subgraph:
        nodes, folded = self._with_helpers(chosen, fold_constants)
        protos = [node.proto for node in nodes]
        read = outer_names(protos)
        inputs = [name for name in read if name not in self.stored and name not in self.sparse and name not in folded]
        outputs = self._outputs(chosen, set(nodes))
        known, needed = self.known, [*inputs, *(value.name for value in outputs if not value.dtype)]
        if missing := [name for name in needed if name not in known]:
            known = known | self.prepared.reference(self.prepared.feeds, missing)

        whole = self.prepared.source.proto
        # The model's own inputs keep their free axes, since the converter treats those differently.
        own_inputs = {info.name: info for info in whole.graph.input}

        def declare(name: str) -> "pb.ValueInfoProto | pb.TensorProto | pb.SparseTensorProto":
            if name in inputs:
                return own_inputs.get(name) or value_info(name, known[name].dtype.name, known[name].shape)
            return self.sparse.get(name) or self.stored.get(name) or tensor_proto(folded[name])

        results = [
            value_info(v.name, known[v.name].dtype.name if v.name in known else v.dtype, v.shape) for v in outputs
        ]
        opsets = {node.domain: node.opset for node in nodes}
        opsets |= {domain_of(entry.domain): entry.version for entry in whole.opset_import}
        model = subgraph_model(
            protos, declare, results, opsets, max(whole.ir_version, _FIRST_IR_WITH_PLAIN_INITIALIZERS)
        )
        model.producer_name = OWN_MARK
        file = file or self.prepared.engine.scratch(".onnx", standing_for=self.prepared.path)
        forget_provenance(model)
        save_with_weights(model, self.prepared.path, file, self.seed)
        return Subgraph(file, {name: np.asarray(known[name]) for name in inputs})

    def _with_helpers(self, chosen: Sequence[Node], fold_constants: bool) -> tuple[list[Node], Mapping[str, Array]]:
        nodes, pending, folded = set(chosen), list(chosen), {}
        while pending:
            for name in self.reads[pending.pop()]:
                value = self.values.get(name)
                if value is None or value.producer is None or self.can_cut_at(value) or value.producer in nodes:
                    continue
                if fold_constants and (data := value.data) is not None:
                    folded[name] = data
                else:
                    nodes.add(value.producer)
                    pending.append(value.producer)
        return sorted(nodes, key=self.position.__getitem__), folded

    def _outputs(self, chosen: Sequence[Node], inside: set[Node]) -> list[Value]:
        """What the rest of the model needs. Other tensors stay inner ones, so that MNN still fuses them."""
        return [
            value
            for node in chosen
            for value in node.outputs
            if self.can_cut_at(value) or (value.constant and value.name and value.items is None)
            if value in self.final or self._is_read_outside(value, inside)
        ]

    def _is_read_outside(self, value: Value, inside: set[Node]) -> bool:
        return any(user in self.position and user not in inside for user in value.consumers)
