"""A Tile or Expand that repeats each pixel, as a nearest Resize."""

import numpy as np

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, fixed, product, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.parts.repeats import REPEATS, repeated_runs, spread


def _is_exact(factor: int) -> bool:
    """MNN finds a source pixel by multiplying with 1 / factor. Rounded down, that would land on the pixel before."""
    return float(np.float32(1 / factor)) >= 1 / factor


def _write(draft: Draft) -> None:
    source, target, output = spread(draft, draft.node)
    repeats = sorted(repeated_runs(source, target))
    if len(repeats) != 2 or draft.node.outputs[0].dtype != "float32":
        raise DeclinedError("it doesn't repeat along two axes of an image")
    down, across = repeats
    before = source[: down[0]]
    if product(source[across[0] :]) != ONE or product(source[down[0] : down[-1] + 1]) != ONE or not before:
        raise DeclinedError("it repeats more than single pixels")
    factors = settled([product(target[axis] for axis in run) for run in repeats])
    if not all(map(_is_exact, factors)):
        raise DeclinedError("MNN would round its factor")
    batch, channels = (before[0], product(before[1:-1])) if len(before) > 2 else (ONE, product(before[:-1]))
    height, width, (taller, wider) = before[-1], product(source[down[-1] : across[0]]), fixed(*factors)
    image = draft.operand().reshaped((batch, channels, height, width))
    large = draft.add(
        "Resize", [image], (batch, channels, height * taller, width * wider), scales=fixed(1, 1, *factors)
    )
    draft.set_output(large.reshaped(output))
    draft.summary = f"The {draft.node.op_type} repeats each pixel: use a nearest Resize."


REWRITE = Rewrite("nearest-upsample", "Repeat each pixel with a nearest Resize.", REPEATS, _write)
