"""The products and convolutions that onnxruntime's optimiser fuses with a Transpose, a scale or an activation."""

from collections.abc import Callable

from mobilediag.rewrites.engine.dims import DeclinedError, Size
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given, optional
from mobilediag.rewrites.parts.activations import gelu

_PLAIN_ACTIVATIONS = frozenset(
    {"Relu", "Tanh", "Sigmoid", "Softplus", "Softsign", "LeakyRelu", "HardSigmoid", "HardSwish", "Elu", "Selu"}
    | {"ThresholdedRelu"}
)


def _activated(x: Tensor) -> Tensor:
    attrs = x.draft.node.attrs
    name, listed = attrs.get("activation"), attrs.get("activation_params", ())
    if name == "Clip":
        return x.clip(*listed)
    if name and name not in _PLAIN_ACTIVATIONS:
        raise DeclinedError(f"ONNX has no activation {name}")
    named = {key: attrs[f"activation_{key}"] for key in ("alpha", "beta", "gamma") if f"activation_{key}" in attrs}
    return x.apply(name, **named, **dict(zip(("alpha", "beta"), listed, strict=False))) if name else x


def _unfused(op_type: str, x: Tensor) -> Tensor:
    draft = x.draft
    attrs = {name: value for name, value in draft.node.attrs.items() if not name.startswith("activation")}
    operands = [given(draft, 1), optional(draft, 2)]
    return _activated(x.op(op_type, operands, draft.expected(), attrs) + optional(draft, 3))


def _arranged(x: Tensor, side: str) -> Tensor:
    attrs, perm = x.draft.node.attrs, list(range(x.rank))
    if attrs.get(f"transBatch{side}"):
        perm = [*perm[1:-1], 0, perm[-1]]
    if attrs.get(f"trans{side}"):
        perm[-2:] = perm[-2:][::-1]
    return x.transpose(*perm)


def _matmul(x: Tensor) -> Tensor:
    left, right = _arranged(x, "A"), _arranged(given(x.draft, 1), "B")
    return left.op("MatMul", [right], x.draft.expected()) * float(x.draft.node.attrs.get("alpha", 1))


def _gated(x: Tensor) -> Tensor:
    x, half = x + given(x.draft, 1), x.shape[-1] // Size((2,))
    return x.narrow(-1, 0, half) * gelu(x.narrow(-1, half, half))


_FORMS: dict[str, Callable[[Tensor], Tensor]] = {
    "FusedConv": lambda x: _unfused("Conv", x),
    "FusedGemm": lambda x: _unfused("Gemm", x),
    "FusedMatMul": _matmul,
    "TransposeMatMul": _matmul,
    "GemmFastGelu": lambda x: gelu(x @ given(x.draft, 1) + optional(x.draft, 2), approximate=True),
    "BiasSplitGelu": _gated,
}


def _write(draft: Draft) -> None:
    _FORMS[draft.node.op_type](given(draft)).output()
    draft.exact = False


REWRITE = Rewrite(
    "unfuse-product", "Write the fused steps one by one.", {f"com.microsoft.{name}" for name in _FORMS}, _write
)
