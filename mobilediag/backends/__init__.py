"""What each command costs on a backend, and which commands it leaves to the CPU."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from mobilediag.backends.images import USUAL_IMAGE_LIMIT, Image, oversized
from mobilediag.backends.launches import kernel_launches, loop_launches, raster_launches
from mobilediag.backends.refusals import refusal
from mobilediag.backends.traits import BackendTraits, backend_traits
from mobilediag.ir.plan import Command, Loop, Raster
from mobilediag.target import Target

__all__ = ["BackendTraits", "Cost", "backend_traits", "command_cost", "cost_by_traits", "raster_cost"]


class Cost(NamedTuple):
    launches: int = 0  # kernels launched on every run
    buffers: int = 0  # GPU objects allocated, one per region, while the session is resized
    refusal: str = ""  # what the backend can't run, as a noun phrase; the command then runs on the CPU
    oversized: Image | None = None  # the image that the device can't make, where that is the reason


def raster_cost(raster: Raster, target: Target) -> Cost:
    """What a Raster costs if the backend accepts it."""
    traits = backend_traits(target)
    if not traits.is_gpu:
        return Cost()
    return Cost(raster_launches(raster, traits), raster.regions if traits.region_buffers else 0)


def command_cost(command: Command, target: Target, image_limit: int = USUAL_IMAGE_LIMIT) -> Cost:
    of_raster = partial(raster_cost, target=target)
    return cost_by_traits(backend_traits(target), target.stores_half, image_limit, of_raster, command)


def cost_by_traits(
    traits: BackendTraits, half: bool, image_limit: int, of_raster: Callable[[Raster], Cost], command: Command
) -> Cost:
    """`of_raster` is `raster_cost` for these traits, from a caller that may keep its results."""
    if not traits.is_gpu:
        return Cost()
    if reason := refusal(command, traits):
        return Cost(refusal=reason)
    if image := oversized(command, traits, image_limit):
        return Cost(refusal="an op on a tensor too large for an image", oversized=image)
    if isinstance(command, Raster):
        return of_raster(command)
    if isinstance(command, Loop):
        return Cost(loop_launches(command, traits))
    return Cost(kernel_launches(command, traits, half))
