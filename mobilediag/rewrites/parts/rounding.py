"""ONNX's rounding, which takes a half to the even number. MNN's Round takes it away from zero."""

from dataclasses import replace

from mobilediag.rewrites.engine.tensors import Tensor


def rounded(x: Tensor) -> Tensor:
    finite = replace(x, view=x.draft.finite(x.view, x.dtype))  # or an infinity's fraction would be NaN
    below = finite.apply("Floor")
    odd = below - (below * 0.5).apply("Floor") * 2
    side = (finite - below - 0.5).apply("Sign")
    return x.apply("Floor") + ((side + odd + 1) * 0.5).apply("Floor")
