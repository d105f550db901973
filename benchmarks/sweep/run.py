"""Runs families of graphs on one backend of MNN beside onnxruntime, and adds the outcomes that they lack."""

import argparse
import json
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.sweep.corpus import PASSING, feeds_of, outcomes, outcomes_path
from mobilediag.runtime.compare import compare_all
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import ConvertError, MnnRunError, OnnxRunError
from mobilediag.runtime.opening import open_engine
from mobilediag.runtime.protocol import TargetEngine
from mobilediag.target import BACKENDS, Target

TOLERANCE = 0.01
# glibc fills new memory with the complement: bytes that read as a huge float and true, or as 0 and false.
POISONS = ("128", "255")


def agree(expected: Mapping[str, np.ndarray], actual: Mapping[str, np.ndarray]) -> bool:
    """An app reads a bool as zero or not."""
    truths = {name: array != 0 for name, array in actual.items() if name in expected and expected[name].dtype == bool}
    return all(each.passed for each in compare_all(expected, {**actual, **truths}, TOLERANCE))


def outcome_of(engine: TargetEngine, file: str, feeds: dict, expected: dict, retry: bool = True) -> str:
    try:
        run = engine.run(file, feeds)
    except MnnRunError as error:
        if error.failure == "crashed" and retry:  # an earlier graph may have damaged the heap
            return outcome_of(engine, file, feeds, expected, retry=False)
        return error.failure
    if not agree(expected, run.outputs):
        return "wrong"
    return "right" if run.api == "Session" else "module-only"


def judged(graph: Path, engines: Sequence[TargetEngine], control: TargetEngine) -> dict:
    """The worst outcome. `host_fails` says that this machine's own CPU backend gets a failing graph wrong too."""
    feeds = feeds_of(graph)
    try:
        expected = control.host.run_onnx(graph, feeds, optimise=False).outputs
        if not all(isinstance(output, np.ndarray) for output in expected.values()):
            return {"outcome": "invalid"}  # a sequence, which no app can take from MNN
        files = [engine.convert(graph) for engine in engines]
    except OnnxRunError:
        return {"outcome": "invalid"}
    except ConvertError:
        return {"outcome": "unconverted"}
    for engine, file in zip(engines, files, strict=True):
        if (outcome := outcome_of(engine, file, feeds, expected)) not in PASSING:
            return {"outcome": outcome, "host_fails": outcome_of(control, file, feeds, expected) not in PASSING}
    return {"outcome": outcome}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="+", type=Path, help="folders of a corpus")
    parser.add_argument("--backend", choices=BACKENDS, default="cpu")
    parser.add_argument("--python", type=shlex.split, required=True, help="an interpreter whose MNN has that backend")
    parser.add_argument("--wheel", help="the folder of another release's wheel for this machine, to convert with")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each step of a graph")
    options = parser.parse_args()
    # Blocks from the thread cache would escape the poison.
    os.environ.update(MALLOC_PERTURB_=POISONS[0], GLIBC_TUNABLES="glibc.malloc.tcache_count=0")
    with Engine(options.timeout, options.wheel) as host, ExitStack() as stack:
        target = Target(options.backend, precision="high")
        control = stack.enter_context(open_engine(host, Target("cpu", precision="high")))
        engines = []
        for poisoned in (["env", f"MALLOC_PERTURB_={poison}"] for poison in POISONS):
            # The converter too reads memory that nothing wrote, and stores it as a constant.
            converter = stack.enter_context(host.another_process([*poisoned, sys.executable], options.wheel))
            python = [*poisoned, *options.python]
            engines.append(stack.enter_context(open_engine(converter, target, python=python, tuned=False)))
        for family in options.families:
            done = outcomes(family, options.backend)
            with outcomes_path(family, options.backend).open("a", buffering=1) as file:
                for graph in sorted(each for each in family.glob("*.onnx") if each.stem not in done):
                    print(
                        json.dumps({"id": graph.stem, "mnn": host.version, **judged(graph, engines, control)}),
                        file=file,
                    )


if __name__ == "__main__":
    main()
