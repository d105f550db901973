"""How often `verify --tools` agrees with outcomes that were recorded on MNN's GPU backends.

usage: python -m benchmarks.backends CASES TOOLS [--backend NAME]... [--every N] [--only ID]...

CASES is a folder with ID.onnx, ID.npz and outcomes.jsonl, whose rows hold an `id` and an `outcome` for each backend.
TOOLS is a folder with ModuleBasic.out. The outcomes are a Session's. `right` must pass without the warning that a
Session refuses the model, `refused` must fail or have that warning, and any other outcome must fail. So a model that
`verify` can't judge always disagrees. The second figure goes by the exit status alone.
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
AGREEING = {"right": ("pass",), "refused": ("fail", "needs a Module")}


def verdict(host: Engine, model: Path, backend: str, tools: str) -> tuple[str, str]:
    """With the reason. All of `verify`, but on one converter process for every model."""
    target, request = Target(backend, precision="high"), Request(mode="run", tools=tools)
    try:
        with faults_reported():
            result = verify_target(host, str(model), target, Sizes(), load_inputs(model.with_suffix(".npz")), request)
    except MobilediagError as error:
        return "error", error.cause
    if result.verdict == "pass" and any(problem.kind == "needs-module" for problem in result.problems):
        return "needs a Module", ""
    return result.verdict, next((f"{problem.kind}: {problem.message}" for problem in result.problems), "")


def measure(host: Engine, folder: Path, cases: list[dict], backend: str, tools: str) -> None:
    counts: Counter[str] = Counter()
    for case in cases:
        recorded, model = case["outcome"][backend], folder / f"{case['id']}.onnx"
        found, reason = verdict(host, model, backend, tools)
        if found in AGREEING.get(recorded, ("fail",)):
            counts[found] += 1
        else:
            print(f"  {backend} {case['id']}: recorded {recorded}, {found} {reason[:160]}", flush=True)
    shares = f"{counts.total() / len(cases):.1%}, or {(counts['pass'] + counts['fail']) / len(cases):.1%} by status"
    print(f"{backend}: of {len(cases)} graphs these agree: {dict(sorted(counts.items()))}: {shares}", flush=True)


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
            measure(host, options.cases, [case for case in cases if backend in case["outcome"]], backend, options.tools)


if __name__ == "__main__":
    main()
