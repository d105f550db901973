"""How often `verify` fails a correct conversion, or passes a spoiled one.

usage: python -m benchmarks.verdicts [--cases N] [--first-seed N] [--whole] [--fp16] [--emulated]

The truth about a spoiled model doesn't come from `verify`: onnxruntime runs both twins on images that `verify` never
sees, and each part of an output, as the builder joined them, is measured against its own largest value.
"""

import argparse
import os
from collections import Counter

import numpy as np
import onnx

import mobilediag
from mobilediag.base.defaults import TOLERANCE
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.prepared import prepare
from mobilediag.operations.verify.one_target import verify_target
from mobilediag.operations.verify.response import check_agreement
from mobilediag.operations.verify.trial import Trial
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.opening import open_engine
from mobilediag.target import Target, parse_target
from testkit.conversions import conversion

WRONG_FROM = 0.1
IMAGES, MOST_SPOILINGS = 3, 20


def verdict(engine: Engine, path: str, converted: str, whole: bool) -> str:
    """Unless `whole`, without the search for the node to blame, which takes most of the time of a failure."""
    if whole:
        try:
            return mobilediag.verify(path, converted, precision="high").verdict
        except mobilediag.MobilediagError:
            return "refused"
    prepared = prepare(engine, path, Sizes(), {}, 0)
    expected = engine.run_onnx(path, prepared.feeds, optimise=False).outputs
    with open_engine(engine, Target("cpu", precision="high")) as cpu:
        response = check_agreement(prepared, Trial(cpu, TOLERANCE, converted), expected, 0)
    return "fail" if response.attempt.failed else "refused" if response.nothing_moved else "pass"


def emulated(seeds: range) -> None:
    """The correct conversions under the defaults. Those whose outputs are beyond 65,504 must fail."""
    counts: Counter[tuple[str, str]] = Counter()
    with Engine() as engine:
        for seed in seeds:
            case = conversion(seed)
            onnx.save(case.model(), path := engine.scratch(".onnx"))
            result = verify_target(engine, path, parse_target()[0], Sizes(), {})
            counts["beyond half precision" if case.kind == "huge" else "within it", result.verdict] += 1
            if (result.verdict == "pass") == (case.kind == "huge"):
                print(f"seed {seed}, {case.kind}: {result.verdict}", *(p.message for p in result.problems), flush=True)
    for (group, found), count in sorted(counts.items()):
        print(f"{group}, {found}: {count}")


def outputs(model: onnx.ModelProto, images: list[np.ndarray]) -> list[dict[str, np.ndarray]]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, {"x": image}), strict=True)) for image in images]


def main(seeds: range, whole: bool, options: list[str]) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    with Engine() as engine:
        path, twin = engine.scratch(".onnx"), engine.scratch(".onnx")
        for seed in seeds:
            case = conversion(seed)
            onnx.save(model := case.model(), path)
            counts["correct", found := verdict(engine, path, engine.convert(path, options=options), whole)] += 1
            if found != "pass":
                print(f"seed {seed}, {case.kind}, {case.feed} input: correct, but {found}", flush=True)
            images = [case.image(np.random.default_rng([seed, number])) for number in range(IMAGES)]
            right = outputs(model, images)
            for _ in range(MOST_SPOILINGS):
                spoiled, how = case.spoiled()
                if (distance := max(map(case.distance, right, outputs(spoiled, images)))) >= WRONG_FROM:
                    onnx.save(spoiled, twin)
                    counts["spoiled", found := verdict(engine, path, engine.convert(twin, options=options), whole)] += 1
                    if found == "pass":
                        print(f"seed {seed}, {case.kind}, {case.feed} input: {how} off by {distance:.2g}, but pass")
                    break
    for (group, found), count in sorted(counts.items()):
        print(f"{group}, {found}: {count}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=529)
    parser.add_argument("--first-seed", type=int, default=40_000)
    parser.add_argument("--whole", action="store_true", help="call mobilediag.verify, with its search")
    parser.add_argument("--fp16", action="store_true", help="convert with weights in half precision")
    parser.add_argument("--emulated", action="store_true", help="only the correct ones, with Metal's half precision")
    arguments = parser.parse_args()
    chosen = range(arguments.first_seed, arguments.first_seed + arguments.cases)
    if arguments.emulated:
        emulated(chosen)
    else:
        main(chosen, arguments.whole, ["--fp16"] if arguments.fp16 else [])
