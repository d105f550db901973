"""Concrete sizes for a model's inputs: what the user gave, and stated defaults for the rest."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import Literal

from mobilediag.base.limits import is_possible
from mobilediag.base.phrases import listed, shape_text
from mobilediag.base.records import record
from mobilediag.errors import MobilediagError

Shape = tuple[int, ...]
DeclaredShape = tuple[int | str, ...]  # a name, or "" for an unnamed free axis

_MAX_SIZE = 2**31 - 1  # MNN holds sizes as 32-bit integers
# A size, and how many of the open sides get it: a line of text has a fixed height and any width.
_OTHER_IMAGE_SIDES = ((256, None), (384, None), (512, None), (640, None), (48, 1), (32, 1))
_SHORTER_SEQUENCES = (64, 32, 16)  # for a short table of positions, such as CLIP's 77
_IMAGE_SIDE, _SEQUENCE, _CHANNELS = 224, 128, 3


class SizeError(MobilediagError):
    """A `--shape` or `--dim` that the model doesn't take."""

    def __init__(
        self, option: str, name: str, kind: Literal["absent", "clash", "misfit"], problem: str, path: str
    ) -> None:
        super().__init__(f"{option} {problem}", path)
        self.option, self.name, self.kind, self.problem = option, name, kind, problem
        self.args = option, name, kind, problem, path  # what pickling calls it with again


class ShapesDontFitError(MobilediagError):
    """The shapes that reach `node` at these sizes don't go together, or an input doesn't take its array."""

    def __init__(self, cause: str, path: str, node: str = "") -> None:
        super().__init__(cause, path)
        self.node = node
        self.args = cause, path, node


@record(frozen=True)
class FreeAxis:
    """A size that the model leaves open. One name may stand for an axis of several inputs."""

    name: str  # the model's name for it, or `input[axis]`
    size: int
    assumed: bool
    batch: bool
    places: tuple[tuple[str, int], ...]  # input name and axis


@record(frozen=True)
class Sizes:
    """What `--shape` and `--dim` say. The input name "" stands for a model's only input."""

    shapes: Mapping[str, Shape] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, sizes in [*self.shapes.items(), *((name, (size,)) for name, size in self.dims.items())]:
            if not all(isinstance(size, int) and 0 <= size <= _MAX_SIZE for size in sizes):
                raise MobilediagError(f"the sizes for {name or 'the input'} must be whole numbers up to {_MAX_SIZE:,}")


ShapesArg = Mapping[str, Sequence[int] | str] | Iterable[str] | None
DimsArg = Mapping[str, int] | Iterable[str] | None


def parse_sizes(shapes: ShapesArg = None, dims: DimsArg = None) -> Sizes:
    """Accept mappings, or the strings that `--shape` and `--dim` take."""
    if isinstance(shapes, Mapping):
        given = [(name, _shape(s) if isinstance(s, str) else tuple(map(int, s))) for name, s in shapes.items()]
    else:
        given = [_named_shape(text) for text in _each(shapes)]
    named = dims.items() if isinstance(dims, Mapping) else [_named_dim(text) for text in _each(dims)]
    return Sizes(dict(given), dict(named))


def _each(texts: Iterable[str] | None) -> Iterable[str]:
    return [texts] if isinstance(texts, str) else texts or ()


def _shape(text: str) -> Shape:
    parts = re.split(r"\s*[xX\u00d7*,\uff0c]\s*|\s+", text.strip().strip("[]()").strip().removesuffix(","))
    if parts == [""] and text.strip():
        return ()
    if not all(re.fullmatch(r"[0-9]{1,18}", part) for part in parts):
        raise MobilediagError(f"{text!r} is not a shape; give every size, as in --shape images:1x3x640x640")
    return tuple(map(int, parts))


def _split_name(text: str) -> tuple[str, str]:
    # Names may hold the separators (`input:0`), sizes never do.
    *name, value = re.split(r"[:=\uff1a](?=[^:=\uff1a]*$)", text)
    return "".join(name).strip(), value.strip()


def _named_shape(text: str) -> tuple[str, Shape]:
    name, value = _split_name(text)
    return name, _shape(value)


def _named_dim(text: str) -> tuple[str, int]:
    name, value = _split_name(text)
    if not name or not re.fullmatch(r"[0-9]{1,18}", value):
        raise MobilediagError(f"{text!r} is not an axis and its size; write it like --dim batch=1")
    return name, int(value)


def bind(
    declared: Mapping[str, DeclaredShape | None], sizes: Sizes, path: str, hints: Mapping[tuple[str, int], int] = {}
) -> tuple[dict[str, Shape], list[FreeAxis]]:
    """Give every input a shape. `hints` holds sizes that the graph demands of an input's axis."""
    given = _given_shapes(declared, sizes, path)
    axes: dict[str, FreeAxis] = {}
    for name, shape in declared.items():
        for index, axis in enumerate(shape or ()):
            if isinstance(axis, int):
                continue
            label, place = axis or f"{name}[{index}]", (name, index)
            size = given[name][index] if name in given else sizes.dims.get(label)
            earlier = axes.get(label)
            batch = _is_batch(name, axis, index, shape or ())
            if earlier is None:
                default = hints.get(place) or (1 if batch else _default_size(axis, index, shape or ()))
                earlier = FreeAxis(label, default, True, batch, ())
            if size is not None and earlier.assumed:
                earlier = replace(earlier, size=size, assumed=False)
            if size is not None and sizes.dims.get(label, size) != size:
                raise SizeError(
                    "--dim",
                    label,
                    "clash",
                    f"gives {label} the size {sizes.dims[label]}, but its input's shape {size}",
                    path,
                )
            axes[label] = replace(earlier, places=(*earlier.places, place))
    for label in sizes.dims.keys() - axes.keys():
        known = f"its free axes are {listed(list(axes))}" if axes else "all its input sizes are fixed"
        raise SizeError("--dim", label, "absent", f"names {label!r}, which the model doesn't have; {known}", path)
    _settle_sums(axes)
    size_at = {place: axis.size for axis in axes.values() for place in axis.places}
    shapes = {
        name: tuple(axis if isinstance(axis, int) else size_at[name, index] for index, axis in enumerate(shape or ()))
        for name, shape in declared.items()
    }
    for name, shape in (shapes | given).items():
        if not is_possible(shape):
            raise MobilediagError(f"input {name!r} is impossibly large", path)
    return shapes | given, list(axes.values())


def bindings(
    declared: Mapping[str, DeclaredShape | None], sizes: Sizes, path: str, hints: Mapping[tuple[str, int], int]
) -> Iterator[tuple[dict[str, Shape], list[FreeAxis]]]:
    """What `bind` gives, and then other common sizes, for a model that doesn't take the default ones."""
    shapes, axes = bind(declared, sizes, path, hints)
    yield shapes, axes
    sides, lengths = (
        [axis for axis in axes if axis.assumed and axis.size == default] for default in (_IMAGE_SIDE, _SEQUENCE)
    )
    others = [(size, sides[:changed]) for size, changed in _OTHER_IMAGE_SIDES]
    for size, moved in (*others, *((size, lengths) for size in _SHORTER_SEQUENCES)):
        if moved:
            yield bind(declared, sizes, path, {**hints, **{place: size for axis in moved for place in axis.places}})


def resized(shapes: Mapping[str, Shape], sizes: Mapping[FreeAxis, int]) -> Sizes:
    """The same input shapes with some free axes changed."""
    at = {place: size for axis, size in sizes.items() for place in axis.places}
    return Sizes({name: tuple(at.get((name, i), old) for i, old in enumerate(shape)) for name, shape in shapes.items()})


def _given_shapes(declared: Mapping[str, DeclaredShape | None], sizes: Sizes, path: str) -> dict[str, Shape]:
    given = {}
    inputs = f"its inputs are {listed([repr(name) for name in declared])}" if declared else "it has no inputs"
    for typed, shape in sizes.shapes.items():
        name = next(iter(declared)) if not typed and len(declared) == 1 else typed
        if name not in declared:
            problem = f"names {typed!r}, which is not an input of the model" if typed else "needs an input's name"
            raise SizeError("--shape", typed, "absent", f"{problem}; {inputs}", path)
        wanted = declared[name]
        if wanted is not None and (
            len(wanted) != len(shape) or any(isinstance(w, int) and w != s for w, s in zip(wanted, shape, strict=True))
        ):
            shown = shape_text([axis if axis != "" else "?" for axis in wanted])
            raise SizeError(
                "--shape", typed, "misfit", f"{shape_text(shape)} doesn't fit input {name!r}, which is {shown}", path
            )
        given[name] = shape
    for name, wanted in declared.items():
        if wanted is None and name not in given:
            raise MobilediagError(f"input {name!r} declares no shape; give it one with --shape", path)
    return given


def _is_batch(tensor: str, name: str, index: int, shape: DeclaredShape) -> bool:
    if re.search(r"batch|^(n|b|bs)$", name, re.IGNORECASE):
        return True
    if not name and len(shape) == 3 and isinstance(shape[0], int) and re.fullmatch(r"state|[hc]_?0?", tensor):
        return index == 1  # a recurrent state is layers, batch, features
    return index == 0 and not re.search(r"seq|len|time|frame|sample|token|point", name, re.IGNORECASE)


def _default_size(name: str, index: int, shape: DeclaredShape) -> int:
    if re.search(r"channel|^c$", name, re.IGNORECASE):
        return _CHANNELS
    if re.search(r"sample", name, re.IGNORECASE):
        return 16000  # a second of speech
    if re.search(r"seq|len|token", name, re.IGNORECASE):
        return _SEQUENCE
    if len(shape) == 4 and index == 1 and shape[3] not in (1, 3, 4):
        return _CHANNELS
    return _IMAGE_SIDE if len(shape) == 4 or re.search(r"height|width", name, re.IGNORECASE) else _SEQUENCE


def _settle_sums(axes: dict[str, FreeAxis]) -> None:
    """A decoder's mask spans the cached tokens and the new ones, whatever the exporter called that axis."""
    past = next((axis for axis in axes.values() if re.fullmatch(r"past_?\w*", axis.name)), None)
    new = next((axis for axis in axes.values() if re.fullmatch(r"(decoder_)?seq\w*", axis.name)), None)
    for label, axis in axes.items():
        if past and axis.assumed and re.fullmatch(r"past\w* ?\+.*|total_seq\w*", label):
            axes[label] = replace(axis, size=past.size + (new.size if new else 1))
