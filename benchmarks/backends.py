"""How often `verify --tools` agrees with outcomes that were recorded on MNN's GPU backends.

usage: python -m benchmarks.backends CASES TOOLS [--backend NAME]... [--every N] [--only ID]...

CASES is a folder with ID.onnx, ID.npz and outcomes.jsonl, whose rows hold an `id` and an `outcome` for each backend.
TOOLS is a folder with ModuleBasic.out. `right` must pass and any other outcome must fail, so a model that `verify`
refuses to judge always disagrees. Each disagreement is printed as it is found.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from mobilediag.errors import MobilediagError, faults_reported
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.verify.one_target import verify_target
from mobilediag.operations.verify.request import Request
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.inputs import load_inputs
from mobilediag.target import Target

BACKENDS = ("vulkan", "opencl-buffer", "opencl-image")


def verdict(host: Engine, model: Path, backend: str, tools: str) -> tuple[str, str]:
    """With the reason. All of `verify`, but on one converter process for every model."""
    target, request = Target(backend, precision="high"), Request(mode="run", tools=tools)
    try:
        with faults_reported():
            result = verify_target(host, str(model), target, Sizes(), load_inputs(model.with_suffix(".npz")), request)
    except MobilediagError as error:
        return "error", error.cause
    return result.verdict, next((f"{problem.kind}: {problem.message}" for problem in result.problems), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("tools")
    parser.add_argument("--backend", action="append", choices=BACKENDS)
    parser.add_argument("--every", type=int, default=1, help="take every Nth graph")
    parser.add_argument("--only", action="append", metavar="ID")
    options = parser.parse_args()
    rows = map(json.loads, (options.cases / "outcomes.jsonl").read_text(encoding="utf-8").splitlines())
    cases = [row for row in rows if not options.only or row["id"] in options.only][:: options.every]
    with Engine(timeout=120) as host:
        for backend in options.backend or BACKENDS:
            counts: Counter[tuple[bool, bool]] = Counter()
            for index, case in enumerate(case for case in cases if backend in case["outcome"]):
                recorded = case["outcome"][backend]
                found, reason = verdict(host, options.cases / f"{case['id']}.onnx", backend, options.tools)
                agrees = found == ("pass" if recorded == "right" else "fail")
                counts[recorded == "right", agrees] += 1
                if not agrees:
                    print(f"  {index} {backend} {case['id']}: recorded {recorded}, {found} {reason[:160]}", flush=True)
            right, other = (f"{counts[kind, True]} of {counts[kind, True] + counts[kind, False]}" for kind in (1, 0))
            share = (counts[True, True] + counts[False, True]) / counts.total()
            print(f"{backend}: {right} right ones pass, {other} others fail, {share:.1%} agree", flush=True)


if __name__ == "__main__":
    main()
