"""Shapes through If, Loop, Scan and SequenceMap."""

from collections.abc import Callable
from math import prod

from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.fold import scalar
from mobilediag.formats.onnx.shapes import ShapeMismatchError
from mobilediag.ir.source import Node, SourceGraph, Value

# Reads a subgraph, given a value to take each of its inputs' types from.
ReadBody = Callable[["pb.GraphProto", list[Value]], SourceGraph]
_MOST_MAPPED = 64


def _body(node: Node, name: str) -> "pb.GraphProto":
    for attribute in node.proto.attribute:
        if attribute.name == name and attribute.HasField("g"):
            return attribute.g
    raise ShapeMismatchError(f"the attribute {name!r} is missing")


def _take(output: Value, result: Value) -> None:
    output.dtype, output.shape, output.items = result.dtype, result.shape, result.items


def type_if(node: Node, read: ReadBody) -> None:
    condition = scalar(node.input(0))
    names = ["then_branch", "else_branch"] if condition is None else ["then_branch" if condition else "else_branch"]
    bodies, failure = [], None
    for name in names:
        try:
            bodies.append(read(_body(node, name), []))
        except ShapeMismatchError as error:  # a branch that can't take these shapes is not the one that runs
            failure = error
    if failure and not bodies:
        raise failure
    node.bodies = bodies
    # Where the branches disagree, what follows is analysed for the larger results.
    worse = max(bodies, key=lambda body: sum(prod(v.shape) if v.shape is not None else 1 << 99 for v in body.outputs))
    for output, result in zip(node.outputs, worse.outputs, strict=False):
        _take(output, result)
        if condition is not None and result.constant:
            output.constant, output.evaluate = True, lambda _, result=result: result.data


def type_loop(node: Node, read: ReadBody) -> None:
    carried = list(filter(None, node.inputs[2:]))
    body = read(_body(node, "body"), [Value("", "int64", ()), Value("", "bool", ()), *carried])
    node.bodies = [body]
    results = body.outputs[1:]
    trips = scalar(node.input(0)) if runs_all_trips(node) else None
    steady = _carry(node, carried, results)
    for output, result in zip(node.outputs[len(carried) :], results[len(carried) :], strict=False):
        output.dtype = result.dtype
        if steady and trips is not None and result.shape is not None:
            output.shape = (max(trips, 0), *result.shape)


def runs_all_trips(loop: Node) -> bool:
    return loop.input(1) is None or bool(scalar(loop.input(1)) and _stays_true(loop.bodies[0]))


def _stays_true(body: SourceGraph) -> bool:
    condition = body.outputs[0] if body.outputs else None
    while condition and condition.producer and condition.producer.op_type in ("Identity", "Cast"):
        condition = condition.producer.input(0)
    return condition in body.inputs[1:2] or bool(scalar(condition))


def _carry(node: Node, carried: list[Value], results: list[Value]) -> bool:
    """Type the outputs of the state that keeps its shape. Returns whether all of it does."""
    steady = True
    for output, initial, result in zip(node.outputs, carried, results, strict=False):
        output.dtype = result.dtype
        if initial.shape == result.shape and initial.items is None:
            _take(output, result)
        else:
            steady = False
            node.unknown = "its state changes shape between iterations, and only the first was analysed"
    return steady


def type_scan(node: Node, read: ReadBody) -> None:
    inputs = list(filter(None, node.inputs))
    states = len(inputs) - node.attrs.get("num_scan_inputs", 0)
    if node.opset < 9 or not 0 <= states < len(inputs) or not all(value.shape for value in inputs[states:]):
        return
    slices, trips = [], 0
    for value, axis in zip(inputs[states:], node.attrs.get("scan_input_axes") or [0] * len(inputs), strict=False):
        shape = list(value.shape or ())
        trips = shape.pop(axis % len(shape))
        slices.append(Value("", value.dtype, tuple(shape)))
    body = read(_body(node, "body"), inputs[:states] + slices)
    node.bodies = [body]
    _carry(node, inputs[:states], body.outputs)
    axes = node.attrs.get("scan_output_axes") or [0] * len(node.outputs)
    for output, result, axis in zip(node.outputs[states:], body.outputs[states:], axes, strict=False):
        output.dtype = result.dtype
        if result.shape is not None:
            place = axis % (len(result.shape) + 1)
            output.shape = (*result.shape[:place], trips, *result.shape[place:])


def type_map(node: Node, read: ReadBody) -> None:
    """The body is read once for each member, whose shapes may differ."""
    operands = list(filter(None, node.inputs))
    counts = {len(value.items) for value in operands if value.items is not None}
    if len(counts) != 1 or not 0 < (count := counts.pop()) <= _MOST_MAPPED:
        return
    body = _body(node, "body")
    node.bodies = [read(body, [v.items[index] if v.items else v for v in operands]) for index in range(count)]
    for output, members in zip(node.outputs, zip(*(each.outputs for each in node.bodies), strict=True), strict=False):
        output.items = list(members)


CONTROL_FLOW = {"If": type_if, "Loop": type_loop, "Scan": type_scan, "SequenceMap": type_map}
