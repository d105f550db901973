"""How often `verify` gives the right verdict and node, and how it fares on real models.

usage: python -m benchmarks.runtime_commands [--seeds N] [--first-seed N] [MODEL.onnx ...]
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import onnx

import mobilediag
from testkit.buried import buried, hazard_model
from testkit.support import recorded


def hazards(seeds: range) -> None:
    tried: Counter[str] = Counter()
    right: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for row in recorded("hazards.jsonl"):
            for seed in (None, *seeds):
                model = hazard_model(row) if seed is None else buried(hazard_model(row), seed)
                onnx.save(model, path)
                problems = mobilediag.verify(path, backend="cpu", seed=seed or 0).problems
                blamed = [problem.place and problem.place.node for problem in problems]
                group = f"{'faulty' if row['fires'] else 'near miss'}, {'alone' if seed is None else 'buried'}"
                tried[group] += 1
                if blamed == ["culprit"] * row["fires"]:
                    right[group] += 1
                else:
                    print(f"miss: {row['id']}, seed {seed}, blamed {blamed}")
    for group, count in tried.items():
        print(f"{group}: {right[group]} of {count} right")


def real(path: str) -> None:
    start = time.perf_counter()
    try:
        result = mobilediag.verify(path)
    except mobilediag.MobilediagError as error:
        print(f"error: {error}")
        return
    worst = max((output.max_rel_error or 0 for output in result.outputs), default=0)
    print(f"{Path(path).name}: {result.verdict}, relative error {worst:.2g}, {time.perf_counter() - start:.1f} s")
    for problem in result.problems:
        print(
            f"  {problem.kind} at {problem.place and problem.place.node}, {len(problem.nodes)} nodes: {problem.message}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="verify these instead of the hazards")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=100)
    arguments = parser.parse_args()
    for model_path in arguments.models:
        real(model_path)
    if not arguments.models:
        hazards(range(arguments.first_seed, arguments.first_seed + arguments.seeds))
