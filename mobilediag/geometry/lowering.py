"""The state of one lowering: which tensors are still only regions, and the commands so far."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from mobilediag.geometry import patterns
from mobilediag.geometry.fusion import (
    MAX_FUSED_REGIONS,
    FusionTooLargeError,
    fuse_family,
    fuse_members,
    refuses_at_once,
    singles,
    with_makers,
)
from mobilediag.geometry.patterns import Pattern
from mobilediag.geometry.traits import GeometryTraits
from mobilediag.ir.graph import Layout, Op, Tensor
from mobilediag.ir.ops import OpClass, mnn_ops
from mobilediag.ir.plan import Axis, Family, Kernel, Loop, LoopKind, Plan, Raster
from mobilediag.ir.sizes import Shape

MAX_LISTED_REGIONS = 2048  # regions of differing shapes that are kept in MNN's very order

_ONLY_RESHAPES = mnn_ops(OpClass.RESHAPE, OpClass.LAYOUT)


class UnloweredError(Exception):
    """An op that can't be analysed, and why."""


def shape_of(tensor: Tensor) -> Shape:
    if tensor.shape is None:
        raise UnloweredError("")
    return tensor.shape


def ints_of(tensor: Tensor) -> Shape:
    if tensor.data is None:
        raise UnloweredError(f"the contents of {tensor.name!r} are not known before the model runs")
    return tuple(map(int, tensor.data.ravel().tolist()))


class Lowering:
    op: Op  # the one being lowered

    def __init__(self, traits: GeometryTraits) -> None:
        self.traits = traits
        self.plan = Plan()
        self._pending: dict[Tensor, list[Family]] = {}  # no Raster has made these yet, so fusion sees through them
        self._inheritable: dict[Tensor, list[Family]] = {}
        self._made: dict[Op, list[Family]] = {}  # the longest list of regions that each op declared
        self._first_command = 0

    def begin(self, op: Op) -> None:
        self.op, self._first_command = op, len(self.plan.commands)

    def temporary(self, shape: Shape, like: Tensor, layout: Layout | None = None, dtype: str = "") -> Tensor:
        return Tensor(self.op.name, shape, dtype or like.dtype, layout or like.layout)

    def unpacked(self, shape: Shape, like: Tensor) -> Tensor:
        return self.temporary(shape, like, "NHWC" if like.layout == "NHWC" else "NCHW")

    def constant(self, shape: Shape = (), dtype: str = "float32") -> Tensor:
        return Tensor(self.op.name, shape, dtype, constant=True)

    def families(self, source: Tensor, *made: Pattern) -> list[Family]:
        return [Family(first, outer, source, (self.op,)) for first, outer in made]

    def in_turns(self, source: Tensor, outer: tuple[Axis, ...], made: Sequence[Pattern]) -> list[Family]:
        """Regions of differing shapes, all of them at each position of `outer`."""
        repeated = [Family(first, outer, source, (self.op,), in_turns=len(made) > 1) for first, _ in made]
        if len(made) < 2 or sum(family.regions for family in repeated) > MAX_LISTED_REGIONS:
            return repeated
        return [member for turn in zip(*map(singles, repeated), strict=True) for member in turn]

    def declare(self, tensor: Tensor, families: list[Family]) -> Tensor:
        self._pending[tensor] = self._inheritable[tensor] = families
        earlier = self._made.get(self.op)
        if earlier is None or _count(families) > _count(earlier):
            self._made[self.op] = families
        return tensor

    def view(self, tensor: Tensor, source: Tensor, *made: Pattern) -> Tensor:
        return self.declare(tensor, self.families(source, *made))

    def rearranged(self, source: Tensor, shape: Shape, pattern: Pattern) -> Tensor:
        """A view of `source` as a new, unpacked temporary."""
        return self.view(self.unpacked(shape, source), source, pattern)

    def copy(self, tensor: Tensor, source: Tensor) -> Tensor:
        return self.view(tensor, source, patterns.whole(source.size))

    def reshape(self, tensor: Tensor, source: Tensor) -> None:
        families = self._inheritable.get(source) if self.traits.reshape_inherits else None
        if families is None:
            self.copy(tensor, source)
        else:
            inherited = [family._replace(makers=with_makers((self.op,), family.makers)) for family in families]
            self._pending[tensor] = self._inheritable[tensor] = inherited

    def kernel(self, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        """Run the op itself."""
        self.materialise(inputs)
        self.plan.commands.append(Kernel(self.op.type, inputs, outputs, self.op, self.op.params, self.op.name))

    def emit(
        self, kind: str, inputs: list[Tensor], output: Tensor, params: Mapping[str, Any], named: bool = False
    ) -> Tensor:
        """Run one of the simpler ops that this one is made of."""
        self.materialise(inputs)
        self.plan.commands.append(Kernel(kind, inputs, [output], self.op, params, self._command_name(named)))
        return output

    def loop(
        self,
        kind: LoopKind,
        iterations: int,
        commands: int,
        inputs: list[Tensor],
        output: Tensor,
        *,
        named: bool = True,
        **details: Any,
    ) -> None:
        self.materialise(inputs)
        name = self._command_name(named)
        self.plan.commands.append(Loop(kind, iterations, commands, inputs, [output], self.op, name=name, **details))

    def materialise_output(self, tensor: Tensor) -> None:
        """Give a tensor memory of its own for good, as a graph output has."""
        self.materialise([tensor])
        self._inheritable.pop(tensor, None)

    def materialise(self, tensors: Iterable[Tensor]) -> None:
        """Emit the Rasters that make these tensors, after those that make their sources."""
        for tensor in tensors:
            if tensor in self._pending:
                stack = [self._raster(tensor)]  # a stack of our own, since chains outgrow Python's
                while stack:
                    source = next(stack[-1], None)
                    if source is None:
                        stack.pop()
                    elif source in self._pending:
                        stack.append(self._raster(source))

    def _command_name(self, named: bool = False) -> str:
        """A command that is not the op itself is called a raster, whatever its type."""
        return self.op.name if named else f"{self.op.name}_raster_{len(self.plan.commands) - self._first_command}"

    def _raster(self, tensor: Tensor) -> Iterator[Tensor]:
        """Fuse the tensor's regions as far as they go, yielding each source that must be made first."""
        queue = deque(self._pending.pop(tensor))
        done: list[Family] = []
        exact = True
        work_left = 2 * MAX_FUSED_REGIONS
        while queue:
            family = queue.popleft()
            producers = self._pending.get(family.source)
            if producers is None:
                done.append(family)
                continue
            rules = self.traits.fusion
            single = len(producers) == 1 and not producers[0].outer
            if single and (whole := fuse_family(producers[0], family, rules)):
                queue.appendleft(whole)
                continue
            fused = None
            if (single or rules.clips) and not refuses_at_once(producers, family.first, rules):
                try:
                    if work_left < 0:
                        raise FusionTooLargeError
                    fused = fuse_members(producers, family, rules)
                    work_left -= family.regions * len(producers) + (_count(fused.appended) if fused else 0)
                except FusionTooLargeError:
                    exact = False
            if fused is None:
                # Once one region needs the source made, all later ones read it too.
                yield family.source
                done.append(family)
            else:
                queue.extendleft(reversed(fused.leading + fused.refused))
                queue.extend(fused.appended)
        self._inheritable[tensor] = done
        self._emit_raster(tensor, done, exact)

    def _emit_raster(self, tensor: Tensor, families: list[Family], exact: bool) -> None:
        makers = list(dict.fromkeys([maker for family in families for maker in family.makers]))
        blamed = makers[0] if len(makers) == 1 else max(makers, key=self._blame, default=self.op)
        regions, made = _count(families), self._made.get(blamed, [])
        raster = Raster(tensor, families, regions, blamed, self.op, self._command_name(), exact)
        if len(made) == 1 and made[0].outer and made[0].regions == regions:
            raster.factors = tuple(axis.size for axis in sorted(made[0].outer, key=lambda axis: -axis.dst))
        self.plan.commands.append(raster)

    def _blame(self, op: Op) -> tuple[int, bool]:
        return _count(self._made.get(op, [])), op.type not in _ONLY_RESHAPES


def _count(families: list[Family]) -> int:
    return families[0].regions if len(families) == 1 else sum(family.regions for family in families)
