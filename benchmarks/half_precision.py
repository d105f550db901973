"""The emulation's verdicts against real half-precision arithmetic, as the table of docs/accuracy.md.

    python -m benchmarks.half_precision --python COMMAND [--backend B] [--graphs N] [--seed S] [MODEL.onnx...]

COMMAND starts a Python whose MNN has real half precision: the aarch64 wheel under qemu for the default backend, `cpu`,
or a build with a GPU backend. It needs only NumPy beside that. A model's inputs come from the .npz file of its name.
"""

import argparse
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

from mobilediag.base.progress import silent
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.prepared import prepare
from mobilediag.operations.verify.emulation import HalfRun
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.half.drift import measure_drift
from mobilediag.runtime.opening import open_engine
from mobilediag.target import Target
from testkit.half_graphs import cases

FIXED_LIMITS = (0.01, 0.05)


def compare(engine: Engine, real_half, target: Target, path: Path, feeds: dict) -> dict[str, object]:
    """Both runs are held to the same limits, against MNN's own run in floats."""
    prepared = prepare(engine, path, Sizes(), feeds, 0)
    file = engine.convert(prepared.file)
    in_floats = engine.run_mnn(file, prepared.feeds).outputs
    expected = prepared.reference(prepared.feeds)
    if any(measure_drift(expected[name], array, 1e-4).peak > 0.01 for name, array in in_floats.items()):
        raise MobilediagError("MNN differs from onnxruntime in floats already")
    emulation, problems = HalfRun(prepared, file, target).judged(in_floats, 0.01, silent)
    if not emulation.outputs:
        raise MobilediagError(emulation.unchecked[0])
    real = real_half.run(file, prepared.feeds).outputs
    drifts = [(out, measure_drift(in_floats[out.name], real[out.name], 1e-4)) for out in emulation.outputs]
    return {
        "emulated": any(problem.severity == "error" for problem in problems),
        "real": any(drift.exceeds(out.limit) for out, drift in drifts),
        "emulated_peak": max(np.inf if out.broken else out.peak_drift for out, _ in drifts),
        "real_peak": max(np.inf if drift.broken else drift.peak for _, drift in drifts),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--python", required=True, type=shlex.split)
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--graphs", type=int, default=420)
    parser.add_argument("--seed", type=int, default=11)
    options = parser.parse_args()
    target, counts = Target(options.backend, precision="low"), Counter()
    with Engine() as engine, open_engine(engine, target, python=options.python, tuned=False) as real_half:
        for case in cases(options.graphs, options.seed):
            onnx.save(case.model, path := engine.folder / f"{case.name}.onnx")
            try:
                row = compare(engine, real_half, target, path, case.feeds)
            except MobilediagError as error:
                print(f"{case.name} is left out: {error.cause}")
                continue
            counts.update(graphs=1, failing=row["real"], agreeing=row["real"] == row["emulated"])
            counts.update(missed=row["real"] > row["emulated"])
            for limit in FIXED_LIMITS:
                counts[f"agreeing on {limit:.0%}"] += (row["real_peak"] > limit) == row["emulated"]
            if row["real"] != row["emulated"]:
                print(case.name, row)
        print(dict(counts), flush=True)
        for path in options.models:
            feeds = dict(np.load(path.with_suffix(".npz")))
            print(path.stem, compare(engine, real_half, target, path, feeds), flush=True)


if __name__ == "__main__":
    main()
