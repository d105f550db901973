"""A Scan over a fixed number of steps, with its body written out for each."""

from mobilediag.rewrites.engine.dims import DeclinedError, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import all_given, constant, stacked
from mobilediag.rewrites.parts.copies import set_outputs
from mobilediag.rewrites.parts.replay import scan_setting, scan_step


def _write(draft: Draft) -> None:
    node = draft.node
    if not node.bodies or node.unknown:
        raise DeclinedError("its state changes shape")

    inputs = all_given(draft)
    carried = len(inputs) - node.attrs["num_scan_inputs"]
    state, scanned, gathered = inputs[:carried], inputs[carried:], []
    (steps,) = settled([scanned[0].shape[scan_setting(node, "input_axes", 0)]])
    step = scan_step(draft, scanned, constant(draft, steps, "int64"))
    for index in range(steps):
        results = step(index, state)
        state = results[:carried]
        gathered.append(results[carried:])
    set_outputs(state)
    for i, parts in enumerate(zip(*gathered, strict=True)):
        ordered = list(reversed(parts) if scan_setting(node, "output_directions", i) else parts)
        stacked(ordered, scan_setting(node, "output_axes", i)).output(carried + i)
    draft.exact = False


REWRITE = Rewrite("unroll-scan", "Write its body out for each step.", {"Scan"}, _write)
