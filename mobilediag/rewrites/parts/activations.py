"""Activations in the forms that MNN's converter knows."""

from math import pi, sqrt

from mobilediag.rewrites.engine.tensors import Tensor


def gelu(x: Tensor, approximate: bool = False) -> Tensor:
    if approximate:
        return x * 0.5 * ((x * (x * x * (0.044715 * sqrt(2 / pi)) + sqrt(2 / pi))).apply("Tanh") + 1)
    return x * ((x / sqrt(2)).apply("Erf") + 1) * 0.5
