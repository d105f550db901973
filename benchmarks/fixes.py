"""The figures on regions and Loops after `fix`, for docs/accuracy.md.

usage: python benchmarks/fixes.py warp | recorded | hazards | random [FIRST LAST] | fresh [FIRST LAST] | scale | large

`--wheel` names the folder of another MNN wheel (pip install --no-deps --target FOLDER MNN==3.2.0) to count with.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

sys.path.insert(0, str(Path(__file__).parent.parent))
import testkit  # noqa: F401 (turns onnxruntime's telemetry off before it is imported)

# isort: split
import mobilediag
from mobilediag.formats.onnx.writer import with_weights
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import EngineError
from testkit.fix_trials import EAGER, feeds_for, fixed, free_model, keeps_outputs, run, same
from testkit.random_graphs import random_model
from testkit.support import MODELS, parse, recorded

COSTLY = 100
TARGETS = [
    ("metal", "2.8.2"),
    ("vulkan", "3.6.1"),
    ("metal", None),
    ("opencl-image", "3.6.1"),
    ("opencl-buffer", "3.2.0"),
]


def traced(engine, path):
    return [command.regions for command in engine.trace(engine.convert(path)) if command.type == "Raster"]


def mnn_agrees(engine, path, reference, feeds):
    try:
        return same(reference, engine.run_mnn(engine.convert(path), feeds).outputs, 1e-3)
    except EngineError:
        return False


def warp(engine, folder, _):
    source, output = with_weights(MODELS / "affine_warp.onnx", folder / "warp.onnx"), folder / "fixed.onnx"
    result = mobilediag.fix(source, output)
    for cost in result.costs:
        print(f"predicted on {cost.mnn}: regions {cost.regions}, launches {cost.launches}")
    print("iterations:", [max(loop.iterations for loop in scan.loops) for scan in (result.before, result.after)])
    print("largest error:", max(check.error for check in result.proof[0].checks))
    feeds = feeds_for(onnx.load(source))
    for name, path in (("before", source), ("after", output)):
        converted = engine.convert(path)
        seconds = statistics.median(engine.run_mnn(converted, feeds).seconds for _ in range(9))
        agrees = mnn_agrees(engine, path, run(source, feeds), feeds)
        print(f"{name} on MNN {engine.version}: {sum(traced(engine, path))} regions, {seconds * 1e3:.1f} ms, {agrees=}")


def worst(scan):
    return max((r.regions for r in scan.rasters), default=0), max((loop.commands for loop in scan.loops), default=0)


def recorded_cases(engine, folder, _):
    for backend, release in [("metal", "2.8.2"), ("vulkan", engine.version)]:
        tally = Counter()
        for case in recorded("regions.jsonl"):
            model, before = parse(case["onnx"]), case["mnn"][release]
            result, source, output = fixed(model, folder, backend=backend, mnn=release)
            (regions, commands), (regions_before, commands_before) = worst(result.after), worst(result.before)
            feeds = feeds_for(model)
            if result.rewrites and release == engine.version:
                counted = traced(engine, output)
                tally["traced"] += 1
                tally["traced as predicted"] += counted == [raster.regions for raster in result.after.rasters]
                regions, reference = max(counted, default=0), run(source, feeds)
                tally["MNN right before"] += mnn_agrees(engine, source, reference, feeds)
                tally["MNN right after"] += mnn_agrees(engine, output, reference, feeds)
            if max(before["rasters"], default=0) >= COSTLY:
                tally["with a costly Raster"] += 1
                tally["left with one"] += regions >= COSTLY
            if commands_before >= COSTLY:
                tally["with a costly Loop"] += 1
                tally["left with such a Loop"] += commands >= COSTLY
            right = any(item.unit == "" for item in result.rewrites)
            cost = result.costs[0]
            more_launches = cost.launches[1] > cost.launches[0] and cost.on_cpu[1] >= cost.on_cpu[0]
            worse = max(regions, commands) > max(regions_before, commands_before) or more_launches
            tally["rewritten for a wrong result"] += right
            tally["worse"] += bool(result.rewrites) and worse and not right
            tally["changed outputs"] += not keeps_outputs(result, source, output, feeds)
            tally["changed by a second fix"] += bool(
                mobilediag.fix(output, backend=backend, mnn=release, dry_run=True).rewrites
            )
            if max(regions, commands) >= COSTLY or (worse and not right):
                print(" ", case["id"], regions_before, regions, commands, [left.reason for left in result.left])
        print(backend, release, dict(tally))


def hazards(engine, folder, _):
    for case in recorded("hazards.jsonl"):
        model = parse(case["onnx"])
        result, source, output = fixed(model, folder, proof=True)
        feeds = feeds_for(model)
        agrees = mnn_agrees(engine, output, run(source, feeds), feeds)
        print(f"{case['id']:32} {case['on_3.6.1']:17} {result.outcome:10} MNN {engine.version} agrees after: {agrees}")


def random_graphs(engine, folder, seeds):
    tally = Counter()
    for seed in range(*seeds or (100_000, 100_600)):
        model, sizes = free_model(seed) if seed % 2 else (random_model(seed), {})
        backend, release = TARGETS[seed // 2 % len(TARGETS)]
        target = {"backend": backend, "mnn": release, "dims": sizes, "thresholds": EAGER if seed % 7 < 5 else None}
        result, source, output = fixed(model, folder, **target)
        tally["graphs"] += 1
        if not result.rewrites:
            continue
        tally["rewritten"] += 1
        tally.update(item.rewrite for item in result.rewrites)
        onnx.checker.check_model(output, full_check=True)
        faults = ["changed outputs"] * (not keeps_outputs(result, source, output, feeds := feeds_for(model, sizes)))
        for other in [{name: size + 3 for name, size in sizes.items()}, dict.fromkeys(sizes, 3)] * bool(sizes):
            try:
                run(source, feeds_for(model, other))
            except Exception:  # the original doesn't take these sizes either
                continue
            tally["runs at other sizes"] += 1
            faults += ["changed at other sizes"] * (not keeps_outputs(result, source, output, feeds_for(model, other)))
        faults += ["changed by a second fix"] * bool(mobilediag.fix(output, dry_run=True, **target).rewrites)
        if release in (None, engine.version):
            before, after = (mnn_agrees(engine, path, run(source, feeds), feeds) for path in (source, output))
            tally.update({"run in MNN": 1, "MNN right before": before, "MNN right after": after})
            faults += ["MNN right before and wrong after"] * (before and not after)
        tally.update(faults)
        if faults:
            print(seed, faults)
    print(dict(tally))


def fresh(engine, folder, seeds):
    """As `recorded`, on random graphs at the usual thresholds."""
    for backend, release in [("metal", "2.8.2"), ("vulkan", engine.version)]:
        tally = Counter()
        for seed in range(*seeds or (200_000, 202_000)):
            result, _, output = fixed(random_model(seed), folder, backend=backend, mnn=release)
            if max(worst(result.before)) >= COSTLY:
                regions, commands = worst(result.after)
                regions = max(traced(engine, output), default=0) if release == engine.version else regions
                tally.update({"costly": 1, "left costly": max(regions, commands) >= COSTLY})
                if max(regions, commands) >= COSTLY:
                    print(
                        " ", seed, worst(result.before), regions, commands, [(x.nodes, x.reason) for x in result.left]
                    )
        print(backend, release, dict(tally))


def chain(layers):
    """Five nodes a layer, and in every layer a Tile to rewrite."""
    lines = [
        f"a{i} = Reshape (x{i}, split)\nb{i} = Tile (a{i}, times)\nc{i} = Relu (b{i})\n"
        f"d{i} = ReduceMax <axes = [1,3,5], keepdims = 0> (c{i})\nx{i + 1} = Neg (d{i})"
        for i in range(layers)
    ]
    constants = "<int64[6] split = {8,1,8,1,2,1}, int64[6] times = {1,2,1,2,1,2}>"
    return parse(f"g (float[8,8,2] x0) => (float[8,8,2] x{layers}) {constants} {{\n" + "\n".join(lines) + "}")


def scale(_, folder, __):
    for layers in (1_000, 10_000):
        onnx.save(chain(layers), path := folder / "chain.onnx")
        start = time.process_time()
        result = mobilediag.fix(path, folder / "fixed.onnx", backend="vulkan", mnn="3.6.1", proof=False)
        print(f"{5 * layers:,} nodes, {len(result.rewrites):,} rewrites: {time.process_time() - start:.1f} s of CPU")


def large(_, folder, __):
    """2.4 GB of external weights. Without the proof, whose runtimes load them all."""
    model = parse(
        """g (int64[4] ids, float[8,16,8,1] x) => (float[4,1000] rows, float[8,16,8,16] y) <int64[4] r = {1,1,1,16}> {
        rows = Gather (table, ids)  y = Tile (x, r) }"""
    )
    table = model.graph.initializer.add(name="table", data_type=onnx.TensorProto.FLOAT, dims=[600_000, 1000])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="weights")
    with (folder / "weights").open("wb") as file:
        for block in range(600):
            file.write(np.arange(block, block + 1_000_000, dtype=np.float32).tobytes())
    (folder / "large.onnx").write_bytes(model.SerializeToString())
    command = [sys.executable, "-m", "mobilediag", "fix", "large.onnx", "-o", "out.onnx", "--no-proof"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=folder)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
    print(f"wrote {(folder / 'out.onnx.data').stat().st_size:,} bytes of data; peak {peak} MB")


PARTS = {
    "warp": warp,
    "recorded": recorded_cases,
    "hazards": hazards,
    "random": random_graphs,
    "fresh": fresh,
    "scale": scale,
    "large": large,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("seeds", nargs="*", type=int)
    parser.add_argument("--wheel")
    arguments = parser.parse_args()
    with Engine(60, arguments.wheel) as running, tempfile.TemporaryDirectory() as scratch:
        PARTS[arguments.part](running, Path(scratch), arguments.seeds)
