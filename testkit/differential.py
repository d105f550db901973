"""Predicted region counts beside those that a real MNN wheel makes of the same graph, for both file types."""

from typing import NamedTuple

import onnx

from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.loading import analyse
from mobilediag.runtime.errors import EngineError
from mobilediag.target import Target, releases


class Comparison(NamedTuple):
    """Each is the region count of every Raster, in execution order. None where mobilediag gave no full answer."""

    measured: list
    from_mnn: list | None
    from_onnx: list | None

    @property
    def onnx_total_is_exact(self):
        return self.from_onnx is not None and sum(self.from_onnx) == sum(self.measured)


def predict(path, release, sizes=None):
    try:
        plan = analyse(path, Target("metal", release), sizes or Sizes()).on_release(release).on_backend("cpu").plan
    except MobilediagError:
        return None
    return None if plan.skipped else [raster.regions for raster in plan.rasters]


def compare_file(engine, path, sizes=None):
    """None if MNN itself can't convert or load the model."""
    release, _ = releases.resolve(engine.version)
    try:
        converted = engine.convert(path, engine.folder / "compared.mnn")
        commands = engine.trace(converted, sizes and sizes.shapes)
    except EngineError:
        return None
    measured = [command.regions for command in commands if command.type == "Raster"]
    return Comparison(measured, predict(converted, release, sizes), predict(path, release, sizes))


def compare(engine, model):
    path = engine.folder / "compared.onnx"
    onnx.save(model, path)
    return compare_file(engine, path)
