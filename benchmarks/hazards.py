"""Each wrong-result rule against the real MNN, on seeded one-node graphs around its condition.

    LD_PRELOAD=libc_malloc_debug.so.0 MALLOC_CHECK_=3 python benchmarks/hazards.py [--wheel FOLDER] [RULE...]

A graph fails if MNN doesn't convert it, crashes, or differs from onnxruntime. With glibc's heap checks on, as above, a
write past the end of a tensor is a crash; without them such a graph often passes by luck.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Container
from pathlib import Path

import onnx

sys.path.insert(0, str(Path(__file__).parent.parent))

from mobilediag import scan
from mobilediag.errors import MobilediagError
from mobilediag.runtime.engine import Engine
from tests.checks.hazard_graphs import MAKERS, sweep

COLUMNS = ("Rule", "Failing", "Missed", "Correct", "False alarms", ".mnn: missed", ".mnn: false alarms")


def fires(path: str, release: str, rules: Container[str]) -> bool:
    try:
        findings = scan(path, mnn=release).findings
    except MobilediagError:  # some faults leave a .mnn file whose shapes don't fit, which is no pass either
        return True
    return any(finding.rule in rules for finding in findings)


def measure(engine: Engine, rule: str, count: int, seed: int, verbose: bool) -> list[int]:
    tally: Counter[str] = Counter()
    for case in sweep(engine, rule, count, seed):
        tally["Correct" if case.correct else "Failing"] += 1
        # A failing graph may have another rule's fault, as a 3-D ConvTranspose with a bias does.
        rules = (rule,) if case.correct else tuple(MAKERS)
        for prefix, path in (("", case.path), (".mnn: ", case.converted)):
            if path and fires(path, engine.version, rules) == case.correct:
                column = prefix + ("false alarms" if case.correct else "missed")
                tally[column.capitalize()] += 1
                if verbose:
                    print(column, onnx.printer.to_text(onnx.load(case.path).graph)[:1500], file=sys.stderr)
    return [tally[column] for column in COLUMNS[1:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rules", nargs="*", default=list(MAKERS))
    parser.add_argument("--wheel", help="the folder of another MNN wheel")
    parser.add_argument("--graphs", type=int, default=200, help="for each rule")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--verbose", action="store_true", help="print each miss and false alarm")
    options = parser.parse_args()
    with Engine(timeout=30, mnn_path=options.wheel) as engine:
        print(f"MNN {engine.version}\n\n| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}")
        for rule in options.rules:
            counts = measure(engine, rule, options.graphs, options.seed, options.verbose)
            print(f"| `{rule}` | {' | '.join(map(str, counts))} |", flush=True)


if __name__ == "__main__":
    main()
