"""The share of models that convert and match the original after `fix`, on real backends of MNN and at two sizes.

A folder holds NAME.onnx with its inputs in NAME.npz. If it records outcomes, as `sweep.run` does, only the graphs
that failed count.
A result is settled if it declares the original's inputs and outputs, and a second `fix` would change nothing.
"""

import argparse
import json
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx

from benchmarks.sweep.corpus import PASSING, feeds_of, outcomes
from benchmarks.sweep.run import POISONS, TOLERANCE, outcome_of
from mobilediag import MobilediagError, fix
from mobilediag.ir.sizes import Sizes, resized
from mobilediag.operations.loading import analyse
from mobilediag.runtime.compare import compare_all
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import ConvertError
from mobilediag.runtime.inputs import seeded_inputs
from mobilediag.runtime.opening import open_engine
from mobilediag.runtime.protocol import TargetEngine
from mobilediag.target import Target

SECONDS = 300


def graphs_of(folder: Path, backends: list[str]) -> list[Path]:
    if not folder.is_dir():
        return [folder]
    if (recorded := folder / "outcomes.jsonl").exists():
        rows = map(json.loads, recorded.read_text().splitlines())
        ends = [(row["id"], row["outcome"].get(backend, "right")) for row in rows for backend in backends]
    else:
        ends = [(name, row["outcome"]) for backend in backends for name, row in outcomes(folder, backend).items()]
    failed = {name for name, outcome in ends if outcome not in ("right", "invalid")}
    return sorted(graph for graph in folder.glob("*.onnx") if graph.stem in failed or not ends)


def references(graph: Path, host: Engine) -> Iterator[tuple[dict, dict]]:
    """The original's inputs and outputs: the stored ones, and seeded ones with each free axis half as long again.

    A model that refuses those gets a larger batch only.
    """
    feeds = feeds_of(graph)
    yield feeds, host.run_onnx(graph, feeds, optimise=False).outputs
    analysis = analyse(str(graph), Target(), Sizes({name: array.shape for name, array in feeds.items()}))
    half_again = {axis: axis.size + max(axis.size // 2, 1) for axis in analysis.model.free_axes}
    for sizes in (half_again, {axis: axis.size + axis.batch for axis in half_again}) if half_again else ():
        try:
            feeds = seeded_inputs(analysis.reread(resized(analysis.input_shapes, sizes)), 1, {})
            yield feeds, host.run_onnx(graph, feeds, optimise=False).outputs
        except MobilediagError:
            continue
        return


def interface(graph: Path | str) -> list[str]:
    """The inputs and outputs as declared, with their free axes."""
    declared = onnx.load(graph, load_external_data=False).graph
    return [onnx.helper.printable_value_info(info) for info in (*declared.input, *declared.output)]


def distance(engine: TargetEngine, file: str, feeds: dict, expected: dict) -> dict[str, float]:
    """The worst output's error as a share of its largest value, and the worst cosine."""
    compared = compare_all(expected, engine.run(file, feeds).outputs, TOLERANCE)
    errors = {each.name: np.inf if each.max_abs_error is None else each.max_abs_error for each in compared}
    shares = (error / np.abs(expected[name]).max(initial=1e-30) for name, error in errors.items())
    return {"error": float(max(shares, default=0)), "cosine": min(each.cosine or 0 for each in compared)}


def repaired(graph: Path, host: Engine, engines: Mapping[str, TargetEngine], converter: list[str]) -> dict:
    """One `fix` for all the backends, at the default precision. They then run the result at precision high."""
    config, result = Path(host.scratch(".toml")), host.scratch(".onnx")
    config.write_text("".join(f'[[targets]]\nbackend = "{name}"\nmnn = "{host.version}"\n' for name in engines))
    row: dict = {"id": graph.stem, "verdict": "error", "sizes": 0, "outcome": dict.fromkeys(engines, "unconverted")}
    try:
        fixed = fix(graph, result, config=config, converter=converter, inputs=feeds_of(graph))
        row["verdict"] = fixed.verdict
        row["left"] = [(left.message, left.reason) for left in fixed.left if left.severity == "error"]
        row["on_mnn"] = [run.error or [problem.message for problem in run.problems] for run in fixed.on_mnn]
        if fixed.output is None:
            return row | {"cause": fixed.outcome}
        again = fix(result, config=config, converter=converter, inputs=feeds_of(graph), dry_run=True)
        row["rewrites"] = sorted({item.rewrite for item in fixed.rewrites})
        row["settled"] = again.outcome == "unchanged" and interface(result) == interface(graph)
        file, runs = host.convert(result, options=converter), list(references(graph, host))
    except (ConvertError, MobilediagError) as error:
        return row | {"cause": error.cause}
    for name, engine in engines.items():
        ends = (outcome_of(engine, file, feeds, expected) for feeds, expected in runs)
        row["outcome"][name] = max(ends, key=lambda outcome: (outcome not in PASSING, outcome != "right"))
        if row["outcome"][name] == "wrong":
            row.setdefault("distance", {})[name] = [distance(engine, file, *run) for run in runs]
    return row | {"sizes": len(runs), "shapes": [next(iter(feeds.values())).shape for feeds, _ in runs]}


def summary(name: str, rows: list[dict], backends: list[str]) -> str:
    right = [row for row in rows if set(row["outcome"].values()) == {"right"}]
    counts = [
        len(rows),
        *(sum(row["outcome"][backend] == "right" for row in rows) for backend in backends),
        f"{len(right)} ({len(right) / max(len(rows), 1):.0%})",
        sum(set(row["outcome"].values()) <= set(PASSING) for row in rows if row not in right),
        sum(row["sizes"] > 1 for row in right),
        sum(row["settled"] for row in right),
        sum(row["verdict"] == "pass" for row in right),
        sum(row["verdict"] == "pass" for row in rows if not set(row["outcome"].values()) <= set(PASSING)),
    ]
    return f"| {name} | {' | '.join(map(str, counts))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="folders, or single models")
    parser.add_argument(
        "--on", nargs=2, action="append", required=True, metavar=("BACKEND", "PYTHON"),
        help="a backend, and the command of an interpreter whose MNN has it",
    )  # fmt: skip
    parser.add_argument("--converter", type=shlex.split, default=[], help="options for MNN's converter, after a =")
    options = parser.parse_args()
    backends = [backend for backend, _ in options.on]
    os.environ["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0"
    columns = ["Models", "Count", *backends, "Right on all", "Right only in a Module", "At two sizes", "Settled"]
    columns += ["With exit 0", "Wrong with exit 0"]
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    with Engine(SECONDS) as host, ExitStack() as stack:
        engines = {}
        for backend, python in options.on:
            poisoned = ["env", f"MALLOC_PERTURB_={POISONS[0]}", *shlex.split(python)]
            target = Target(backend, precision="high")
            engines[backend] = stack.enter_context(open_engine(host, target, python=poisoned, tuned=False))
        for path in options.paths:
            rows = []
            for graph in graphs_of(path, backends):
                rows.append(repaired(graph, host, engines, options.converter))
                print(json.dumps(rows[-1]), file=sys.stderr, flush=True)
            print(summary(path.name, rows, backends), flush=True)


if __name__ == "__main__":
    main()
