"""Which output feeds which input, and whether it fits."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from mobilediag.backends.packing import PACK
from mobilediag.base.phrases import command_line, listed, shape_text
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import DeclaredShape, Shape
from mobilediag.results import TensorInfo
from mobilediag.run_results import Link, Mismatch
from mobilediag.runtime.runs import Port


def pair(outputs: Sequence[Port], inputs: Sequence[Port], asked: Sequence[str]) -> list[Link]:
    """The links that the user asked for, or else those that the names and then the shapes suggest."""
    if asked:
        pairs = [_asked_pair(text, outputs, inputs) for text in asked]
        if len({taker.name for _, taker in pairs}) < len(pairs):
            raise MobilediagError("two --link options feed the same input")
        return [_link(giver, taker, "--link") for giver, taker in pairs]
    links = [_link(giver, taker, "name") for taker in inputs for giver in outputs if giver.name == taker.name]
    givers = [giver for giver in outputs if all(link.output.name != giver.name for link in links)]
    takers = [taker for taker in inputs if all(link.input.name != taker.name for link in links)]
    fitting = _candidates(givers, takers, lambda giver, taker: _fits(giver, taker) and giver.dtype == taker.dtype)
    if fitting and not _one_to_one(fitting):
        raise _needs_link("several fit by shape", outputs, inputs, fitting[0])
    links += [_link(giver, taker, "shape") for giver, taker in fitting]
    if links:
        return links
    # Nothing fits, which may be the very fault. Take the one pair that can be meant.
    for alike in (_fits, lambda giver, taker: len(giver.shape) == len(taker.shape), lambda *_: True):
        if (nearest := _candidates(givers, takers, alike)) and _one_to_one(nearest):
            return [_link(giver, taker, "elimination") for giver, taker in nearest]
    if not inputs:
        raise MobilediagError("the second model has no inputs")
    raise _needs_link("no names or shapes match", outputs, inputs, (outputs[0], inputs[0]))


def _candidates(
    givers: Sequence[Port], takers: Sequence[Port], alike: Callable[[Port, Port], bool]
) -> list[tuple[Port, Port]]:
    return [(giver, taker) for taker in takers for giver in givers if alike(giver, taker)]


def _one_to_one(pairs: Sequence[tuple[Port, Port]]) -> bool:
    return all(len(set(side)) == len(pairs) for side in zip(*pairs, strict=True))


def _shown(port: Port) -> str:
    return shape_text([size if size != "" else "?" for size in port.shape])


def _needs_link(why: str, outputs: Sequence[Port], inputs: Sequence[Port], like: tuple[Port, Port]) -> MobilediagError:
    gives, takes = (listed([f"{port.name} {_shown(port)}" for port in ports]) for ports in (outputs, inputs))
    example = command_line(["--link", f"{like[0].name}={like[1].name}"])
    return MobilediagError(
        f"can't pair the models, since {why}: the first gives {gives}, the second takes {takes}; "
        f"say which, as in {example}"
    )


def _asked_pair(text: str, outputs: Sequence[Port], inputs: Sequence[Port]) -> tuple[Port, Port]:
    for pair in _candidates(outputs, inputs, lambda giver, taker: text == f"{giver.name}={taker.name}"):
        return pair
    gives, takes = (listed([repr(port.name) for port in ports]) for ports in (outputs, inputs))
    raise MobilediagError(f"--link {text!r} is not OUTPUT=INPUT; the outputs are {gives}, the inputs {takes}")


def fits(shape: DeclaredShape, taker: Port) -> bool:
    return len(shape) == len(taker.shape) and all(
        isinstance(wanted, str) or wanted == size for size, wanted in zip(shape, taker.shape, strict=True)
    )


def _fits(giver: Port, taker: Port) -> bool:
    return fits(giver.shape, taker)


def _link(giver: Port, taker: Port, paired_by: str) -> Link:
    shape = tuple(map(int, giver.shape))
    mismatches = []
    if not _fits(giver, taker):
        mismatches.append(_shape_mismatch(giver, taker))
    elif giver.layout != taker.layout and (message := _layout_problem(giver, taker, shape)):
        mismatches.append(Mismatch("layout", message))
    if giver.dtype != taker.dtype:
        message = f"{_contrast(giver, giver.dtype, taker, taker.dtype)}; MNN copies without a cast"
        mismatches.append(Mismatch("type", message))
    wanted = shape if _fits(giver, taker) else tuple(size if isinstance(size, int) else -1 for size in taker.shape)
    return Link(
        TensorInfo(giver.name, shape, giver.dtype, giver.layout),
        TensorInfo(taker.name, wanted, taker.dtype, taker.layout),
        paired_by,
        prod(shape) * np.dtype(giver.dtype).itemsize,
        mismatches,
    )


def _contrast(giver: Port, given: str, taker: Port, taken: str) -> str:
    return f"Output {giver.name!r} is {given}, but input {taker.name!r} takes {taken}"


def _shape_mismatch(giver: Port, taker: Port) -> Mismatch:
    shapes = _contrast(giver, _shown(giver), taker, _shown(taker))
    inner = range(2, len(giver.shape))
    orders = {"last": [0, *inner, 1], "first": [0, len(giver.shape) - 1, *(axis - 1 for axis in inner)]}
    for place, order in orders.items():
        if inner and fits(tuple(giver.shape[axis] for axis in order), taker):
            advice = f"it wants the channels {place}, so a plain copy garbles them. Transpose by {shape_text(order)}"
            return Mismatch("layout", f"{shapes}: {advice}")
    return Mismatch("shape", shapes)


def _layout_problem(giver: Port, taker: Port, shape: Shape) -> str:
    layouts = _contrast(giver, giver.layout, taker, taker.layout)
    if "NHWC" in (giver.layout, taker.layout):
        moved = f"{layouts}: copyFromHostTensor would move the channel axis, although the shapes are equal"
        return moved if len(shape) > 2 else ""
    if len(shape) < 2 or (prod(shape[2:]) == 1 and shape[0] == 1 and shape[1] % PACK == 0):
        return ""  # packed and plain are the same bytes
    return (
        f"{layouts}: NC4HW4 packs the channels in groups, so a copy of the raw memory garbles them. "
        "Convert the layout as shown below, or convert the model with --keepInputFormat=1"
    )
