"""A Loop or a Scan as a Loop that carries its own counter and stacked results. parts/steps.py says why."""

from mobilediag.formats.onnx.control import runs_all_trips
from mobilediag.formats.onnx.order import subgraphs
from mobilediag.formats.onnx.proto import RANDOM_OPS
from mobilediag.rewrites.engine.dims import DeclinedError, fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.loop import Loop
from mobilediag.rewrites.engine.tensors import Tensor, all_given, concat, constant, given, optional, stacked
from mobilediag.rewrites.parts.copies import set_outputs
from mobilediag.rewrites.parts.replay import counter_shape, replayed, scan_setting, scan_step
from mobilediag.rewrites.parts.steps import pushed, without_row


def _filled(row: Tensor, trips: Tensor) -> Tensor:
    """A stack of the final shape. No size is known here, so it repeats the first row, worked out once more."""
    first = stacked([row], 0)
    repeats = concat([trips.reshape(1), trips.like([1] * row.rank) if row.rank else None], 0)
    return first.op("Expand", [repeats], first.shape)


def _loop(draft: Draft) -> None:
    node, loop, zero = draft.node, Loop(draft), constant(draft, 0, "int64").reshape(*counter_shape(draft.node))
    body, declared = node.bodies[0], next(subgraphs(node.proto)).input
    starts = [given(draft, index) for index in range(2, len(node.inputs))]

    def step(index: Tensor, condition: Tensor, states: list[Tensor]) -> list[Tensor]:
        return replayed(draft, body, dict(zip(body.inputs, [index, condition, *states], strict=True)))

    trips, first_condition, kept = optional(draft, 0), optional(draft, 1), 1 + len(starts)
    full = trips if runs_all_trips(node) else None
    used = [place for place in range(len(starts), len(node.outputs)) if draft.is_used(place)]
    firsts = step(zero, constant(draft, True, "bool"), starts)[1:] if used else []
    index = loop.carry(zero)
    states = [
        loop.carry(start, info.type if info.type.HasField("sequence_type") else None)
        for start, info in zip(starts, declared[2:], strict=True)
    ]
    results = step(index, loop.condition, states)
    stacks = []
    for place in used:
        first, row = firsts[place], results[1 + place]
        stack = loop.carry(_filled(first, full) if full else stacked([first], 0))
        stacks.append(pushed(stack, row) if full else concat([stack, stacked([row], 0)], 0))
    goes_on = (first_condition, results[0]) if first_condition else ()
    _, *ends = loop.close(trips, goes_on, [index + 1, *results[1:kept], *stacks])
    set_outputs(ends[: len(starts)])
    for place, stack in zip(used, ends[len(starts) :], strict=True):
        (stack if full else without_row(stack, stack.shape)).output(place)


def _scan(draft: Draft) -> None:
    node, loop, inputs = draft.node, Loop(draft), all_given(draft)
    carried = len(inputs) - node.attrs["num_scan_inputs"]
    starts, scanned = inputs[:carried], inputs[carried:]
    lengths = Tensor(draft, draft.add("Shape", [scanned[0].view], fixed(scanned[0].rank)), "int64")
    trips = lengths.take(0, scan_setting(node, "input_axes", 0) % scanned[0].rank)

    step = scan_step(draft, scanned, trips)
    firsts, index = step(trips.like(0), starts)[carried:], loop.carry(trips.like(0))
    results = step(index, [loop.carry(start) for start in starts])
    stacks = [
        pushed(loop.carry(_filled(first, trips)), row, bool(scan_setting(node, "output_directions", i)))
        for i, (first, row) in enumerate(zip(firsts, results[carried:], strict=True))
    ]
    _, *ends = loop.close(trips, (), [index + 1, *results[:carried], *stacks])
    set_outputs(ends[:carried])
    for i, stack in enumerate(ends[carried:]):
        order = list(range(1, stack.rank))
        order.insert(scan_setting(node, "output_axes", i) % stack.rank, 0)
        stack.transpose(*order).output(carried + i)


def _write(draft: Draft) -> None:
    node = draft.node
    if not node.bodies:
        raise DeclinedError("its body can't be read")
    if any(inner.op_type in RANDOM_OPS for inner in node.bodies[0].walk()):
        raise DeclinedError("its body draws random numbers")
    (_loop if node.op_type == "Loop" else _scan)(draft)
    draft.exact = False


_SUMMARY = "Use a Loop that counts its steps in a state, and pushes each stacked row into another."
REWRITE = Rewrite("carry-steps", _SUMMARY, {"Loop", "Scan"}, _write, any_shape=True, last_resort=True)
