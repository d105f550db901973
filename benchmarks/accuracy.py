"""Predicted region counts against real MNN wheels and against the recorded cases, as the tables of docs/accuracy.md.

    python -m benchmarks.accuracy [--graphs N] [--first-seed S] [--wheels DIR...] [--verbose]

The installed MNN is always compared. Unpack another with `pip install --no-deps --target DIR MNN==3.2.0`.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from mobilediag.formats.onnx.writer import with_weights
from mobilediag.ir.sizes import parse_sizes
from mobilediag.operations.loading import analyse
from mobilediag.runtime.engine import Engine
from mobilediag.target import Target
from testkit.differential import compare, compare_file
from testkit.random_graphs import random_model
from testkit.support import MODELS, recorded, save

LARGE, HUGE = 8, 100  # regions


def share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes) / len(outcomes):.2%}" if outcomes else "not recorded"


def tally(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}" if outcomes else "not recorded"


def from_size(counts: list[int] | None, least: int) -> Counter[int]:
    return Counter(count for count in counts or () if count >= least)


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print(f"## {title}\n", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)


def random_row(engine: Engine, seeds: range, verbose: bool) -> dict[str, str]:
    results = {seed: result for seed in seeds if (result := compare(engine, random_model(seed)))}
    for seed, result in results.items():
        if verbose and not result.measured == result.from_mnn == result.from_onnx:
            print(f"MNN {engine.version}, seed {seed}: {result}", file=sys.stderr)
    compared = results.values()
    return {
        "MNN": engine.version,
        "Compared": f"{len(results):,}",
        "MNN failed": f"{len(seeds) - len(results):,}",
        f"With a Raster of {LARGE} or more": f"{sum(bool(from_size(r.measured, LARGE)) for r in compared):,}",
        ".mnn: list exact": share([r.from_mnn == r.measured for r in compared]),
        "ONNX: total exact": share([r.onnx_total_is_exact for r in compared]),
        "ONNX: list exact": share([r.from_onnx == r.measured for r in compared]),
    }


def exported_row(engine: Engine) -> dict[str, str]:
    results = []
    for model in recorded("models/regions.jsonl"):
        path = with_weights(MODELS / f"{model['id']}.onnx", engine.folder / "filled.onnx")
        results.append(compare_file(engine, path, parse_sizes(model["shapes"])))
    compared = list(filter(None, results))
    return {
        "MNN": engine.version,
        "MNN failed": str(len(results) - len(compared)),
        ".mnn: list exact": tally([r.from_mnn == r.measured for r in compared]),
        f"ONNX: Rasters of {LARGE} or more exact": tally(
            [from_size(r.from_onnx, LARGE) == from_size(r.measured, LARGE) for r in compared]
        ),
        "ONNX: total exact": tally([r.onnx_total_is_exact for r in compared]),
    }


def recorded_rows(folder: Path) -> list[dict[str, str]]:
    cases = recorded("regions.jsonl")
    paths = [save(folder, case["onnx"], f"{case['id']}.onnx") for case in cases]
    rows = []
    for release in cases[0]["mnn"]:
        plans = [
            analyse(path, Target("metal", release), parse_sizes()).on_release(release).on_backend("cpu").plan
            for path in paths
        ]
        pairs = list(zip(plans, (case["mnn"][release] for case in cases), strict=True))
        counts = [([raster.regions for raster in plan.rasters], real["rasters"]) for plan, real in pairs]
        huge = [(from_size(ours, HUGE), from_size(theirs, HUGE)) for ours, theirs in counts]
        loops = [([[loop.iterations, loop.commands] for loop in plan.loops], real.get("loops")) for plan, real in pairs]
        rows.append(
            {
                "MNN": release,
                "Total exact": tally([sum(ours) == sum(theirs) for ours, theirs in counts]),
                "List exact": tally([ours == theirs for ours, theirs in counts]),
                f"Rasters of {HUGE} or more exact": tally([ours == theirs for ours, theirs in huge if ours or theirs]),
                "Loops exact": tally([ours == theirs for ours, theirs in loops if theirs is not None]),
            }
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--graphs", type=int, default=3000, help="random graphs for each wheel")
    parser.add_argument("--first-seed", type=int, default=1_000_000, help="the tests use seeds near 0")
    parser.add_argument("--wheels", nargs="*", default=[], metavar="DIR", help="folders that hold other releases")
    parser.add_argument("--verbose", action="store_true", help="list each random graph that differs")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.graphs)
    random_rows, exported_rows = [], []
    for wheel in (*arguments.wheels, None):
        with Engine(mnn_path=wheel) as engine:
            print(f"comparing with MNN {engine.version}", file=sys.stderr)
            random_rows.append(random_row(engine, seeds, arguments.verbose))
            exported_rows.append(exported_row(engine))
    print_table("Random graphs", random_rows)
    print_table("Exported models", exported_rows)
    with tempfile.TemporaryDirectory() as folder:
        print_table("Recorded cases", recorded_rows(Path(folder)))


if __name__ == "__main__":
    main()
