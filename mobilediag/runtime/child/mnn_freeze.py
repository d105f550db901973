"""A Session for a model whose shapes depend on data. Imported only in the child process.

Only a Session shows its commands. So the model is run once, and each shape is pinned at what that run gave.
"""

import os
from typing import Any

from mobilediag.runtime.child.mnn_runners import ModuleRunner, SessionRunner, expr, make_var, open_session, run_once
from mobilediag.runtime.child.serve import ModuleOnlyError, enter_stage
from mobilediag.runtime.runs import Array, Device, Feeds

_CONTROL_FLOW = frozenset({"If", "While"})
_SIZED_BY_DATA = frozenset({"Where", "NonMaxSuppressionV2", "Unique", "Segment", "SetDiff1D"})
# Ops that take a size from the contents of an operand: the first and last such operand.
_SIZE_OPERANDS = (
    dict.fromkeys(("Reshape", "BroadcastTo", "Tile", "Padding", "Slice", "OneHot", "Interp"), (1, 1))
    | dict.fromkeys(("Fill", "RandomNormal", "RandomUniform"), (0, 0))
    | {"Range": (0, 2), "TopKV2": (1, 2), "SliceTf": (1, 2), "StridedSlice": (1, 4), "ScatterNd": (2, 2)}
)
_PINNED_FILE = "pinned.mnn"


def open_pinned_session(path: str, device: Device, feeds: Feeds) -> tuple[SessionRunner, dict[str, Array]]:
    """The session, and `feeds` with the results of the ops that were cut out."""
    enter_stage("")
    if any(var.op_type in _CONTROL_FLOW for var in expr.load_as_list(path)):
        raise ModuleOnlyError("it has control flow, which only the Module API runs, and that API hides its commands")
    values = write_pinned(path, _PINNED_FILE, feeds)
    try:
        return open_session(_PINNED_FILE, device, {name: array.shape for name, array in values.items()}), values
    finally:
        os.remove(_PINNED_FILE)


def write_pinned(path: str, pinned_path: str, feeds: Feeds) -> dict[str, Array]:
    """Write the model without the ops that a Session can't run. Returns `feeds` with their results, now inputs."""
    variables = expr.load_as_list(path)
    cut = [var for var in variables if var.op_type in _SIZED_BY_DATA | _CONTROL_FLOW]
    sizes = {var.name: _size_operands(var) for var in variables}
    wanted = [var.name for var in cut] + [operand.name for pinned in sizes.values() for operand in pinned.values()]
    module = ModuleRunner(path, Device(), outputs=[name for name in dict.fromkeys(wanted) if name not in feeds])
    module.prepare(feeds)
    run_once(module)
    values = {**module.feeds, **module.results()}
    enter_stage("pinning the shapes that depend on data")
    stand_ins = {var.name: _as_var(values[var.name]) for var in cut}
    for name, var in stand_ins.items():
        var.fix_as_placeholder()
        var.name = name
    read = {operand.name for var in variables for operand in var.inputs}
    # What fed a cut op or a pinned size still runs in the real model, so it stays as an output.
    kept = [var for var in variables if var.name not in read] + [operand for var in cut for operand in var.inputs]
    kept += [operand for pinned in sizes.values() for operand in pinned.values()]
    rewired = []
    for var in variables:
        changed = {i: stand_ins[operand.name] for i, operand in enumerate(var.inputs) if operand.name in stand_ins}
        changed |= {i: _as_var(values[operand.name]) for i, operand in sizes[var.name].items()}
        if changed and var.name not in stand_ins:
            rewired.append((var, var.name, [changed.get(i, operand) for i, operand in enumerate(var.inputs)]))
    for var, _, operands in rewired:
        var.set_inputs(operands)
    for var, name, _ in rewired:
        var.name = name
    expr.save([var for var in kept if var.name not in stand_ins], pinned_path)
    return values


def _size_operands(var: Any) -> dict[int, Any]:
    first, last = _SIZE_OPERANDS.get(var.op_type, (0, -1))
    return {i: operand for i, operand in enumerate(var.inputs) if first <= i <= last and operand.op_type != "Const"}


def _as_var(array: Array) -> Any:
    return make_var(array, array.dtype.name, expr.NCHW)
