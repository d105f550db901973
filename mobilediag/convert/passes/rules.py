"""Local rewrites: how they are declared, matched and run."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from mobilediag.convert.build import NotModelledError
from mobilediag.convert.net import Net, NetOp, NetTensor, UnknownShapeError

_MAX_SWEEPS = 16  # real patterns nest three or four deep; the limit keeps a contrived chain linear


class Rule(NamedTuple):
    kinds: tuple[str, ...]  # of the op that ends the pattern
    # Gives the tensor to read in place of the op's output, True after changing the graph itself, or None.
    rewrite: Callable[[Net, NetOp], NetTensor | bool | None]


def apply(net: Net, rules: Sequence[Rule]) -> bool:
    """Run each rule over the whole graph in turn, until none matches. Returns whether any did."""
    idle, changed = 0, False
    for kinds, rewrite in islice(cycle(rules), _MAX_SWEEPS * len(rules)):
        idle += 1
        for kind in kinds:
            for op in net.by_kind.get(kind, ()):  # also meets the ops that the rule adds
                if op.live and _rewritten(net, op, rewrite):
                    idle, changed = 0, True
        if idle == len(rules):
            break
    return changed


def _rewritten(net: Net, op: NetOp, rewrite: Callable[[Net, NetOp], NetTensor | bool | None]) -> bool:
    net.set_origin(op)
    try:
        result = rewrite(net, op)
    except UnknownShapeError:
        return False
    except NotModelledError as error:
        op.unknown = str(error)
        return False
    if isinstance(result, NetTensor):
        net.replace(op, result)
    return bool(result)


def is_number(tensor: NetTensor, number: float) -> bool:
    """Whether a tensor is exactly this constant. The converter's patterns take no `[1]` for a scalar."""
    if not tensor.folded or tensor.shape != ():
        return False
    data = tensor.contents()
    return data is not None and bool(np.float32(data) == np.float32(number))


def either_way(op: NetOp) -> Iterator[tuple[NetTensor, NetTensor]]:
    left, right = op.inputs
    yield left, right
    yield right, left


def operand(tensor: NetTensor | None, kind: str, number: float | None = None) -> NetTensor | None:
    """The first input of the op that made `tensor`, if that is of this kind and has `number` as its second."""
    op = tensor.producer if tensor is not None else None
    if op is None or op.kind != kind or op.params.get("activationType"):
        return None
    return op.inputs[0] if number is None or is_number(op.inputs[1], number) else None


def beside_constant(tensor: NetTensor | None, kind: str, either_side: bool = True) -> NetTensor | None:
    """The other input of the op that made `tensor`, if that is of this kind and has a constant input."""
    op = tensor.producer if tensor is not None else None
    if op is None or op.kind != kind:
        return None
    left, right = op.inputs
    return left if right.folded else right if left.folded and either_side else None
