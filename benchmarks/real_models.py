"""Predicted against measured region counts, for ONNX models that you have.

    python benchmarks/real_models.py encoder.onnx detector.onnx,1x3x640x640 bert.onnx,ids:1x32,mask:1x32

Input shapes follow a path after commas, as `--shape` takes them. Each model is converted and traced on the CPU
backend by the installed MNN, or by the wheel unpacked in `--wheel`.
"""

import argparse
from collections import Counter
from pathlib import Path

from mobilediag.convert import convert, converter_traits
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.geometry import geometry_traits, lower
from mobilediag.ir.sizes import parse_sizes
from mobilediag.runtime.engine import Engine
from mobilediag.target import Target
from mobilediag.target.releases import resolve

LARGE = 8  # regions
COLUMNS = ("Model", "Nodes", "Rasters", "Regions", "Error", f"Rasters of {LARGE} or more", "Whole list")


def compare(engine: Engine, release: str, path: str, shapes: list[str]) -> list[str]:
    model = read_onnx(path, parse_sizes(shapes))
    plan = lower(convert(model, converter_traits(Target(mnn=release))), geometry_traits(Target("cpu", release)))
    predicted = [raster.regions for raster in plan.rasters]
    inputs = {value.name: value.shape for value in model.graph.inputs if value.shape is not None}
    converted = engine.convert(path)
    measured = [command.regions for command in engine.trace(converted, inputs) if command.type == "Raster"]
    Path(converted).unlink()
    ours, theirs = (Counter(count for count in counts if count >= LARGE) for counts in (predicted, measured))
    spurious = (ours - theirs).total()
    return [
        f"{len(model.nodes):,}",
        f"{len(predicted):,} / {len(measured):,}",
        f"{sum(predicted):,} / {sum(measured):,}",
        f"{(sum(predicted) - sum(measured)) / max(sum(measured), 1):+.1%}",
        f"{(ours & theirs).total()} of {theirs.total()} exact" + (f", {spurious} spurious" if spurious else ""),
        "exact" if predicted == measured else "differs",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="MODEL[,SHAPE...]")
    parser.add_argument("--wheel", help="a folder that holds another release's wheel, unpacked")
    arguments = parser.parse_args()
    with Engine(mnn_path=arguments.wheel) as engine:
        release, _ = resolve(engine.version)
        print(f"MNN {engine.version}. Pairs are predicted / measured.\n")
        print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|")
        for argument in arguments.models:
            path, *shapes = argument.split(",")
            try:
                cells = compare(engine, release, path, shapes)
            except MobilediagError as error:
                cells = [f"not measured: {error}"]
            print("| " + " | ".join([Path(path).stem, *cells]) + " |", flush=True)


if __name__ == "__main__":
    main()
