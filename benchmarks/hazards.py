"""Each wrong-result rule against the real MNN, on seeded graphs around its condition, and then `scan` as a whole.

    LD_PRELOAD=libc_malloc_debug.so.0 MALLOC_CHECK_=3 python benchmarks/hazards.py [--wheel FOLDER] [RULE...]

A graph fails if MNN doesn't convert it, crashes, or differs from onnxruntime. With glibc's heap checks on, as above, a
write past the end of a tensor is a crash; without them such a graph often passes by luck.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Container, Sequence
from pathlib import Path

import onnx

sys.path.insert(0, str(Path(__file__).parent.parent))

from mobilediag import scan
from mobilediag.checks import is_about_cost
from mobilediag.errors import MobilediagError
from mobilediag.results import Finding
from mobilediag.runtime.engine import Engine
from testkit.hazard_graphs import MAKERS, judged_by_mnn, seeded_feeds, sweep
from testkit.layer_graphs import layer_model
from testkit.random_graphs import random_model

COLUMNS = ("Rule", "Failing", "Missed", "Correct", "False alarms", ".mnn: missed", ".mnn: false alarms")
FAMILIES = {"Random ops": random_model, "Layers that fuse": layer_model}
WHOLE_COLUMNS = ("Graphs", "Failing", "Error", "Warning", "Silent", "Correct", "False errors")


def result_findings(path: str, release: str) -> list[Finding]:
    findings = scan(path, backend="cpu", mnn=release, precision="high").findings
    return [each for each in findings if each.severity != "note" and not is_about_cost(each.rule)]


def fires(path: str, release: str, rules: Container[str]) -> bool:
    try:
        findings = result_findings(path, release)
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


def measure_whole(engine: Engine, family: str, seeds: range, verbose: bool) -> list[int]:
    """How loudly the rules about results speak of graphs that were made without any of them in mind."""
    tally: Counter[str] = Counter()
    for seed in seeds:
        model = FAMILIES[family](seed)
        if not (case := judged_by_mnn(engine, model, seeded_feeds(model))):
            continue
        findings = result_findings(case.path, engine.version)
        said = findings[0].severity.capitalize() if findings else "Silent"
        column = said if not case.correct else "False errors" if said == "Error" else ""
        tally.update(("Correct" if case.correct else "Failing", column))
        if verbose and column in ("Silent", "False errors"):
            print(family, seed, column, *(each.rule for each in findings), file=sys.stderr)
    return [tally[column] for column in WHOLE_COLUMNS[1:]]


def header(columns: Sequence[str]) -> str:
    return f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rules", nargs="*", help="only these, and not `scan` as a whole")
    parser.add_argument("--wheel", help="the folder of another MNN wheel")
    parser.add_argument("--graphs", type=int, default=200, help="for each rule")
    parser.add_argument("--whole", type=int, default=1500, help="graphs of each family, for `scan` as a whole")
    parser.add_argument("--seed", type=int, default=200_000)
    parser.add_argument("--verbose", action="store_true", help="print each miss and false alarm")
    options = parser.parse_args()
    with Engine(timeout=30, mnn_path=options.wheel) as engine:
        print(f"MNN {engine.version}\n{header(COLUMNS)}")
        for rule in options.rules or MAKERS:
            counts = measure(engine, rule, options.graphs, options.seed, options.verbose)
            print(f"| `{rule}` | {' | '.join(map(str, counts))} |", flush=True)
        if not options.rules:
            print(header(WHOLE_COLUMNS))
            for family in FAMILIES:
                seeds = range(options.seed, options.seed + options.whole)
                counts = measure_whole(engine, family, seeds, options.verbose)
                print(f"| {family} | {' | '.join(map(str, counts))} |", flush=True)


if __name__ == "__main__":
    main()
