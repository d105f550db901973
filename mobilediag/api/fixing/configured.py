"""What the project's configuration says about the model being fixed, so that `fix` sees what `scan` saw."""

from typing import NamedTuple

from mobilediag.files import PathArg
from mobilediag.gate.config import TargetOptions, last_targets, load_config, merged_thresholds
from mobilediag.read.onnx_shapes import declared_type
from mobilediag.read.onnx_wire import load_without_weights
from mobilediag.sizes import Sizes


class Configured(NamedTuple):
    file: str
    target: TargetOptions | None  # None unless there is just one
    sizes: Sizes
    thresholds: dict[str, dict[str, int]]


def configured(path: str, config: PathArg | bool) -> Configured:
    project = load_config(config)
    settings = project.settings_for(path)
    targets, thresholds = last_targets(settings), merged_thresholds(settings)
    shapes = {name: shape for each in settings for name, shape in each.sizes.shapes.items()}
    dims = {name: size for each in settings for name, size in each.sizes.dims.items()}
    if shapes or dims:
        # Sizes may be meant for several models, and a shape settles the axes that it holds.
        inputs = {info.name: declared_type(info)[1] or () for info in load_without_weights(path).graph.input}
        shapes = {name: shape for name, shape in shapes.items() if name in inputs or not name}
        axes = {axis or f"{name}[{place}]" for name, shape in inputs.items() for place, axis in enumerate(shape)}
        settled = {axis for name, shape in inputs.items() if name in shapes or "" in shapes for axis in shape}
        dims = {name: size for name, size in dims.items() if name in axes - settled}
    return Configured(project.path, targets[0] if len(targets) == 1 else None, Sizes(shapes, dims), thresholds)
