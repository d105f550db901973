"""What a translation is given."""

from collections.abc import Callable
from typing import Any

from mobilediag.base.records import record
from mobilediag.convert.net import NO_PARAMS, Net, NetTensor, Params, UnknownShapeError
from mobilediag.ir.sizes import Shape
from mobilediag.ir.source import Node


@record(slots=True)
class Call:
    """One ONNX node, with its inputs as they are in the converted graph."""

    node: Node
    given: list[NetTensor | None]

    def __getitem__(self, index: int) -> NetTensor:
        tensor = self.given[index]
        if tensor is None:
            raise IndexError(index)
        return tensor

    def optional(self, index: int) -> NetTensor | None:
        return self.given[index] if index < len(self.given) else None

    def attr(self, name: str, default: Any = None) -> Any:
        return self.node.attrs.get(name, default)

    @property
    def inputs(self) -> list[NetTensor]:
        return [tensor for tensor in self.given if tensor is not None]

    @property
    def shape(self) -> Shape | None:
        return self.node.outputs[0].shape

    @property
    def dims(self) -> Shape:
        if self.shape is None:
            raise UnknownShapeError
        return self.shape

    def emit(self, net: Net, op_type: str, inputs: list[NetTensor], params: Params = NO_PARAMS) -> list[NetTensor]:
        """One op with all of the node's outputs."""
        return net.add(op_type, inputs, [value.shape for value in self.node.outputs], params)


# Gives the node's outputs. The caller sets their names, shapes and types from the ONNX model.
Translation = Callable[[Net, Call], NetTensor | list[NetTensor]]


def direct(op_type: str, fixed: Params = NO_PARAMS, **attributes: tuple[str, Any]) -> Translation:
    """For an op that keeps its inputs. `attributes` gives a parameter's ONNX attribute and that one's default."""

    def translate(net: Net, call: Call) -> list[NetTensor]:
        params = dict(fixed)
        for key, (attribute, default) in attributes.items():
            value = call.attr(attribute, default)
            params[key] = type(default)(value) if isinstance(default, bool | list) else value
        return call.emit(net, op_type, [call[0], *filter(None, call.given[1:])], params)

    return translate
