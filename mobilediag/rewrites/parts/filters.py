"""The weight of a pixel at some distance from a sample."""

from mobilediag.rewrites.engine.tensors import Tensor

CUBIC_COEFFICIENT = -0.75


def linear_weight(distance: Tensor) -> Tensor:
    return (distance.like(1) - distance.apply("Abs")).apply("Max", 0)


def cubic_weight(distance: Tensor, a: float = CUBIC_COEFFICIENT) -> Tensor:
    """Keys' kernel."""
    d = distance.apply("Abs").apply("Min", 2)
    near = (d * (a + 2) - (a + 3)) * d * d + 1
    far = ((d * a - 5 * a) * d + 8 * a) * d - 4 * a
    return far.where(d > 1, near)
