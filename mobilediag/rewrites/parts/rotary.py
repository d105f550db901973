"""Rotary position embedding."""

from mobilediag.rewrites.engine.dims import Size
from mobilediag.rewrites.engine.tensors import Tensor, concat


def rotated(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """`x` has heads on its last axis. The tables have half as many columns as turn, and broadcast against it."""
    half = cos.shape[-1]
    turning = half * Size((2,))
    if interleaved:
        pairs = x.narrow(-1, 0, turning).reshape(*x.shape[:-1], half, 2)
        real, imaginary = (pairs.narrow(-1, part, 1).reshape(*x.shape[:-1], half) for part in (0, 1))
    else:
        real, imaginary = x.narrow(-1, 0, half), x.narrow(-1, half, half)
    parts = [real * cos - imaginary * sin, real * sin + imaginary * cos]
    if interleaved:
        parts = [concat([part.unsqueeze(-1) for part in parts], -1).reshape(*x.shape[:-1], turning)]
    if turning != x.shape[-1]:
        parts.append(x.narrow(-1, turning, x.shape[-1] - turning))
    return concat(parts, -1)
