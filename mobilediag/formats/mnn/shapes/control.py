"""Shapes through If and While, whose bodies are subgraphs of the file."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from mobilediag.formats.mnn.shapes.operands import DEPENDS_ON_DATA, MismatchError, Operands, UnknownShapeError
from mobilediag.ir.graph import Graph, Tensor
from mobilediag.ir.ops import OpClass, op_class

_CHANGES_SHAPE = "its state changes shape between iterations, and only the start was analysed"


class SubgraphReader(Protocol):
    per_iteration: set[Tensor]  # not constant, but known for the step of a loop that is being read

    def counter(self, step: int) -> Tensor: ...

    def subgraph_ports(self, name: str) -> tuple[list[str], list[str]]:
        """The names of a subgraph's inputs and outputs."""

    def subgraph(self, name: str, feeds: Mapping[str, Tensor], invariant: Callable[[str], bool]) -> Graph:
        """Read a subgraph with its inputs typed like `feeds`. The invariant ones also keep constant values."""

    def copy(self, target: Tensor, source: Tensor, with_value: bool) -> None: ...


def _scalar(o: Operands, reader: SubgraphReader, tensor: Tensor) -> int | None:
    data = None if tensor in reader.per_iteration else o.value_of(tensor)
    return int(data.flat[0]) if data is not None and data.size else None


def _names(aliases: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    return [alias.get("data", []) for alias in aliases]


def _feeds(o: Operands) -> dict[str, Tensor]:
    aliases = _names(o.get("aliases_inputs", []))
    return {name: tensor for names, tensor in zip(aliases, o.op.inputs, strict=False) for name in names}


def _results(reader: SubgraphReader, name: str, body: Graph) -> dict[str, Tensor]:
    return dict(zip(reader.subgraph_ports(name)[1], body.outputs, strict=True))


def infer_if(o: Operands, reader: SubgraphReader) -> None:
    condition = _scalar(o, reader, o.op.inputs[0])
    aliases = _names(o.get("aliases_outputs", []))
    branches: dict[Graph, list[Tensor]] = {}
    failure = None
    for side in (0, 1) if condition is None else (0 if condition > 0 else 1,):
        name = o[("then_graph", "else_graph")[side]]
        try:
            body = reader.subgraph(name, _feeds(o), lambda _: True)
        except MismatchError as error:  # a branch that can't take these shapes is not the one that runs
            failure = error
            continue
        branches[body] = [_results(reader, name, body)[pair[side]] for pair in aliases] or body.outputs
    if failure and not branches:
        raise failure
    o.op.bodies = list(branches)
    # Where the branches disagree, what follows is analysed for the larger results.
    worse = max(branches.values(), key=lambda results: sum(1 << 99 if t.shape is None else t.size for t in results))
    for output, result in zip(o.op.outputs, worse, strict=False):
        reader.copy(output, result, with_value=condition is not None)


def infer_while(o: Operands, reader: SubgraphReader) -> None:
    (_infer_conditional_loop if "cond_graph" in o.op.params else _infer_counted_loop)(o, reader)


def _infer_counted_loop(o: Operands, reader: SubgraphReader) -> None:
    """ONNX's form. In: a limit, a condition and the state. Out: the state, then the stacked results of each step."""
    limit, proceed, *state = o.op.inputs
    inputs, outputs = reader.subgraph_ports(o["body_graph"])
    # The converter passes what the body only reads as state that comes back unchanged.
    unchanged = {name for name, result in zip(inputs[2:], outputs[1:], strict=False) if name == result}

    def body_at(step: int) -> Graph:
        feeds = dict(zip(inputs, [reader.counter(step), proceed, *state], strict=False))
        return reader.subgraph(o["body_graph"], feeds, lambda name: name == inputs[0] or name in unchanged)

    body, most_steps = body_at(0), _scalar(o, reader, limit)
    o.op.bodies = [body]
    first_results = body.outputs[1 : len(state) + 1]
    if any(after.shape not in (None, before.shape) for before, after in zip(state, first_results, strict=True)):
        # An initial state may only broadcast to its lasting shape, which the second step then has.
        state = first_results
        try:
            o.op.bodies = [body := body_at(0)]
        except MismatchError:
            raise UnknownShapeError(_CHANGES_SHAPE) from None
    # A recurrent layer slices its input at the counter. That is fine as long as only the place changes.
    reads_counter = any(t in reader.per_iteration and t.data is not None for op in body.walk() for t in op.inputs)
    if reads_counter and most_steps != 1 and not _same_shapes(body, lambda: body_at(1)):
        raise UnknownShapeError("its shapes change with the loop's counter, and only the first step was analysed")
    results = body.outputs[1:]
    steady = True
    for output, before, after in zip(o.op.outputs, state, results, strict=False):
        output.dtype, output.layout = after.dtype, after.layout
        if before.shape == after.shape:
            reader.copy(output, after, with_value=False)
        elif after.shape is not None:
            steady = False
    if not steady:
        raise UnknownShapeError(_CHANGES_SHAPE)
    steps = most_steps if _scalar(o, reader, proceed) and _never_stops_early(o, reader, body) else None
    for output, result in zip(o.op.outputs[len(state) :], results[len(state) :], strict=False):
        output.dtype, output.layout = result.dtype, result.layout
        if steps is not None and result.shape is not None:
            output.shape = (max(steps, 0), *result.shape)
    if steps is None and len(o.op.outputs) > len(state):
        raise UnknownShapeError(DEPENDS_ON_DATA)


def _same_shapes(first: Graph, read_second: Callable[[], Graph]) -> bool:
    try:
        ours, theirs = ([t.shape for op in body.walk() for t in op.outputs] for body in (first, read_second()))
    except MismatchError:
        return False
    return ours == theirs


def _never_stops_early(o: Operands, reader: SubgraphReader, body: Graph) -> bool:
    condition = body.outputs[0]
    for op in reversed(body.ops):
        if op.type in ("Identity", "Cast") and condition in op.outputs:
            condition = op.inputs[0]
    return condition in body.inputs[1:2] or bool(_scalar(o, reader, condition))


def _infer_conditional_loop(o: Operands, reader: SubgraphReader) -> None:
    """TensorFlow's form: a subgraph for the condition, and state that is matched by name."""
    feeds = _feeds(o)
    updates = {target: source for source, target in _names(o.get("aliases_updates", []))}
    test, body = (reader.subgraph(o[key], feeds, lambda n: n not in updates) for key in ("cond_graph", "body_graph"))
    o.op.bodies = [test, body]
    results = _results(reader, o["body_graph"], body)
    # Arrays grow as the loop fills them, which is no change of shape in what the body computes.
    grown = {tensor for op in body.walk() if op_class(op) is OpClass.SEQUENCE for tensor in op.outputs}
    for target, source in updates.items():
        after = results.get(source)
        if after and target in feeds and after not in grown and after.shape not in (None, feeds[target].shape):
            raise UnknownShapeError(_CHANGES_SHAPE)
    for output, name in zip(o.op.outputs, o.get("aliases_outputs", []), strict=False):
        reader.copy(output, results.get(updates.get(name, name)) or feeds[name], with_value=False)
