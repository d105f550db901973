"""Activations that MNN's converter lacks, and those that onnxruntime's optimiser fuses with a bias or a product."""

from collections.abc import Callable

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given, optional
from mobilediag.rewrites.parts.activations import gelu


def _mish(x: Tensor) -> Tensor:
    # Tanh is 1 from here on, and MNN's Softplus overflows further up.
    return x * x.apply("Min", 10).apply("Softplus").apply("Tanh")


def _swish(x: Tensor, alpha: float) -> Tensor:
    return x * (x * float(x.draft.node.attrs.get("alpha", alpha))).apply("Sigmoid")


_FORMS: dict[str, Callable[[Tensor], Tensor]] = {
    "Mish": _mish,
    "Swish": lambda x: _swish(x, 1),
    "QuickGelu": lambda x: _swish(x, 1.702),
    "BiasGelu": lambda x: gelu(x + given(x.draft, 1)),
    "FastGelu": lambda x: gelu(x + optional(x.draft, 1), approximate=True),
    "BiasAdd": lambda x: x + given(x.draft, 1) + given(x.draft, 2),
    "CastLike": lambda x: x.cast(given(x.draft, 1).dtype),
}


def _write(draft: Draft) -> None:
    _FORMS[draft.node.op_type](given(draft)).output()
    draft.exact = draft.node.op_type == "CastLike"


_OP_TYPES = {"Mish", "Swish", "CastLike"} | {
    f"com.microsoft.{name}" for name in ("QuickGelu", "BiasGelu", "FastGelu", "BiasAdd")
}
REWRITE = Rewrite("plain-activation", "Write it out in plain ops.", _OP_TYPES, _write, any_shape=True)
