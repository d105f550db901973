"""Normalisations that MNN's converter lacks, in the plain ops that it fuses into its own LayerNorm."""

from collections.abc import Callable

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Size, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite, qualified_type
from mobilediag.rewrites.engine.tensors import Tensor, arange, given, optional

_HAS_LAYER_NORM = 17
_CONTRIB_EPSILON = 1e-12


def _normalised(x: Tensor, epsilon: float, centred: bool, axis: int = -1) -> Tensor:
    """Over the axes from `axis` on. MNN fuses these very steps, and then sums in single precision."""
    flat = x.reshape(*x.shape[:axis], product(x.shape[axis:])).cast("float32" if x.dtype == "float16" else x.dtype)
    if centred:
        flat -= flat.reduce("Mean", -1)
    deviation = (flat.apply("Pow", 2).reduce("Mean", -1) + x.draft.node.attrs.get("epsilon", epsilon)).apply("Sqrt")
    result = flat / deviation if centred else flat * flat.like(1).apply("Div", deviation)
    return result.cast(x.dtype).reshape(*x.shape)


def _layer_norm(x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    if x.draft.opset < _HAS_LAYER_NORM:
        return _normalised(x, _CONTRIB_EPSILON, centred=True) * scale + bias
    attrs = {"axis": -1, "epsilon": x.draft.node.attrs.get("epsilon", _CONTRIB_EPSILON)}
    return x.op("LayerNormalization", [scale, bias], x.shape, attrs)


def _rms(draft: Draft) -> None:
    scale = given(draft, 1)
    (_normalised(given(draft), 1e-5, centred=False, axis=draft.axis(-1)).cast(scale.dtype) * scale).output()


def _skip(draft: Draft) -> None:
    simplified = draft.node.op_type == "SkipSimplifiedLayerNormalization"
    total, scale = given(draft) + given(draft, 1) + optional(draft, 3 if simplified else 4), given(draft, 2)
    if simplified:
        (_normalised(total, _CONTRIB_EPSILON, centred=False) * scale).output()
    else:
        _layer_norm(total, scale, optional(draft, 3)).output()
    total.output(3)


def _embed(draft: Draft) -> None:
    ids, segments, mask = given(draft), optional(draft, 1), optional(draft, 7)
    total = given(draft, 2).take(0, ids) + given(draft, 3).take(0, optional(draft, 8) or arange(draft, ids.shape[1]))
    if segments:
        total += given(draft, 4).take(0, segments)
    _layer_norm(total, given(draft, 5), given(draft, 6)).output()
    if draft.is_used(1):
        (mask.apply("Equal", 1).cast(mask.dtype) if mask else ids * 0).reduce("Sum", 1, keep=False).output(1)
    total.output(2)


def _grouped(x: Tensor, groups: int) -> Tensor:
    """With the channels first."""
    batch, channels, *pixels = x.shape
    scale, bias = given(x.draft, 1), given(x.draft, 2)
    flat = x.reshape(batch, groups, channels // Size((groups,)) * product(pixels))
    result = _normalised(flat, 1e-5, centred=True)
    if scale.shape != (channels,):  # opset 18 has one for each group
        return (result * scale.unsqueeze(1) + bias.unsqueeze(1)).reshape(*x.shape)
    column = (channels, *(ONE for _ in pixels))
    return result.reshape(*x.shape) * scale.reshape(*column) + bias.reshape(*column)


def _contrib_groups(draft: Draft) -> None:
    x, attrs = given(draft), draft.node.attrs
    if x.rank != 4 or "groups" not in attrs:
        raise DeclinedError("it is not over an image")
    last = attrs.get("channels_last", 1)
    y = _grouped(x.transpose(0, 3, 1, 2) if last else x, attrs["groups"])
    y = y * y.apply("Sigmoid") if attrs.get("activation") else y
    (y.transpose(0, 2, 3, 1) if last else y).output()


_FORMS: dict[str, Callable[[Draft], None]] = {
    "RMSNormalization": _rms,
    "SimplifiedLayerNormalization": _rms,
    "GroupNormalization": lambda draft: _grouped(given(draft), draft.node.attrs["num_groups"]).output(),
    "com.microsoft.SkipLayerNormalization": _skip,
    "com.microsoft.SkipSimplifiedLayerNormalization": _skip,
    "com.microsoft.EmbedLayerNormalization": _embed,
    "com.microsoft.GroupNorm": _contrib_groups,
}


def _write(draft: Draft) -> None:
    _FORMS[qualified_type(draft.node)](draft)
    draft.exact = False


REWRITE = Rewrite("plain-norm", "Write the normalisation in plain ops, which MNN fuses.", _FORMS.keys(), _write)
