"""How often `verify --tools` agrees with outcomes that were recorded on MNN's GPU backends.

usage: python -m benchmarks.backends CASES TOOLS [--backend NAME]... [--every N] [--only ID]...

CASES is a folder with ID.onnx, ID.npz and outcomes.jsonl, whose rows hold an `id` and an `outcome` for each backend.
TOOLS is a folder with ModuleBasic.out. `right` must pass and any other outcome must fail, so a model that `verify`
refuses to judge always disagrees. The outcomes are a Session's, and the tool has only the Module API, so the second
figure leaves out the graphs that pass although they were refused, if only a Module can run them on any backend.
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


def needs_a_module(host: Engine, model: Path) -> bool:
    """Whether a Session refuses it on the CPU as well, where a Module runs it."""
    return host.run_mnn(host.convert(model), load_inputs(model.with_suffix(".npz"))).api == "Module"


def measure(host: Engine, folder: Path, cases: list[dict], backend: str, tools: str) -> None:
    counts: Counter[str] = Counter()
    for case in cases:
        recorded, model = case["outcome"][backend], folder / f"{case['id']}.onnx"
        found, reason = verdict(host, model, backend, tools)
        if found == ("pass" if recorded == "right" else "fail"):
            counts[f"agree and {found}"] += 1
            continue
        module_only = (recorded, found) == ("refused", "pass") and needs_a_module(host, model)
        counts[kind := "need a Module" if module_only else "differ"] += 1
        print(f"  {backend} {case['id']} ({kind}): recorded {recorded}, {found} {reason[:160]}", flush=True)
    agreeing = counts["agree and pass"] + counts["agree and fail"]
    shares = f"{agreeing / len(cases):.1%}, or {agreeing / (len(cases) - counts['need a Module']):.1%} for one API"
    print(f"{backend}: {len(cases)} graphs, {dict(sorted(counts.items()))}: {shares}", flush=True)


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
