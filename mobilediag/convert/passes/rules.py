"""Local rewrites: how they are declared, matched and run."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from mobilediag.convert.build import NotModelledError
from mobilediag.convert.net import Net, Step, UnknownShapeError, Wire

_MAX_SWEEPS = 16  # real patterns nest three or four deep; the limit keeps a contrived chain linear


class Rule(NamedTuple):
    kinds: tuple[str, ...]  # of the op that ends the pattern
    # Gives the tensor to read in place of the op's output, True after changing the graph itself, or None.
    rewrite: Callable[[Net, Step], Wire | bool | None]


def apply(net: Net, rules: Sequence[Rule]) -> bool:
    """Run each rule over the whole graph in turn, until none matches. Returns whether any did."""
    idle, changed = 0, False
    for kinds, rewrite in islice(cycle(rules), _MAX_SWEEPS * len(rules)):
        idle += 1
        for kind in kinds:
            for step in net.by_kind.get(kind, ()):  # also meets the ops that the rule adds
                if step.live and _rewritten(net, step, rewrite):
                    idle, changed = 0, True
        if idle == len(rules):
            break
    return changed


def _rewritten(net: Net, step: Step, rewrite: Callable[[Net, Step], Wire | bool | None]) -> bool:
    net.work_on(step)
    try:
        result = rewrite(net, step)
    except UnknownShapeError:
        return False
    except NotModelledError as error:
        step.unknown = str(error)
        return False
    if isinstance(result, Wire):
        net.replace(step, result)
    return bool(result)


def is_number(wire: Wire, number: float) -> bool:
    """Whether a tensor is exactly this constant. The converter's patterns take no `[1]` for a scalar."""
    if not wire.folded or wire.shape != ():
        return False
    data = wire.contents()
    return data is not None and bool(np.float32(data) == np.float32(number))


def either_way(step: Step) -> Iterator[tuple[Wire, Wire]]:
    left, right = step.inputs
    yield left, right
    yield right, left


def operand(wire: Wire | None, kind: str, number: float | None = None) -> Wire | None:
    """The first input of the op that made `wire`, if that is of this kind and has `number` as its second."""
    step = wire.producer if wire is not None else None
    if step is None or step.kind != kind or step.params.get("activationType"):
        return None
    return step.inputs[0] if number is None or is_number(step.inputs[1], number) else None


def beside_constant(wire: Wire | None, kind: str, either_side: bool = True) -> Wire | None:
    """The other input of the op that made `wire`, if that is of this kind and has a constant input."""
    step = wire.producer if wire is not None else None
    if step is None or step.kind != kind:
        return None
    left, right = step.inputs
    return left if right.folded else right if left.folded and either_side else None
