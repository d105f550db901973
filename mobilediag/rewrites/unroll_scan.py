"""A Scan over a fixed number of steps, with its body written out for each."""

from mobilediag.rewrites.engine.dims import DeclinedError, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import all_given, stacked
from mobilediag.rewrites.parts.copies import set_outputs
from mobilediag.rewrites.parts.replay import replayed


def _write(draft: Draft) -> None:
    node = draft.node
    if not node.bodies or node.unknown:
        raise DeclinedError("its state changes shape")

    def setting(name: str, index: int) -> int:
        return int(node.attrs[name][index]) if node.attrs.get(name) else 0

    inputs, body = all_given(draft), node.bodies[0]
    carried = len(inputs) - node.attrs["num_scan_inputs"]
    state, scanned, gathered = inputs[:carried], inputs[carried:], []
    (steps,) = settled([scanned[0].shape[setting("scan_input_axes", 0)]])
    for step in range(steps):
        slices = [
            x.take(setting("scan_input_axes", i), steps - 1 - step if setting("scan_input_directions", i) else step)
            for i, x in enumerate(scanned)
        ]
        results = replayed(draft, body, dict(zip(body.inputs, state + slices, strict=True)))
        state = results[:carried]
        gathered.append(results[carried:])
    set_outputs(state)
    for i, parts in enumerate(zip(*gathered, strict=True)):
        ordered = list(reversed(parts) if setting("scan_output_directions", i) else parts)
        stacked(ordered, setting("scan_output_axes", i)).output(carried + i)
    draft.exact = False


REWRITE = Rewrite("unroll-scan", "Write its body out for each step.", {"Scan"}, _write)
