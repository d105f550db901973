"""Predicted memory beside that recorded on MNN 3.6.1.

    python benchmarks/memory.py [FOLDER]

Without a folder, for the nine graphs of tests/data/models/. With one, for the models of benchmarks/memory.jsonl that it
holds as NAME.onnx or NAME.mnn.
"""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from testkit.memory_cases import TOLERANCES, errors
from testkit.support import MODELS, recorded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    folder = parser.parse_args().folder
    if folder:
        cases = list(map(json.loads, Path(__file__).with_suffix(".jsonl").read_text(encoding="utf-8").splitlines()))
    else:
        cases, folder = recorded("models/memory.jsonl"), MODELS
    by_target = defaultdict(dict)
    for case in cases:
        if path := next((each for end in ("onnx", "mnn") if (each := folder / f"{case['id']}.{end}").exists()), None):
            for target, error in errors(path, case).items():
                by_target[target][case["id"]] = error
    print("| Backend | Precision | Within | Models | Median error | Worst |\n" + "|---" * 6 + "|")
    for (backend, precision), found in by_target.items():
        sizes, limit = sorted(map(abs, found.values())), TOLERANCES[backend]
        worst = max(found, key=lambda name: abs(found[name]))
        within = f"{limit:.0%} | {sum(size <= limit for size in sizes)} of {len(sizes)}"
        print(f"| {backend} | {precision} | {within} | {sizes[len(sizes) // 2]:.1%} | {found[worst]:+.1%}, {worst} |")


if __name__ == "__main__":
    main()
