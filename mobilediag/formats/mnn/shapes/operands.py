"""What the shape rules and the constant folder may ask about an op."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.sizes import Shape

Array = NDArray[Any]
DEPENDS_ON_DATA = "its shape depends on data"


class MismatchError(Exception):
    """MNN would refuse to resize this op."""


class UnknownShapeError(Exception):
    """The op may be fine, but its shape can't be told from the file. The message says why."""


@dataclass(slots=True)
class Operands:
    op: Op
    value_of: Callable[[Tensor], Array | None]
    default_layout: str  # the axis order in which the op reports shapes

    def __len__(self) -> int:
        return len(self.op.inputs)

    def __getitem__(self, parameter: str) -> Any:
        return self.op.params[parameter]

    def get(self, parameter: str, default: Any = None) -> Any:
        return self.op.params.get(parameter, default)

    def shape(self, index: int = 0) -> Shape:
        return self.op.inputs[index].shape or ()

    @property
    def rank(self) -> int:
        return len(self.shape())

    @property
    def channels_last(self) -> bool:
        return self.op.inputs[0].layout == "NHWC"

    def value(self, index: int) -> Array:
        tensor = self.op.inputs[index]
        data = self.value_of(tensor)
        if data is None and tensor.constant:
            raise UnknownShapeError(f"its shape needs {tensor.name!r}, which is in a missing file or was not computed")
        if data is None:
            raise UnknownShapeError(DEPENDS_ON_DATA)
        return data

    def ints(self, index: int) -> list[int]:
        return [int(number) for number in self.value(index).ravel().tolist()]

    def list_from(self, parameter: str, index: int) -> list[int]:
        """A list that is either a parameter or an input; empty if it is neither."""
        return self.get(parameter) or (self.ints(index) if len(self) > index else [])


# One shape for every output, or a shape for each.
ShapeRule = Callable[[Operands], Shape | list[Shape]]


def require(condition: object, problem: str) -> None:
    if not condition:
        raise MismatchError(problem)


def axis_in(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"there is no axis {axis}")
    return axis % rank


def spliced(shape: Sequence[int], axis: int, *sizes: int) -> Shape:
    """The shape with any number of sizes in place of one axis."""
    axis = axis_in(axis, len(shape))
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def inserted(shape: Sequence[int], axis: int, size: int) -> Shape:
    axis = axis_in(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


def broadcast(*shapes: Sequence[int]) -> Shape:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size != 1:
                require(result[axis] in (1, size), "the shapes don't broadcast")
                result[axis] = size
    return tuple(result)


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)
