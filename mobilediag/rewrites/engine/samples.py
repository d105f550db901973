"""The model at several input sizes, which tells the sizes that are fixed from those that follow a free axis."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial

from mobilediag.analysis import Analysis
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.opsets import standard_opset
from mobilediag.ir.sizes import Sizes
from mobilediag.ir.source import Node, SourceModel, Value
from mobilediag.rewrites.engine.dims import DeclinedError, Dims, fixed, sampled

Change = Callable[[int], int]
Places = set[tuple[str, int]]

# Of each row, the first change that the model takes is used.
_ALONE: tuple[Change, ...] = (lambda n: max(n * 2, 1), lambda n: n + 1, lambda n: n // 2 or 3)
_NEAR: tuple[Change, ...] = (lambda n: n + 1, lambda n: n * 2, lambda n: n + 32)
# The extremes expose what only looks fixed nearby, such as the number of windows of 512 or a length cut off at 512.
_LARGE: tuple[Change, ...] = (lambda n: n * 101 + 3, lambda n: n * 96, lambda n: n * 3)
_SMALL: tuple[Change, ...] = (*(partial(min, most) for most in (1, 2, 3, 4, 8, 16, 32)), lambda n: max(n // 2, 1))
_BETWEEN: tuple[Change, ...] = (*(partial(min, most) for most in (2, 3, 5, 8)), lambda n: max(n // 2, 1))


def other_sizes(analysis: Analysis) -> list[SourceModel]:
    """The model at other sizes of its free axes, the modest ones first."""
    axes = analysis.model.free_axes
    alone = [_first(analysis.with_size(axis, change(axis.size)) for change in _ALONE) for axis in axes]
    # An axis that can't move alone may be tied to others, or be fixed by the weights, as a channel count is.
    movable = [set(axis.places) for axis, moved in zip(axes, alone, strict=True) if moved]
    groups = [{place for axis in axes for place in axis.places}]
    if not all(alone):
        groups.append(Places().union(*movable))
    near, large = (
        _first(_moved(analysis, places, change) for places in groups for change in row) for row in (_NEAR, _LARGE)
    )
    # Some inference gives up on a 0, such as the number of patches in an image that is smaller than one.
    most_unknown = max(_unknown(analysis), _unknown(near or analysis))  # a real run settles only the given sizes

    def if_known(smaller: Analysis | None) -> Analysis | None:
        return smaller if smaller and _unknown(smaller) <= most_unknown else None

    def shrunk(places: Places, change: Change) -> Analysis | None:
        return if_known(_moved(analysis, places, change))

    small = _first(shrunk(places, change) for places in groups for change in _SMALL)
    found = [near, *alone, large, small]
    if len(movable) > 1 and not (small and all(axis.size == 1 for axis in small.model.free_axes)):
        found += [_first(shrunk(places, change) for change in _SMALL) for places in movable]
    if large and any(other and _levels_off(other, analysis, large) for other in found[len(alone) + 2 :]):
        found += [shrunk(places, change) for places in movable for change in _BETWEEN]
    # One element cut from an axis is only one while that axis isn't empty, as a cache is at first.
    found += [if_known(analysis.with_size(axis, 0)) for axis in axes]
    return [other.source for other in found if other and other.source and other is not analysis]


def near_size(analysis: Analysis) -> Analysis | None:
    """The model with every free axis a little longer, or else with the first that can change alone."""
    axes = [set(axis.places) for axis in analysis.model.free_axes]
    groups = [Places().union(*axes), *axes] if axes else []
    return _first(_moved(analysis, places, change) for places in groups for change in _NEAR)


def _unknown(analysis: Analysis) -> int:
    return sum(bool(node.unknown) for node in analysis.source.nodes.values()) if analysis.source else 0


def _levels_off(*growing: Analysis) -> bool:
    """Whether some size stops growing, as one cut by a Slice does. Two such sizes can agree at both extremes."""
    nodes = [analysis.source.graph.nodes for analysis in growing if analysis.source]
    shapes = ([node.outputs[0].shape or () for node in same] for same in zip(*nodes, strict=False) if same[0].outputs)
    return any(low != given == high for same in shapes for low, given, high in zip(*same, strict=False))


def _first(attempts: Iterable[Analysis | None]) -> Analysis | None:
    return next(filter(None, attempts), None)


def _moved(analysis: Analysis, places: Places, change: Change) -> Analysis | None:
    shapes = {
        name: tuple(change(size) if (name, axis) in places else size for axis, size in enumerate(shape))
        for name, shape in analysis.input_shapes.items()
    }
    if shapes == analysis.input_shapes:
        return analysis
    try:
        return Analysis(analysis.reread(Sizes(shapes)), analysis.target, analysis.reread)
    except MobilediagError:
        return None


def _placed(model: SourceModel) -> Iterator[tuple[Hashable, Value]]:
    """Each tensor, under a key that holds at other sizes. A name alone won't do, since two bodies can share it."""
    yield from ((value.name, value) for value in model.graph.inputs)
    for node in model.nodes.values():
        inside = (value for body in node.bodies for value in body.inputs)
        yield from (((node.name, value.name), value) for value in (*node.outputs, *inside))


class Samples:
    """Without `others`, every size counts as fixed."""

    def __init__(self, model: SourceModel, others: Sequence[SourceModel] = ()) -> None:
        self.model = model
        self.others = others
        self._shapes: dict[Value, Dims] = {}

    @cached_property
    def opset(self) -> int:
        return standard_opset(self.model.proto)

    @cached_property
    def _places(self) -> dict[Value, Hashable]:
        return {value: place for place, value in _placed(self.model)}

    @cached_property
    def _values(self) -> list[dict[Hashable, Value]]:
        return [dict(_placed(other)) for other in self.others]

    @cached_property
    def outputs(self) -> set[Value]:
        graphs = [self.model.graph, *(body for node in self.model.nodes.values() for body in node.bodies)]
        return {value for graph in graphs for value in graph.outputs}

    @cached_property
    def order(self) -> dict[Node, int]:
        return {node: position for position, node in enumerate(self.model.nodes.values())}

    def _everywhere(self, value: Value) -> list[Value]:
        if value.stored or not self.others:
            return [value]
        return [value, *(values.get(self._places.get(value), value) for values in self._values)]

    def shape(self, value: Value) -> Dims:
        if value not in self._shapes:
            shapes = [same.shape for same in self._everywhere(value) if same.shape is not None]
            if len(shapes) < len(self._everywhere(value)) or len(set(map(len, shapes))) > 1:
                raise DeclinedError("its rank is not always the same")
            columns = enumerate(zip(*shapes, strict=True))
            self._shapes[value] = tuple(sampled(sizes, ("axis", value, axis)) for axis, sizes in columns)
        return self._shapes[value]

    def varies(self, value: Value) -> bool:
        """Whether a constant's contents follow a free axis."""
        return len({None if same.data is None else same.data.tobytes() for same in self._everywhere(value)}) > 1

    def items(self, value: Value) -> Dims:
        """The contents of a short list of integers."""
        lists = [data.ravel().tolist() for same in self._everywhere(value) if (data := same.data) is not None]
        if len(lists) < len(self._everywhere(value)) or len(set(map(len, lists))) > 1:
            raise DeclinedError("its parameters are not known before the model runs")
        return tuple(sampled(items, ("item", value, index)) for index, items in enumerate(zip(*lists, strict=True)))

    def parameter(self, node: Node, attribute: str, index: int) -> Dims:
        """A list that older opsets give as an attribute and newer ones as an input. Empty if it is absent."""
        if attribute in node.attrs:
            return fixed(*node.attrs[attribute])
        value = node.input(index)
        return self.items(value) if value else ()
