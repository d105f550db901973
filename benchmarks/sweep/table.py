"""Scans the graphs that `run` has outcomes for, and prints how the findings agree with them."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.sweep.corpus import PASSING, feeds_of, outcomes
from mobilediag import MobilediagError, scan
from mobilediag.checks import is_about_cost
from mobilediag.target import BACKENDS

COLUMNS = ("Failing", "Error", "Warning", "Silent", "Correct", "False errors", "Module only")


def worst_finding(graph: Path, backend: str, release: str) -> tuple[str, list[str]]:
    """Of those about results, with the kinds that are as severe."""
    shapes = {name: array.shape for name, array in feeds_of(graph).items()}
    try:
        findings = scan(graph, backend=backend, mnn=release, precision="high", shapes=shapes).findings
    except MobilediagError as error:
        return "Error", [str(error)]
    for severity in ("error", "warning"):
        if kinds := [each.kind for each in findings if each.severity == severity and not is_about_cost(each.rule)]:
            return severity.capitalize(), kinds
    return "Silent", []


def telling_outcomes(family: Path, backend: str) -> Iterator[dict]:
    """A software GPU falls back to this machine's CPU, whose own faults say nothing about a phone."""
    on_phone = outcomes(family, "cpu")
    for name, row in outcomes(family, backend).items():
        by_host = row.get("host_fails") and on_phone.get(name, row)["outcome"] in PASSING
        if row["outcome"] != "invalid" and not by_host:
            yield row


def tally(family: Path, backend: str, verbose: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in telling_outcomes(family, backend):
        if row["outcome"] == "module-only":
            counts["Module only"] += 1
            continue
        said, kinds = worst_finding(family / f"{row['id']}.onnx", backend, row["mnn"])
        correct = row["outcome"] == "right"
        column = said if not correct else "False errors" if said == "Error" else ""
        counts.update(("Correct" if correct else "Failing", column))
        if verbose and column in ("Silent", "False errors"):
            print(backend, column, row["id"], row["outcome"], *kinds, file=sys.stderr)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="+", type=Path, help="folders of a corpus")
    parser.add_argument("--backend", choices=BACKENDS, action="append", help="all that have outcomes, by default")
    parser.add_argument("--verbose", action="store_true", help="name each miss and false error")
    options = parser.parse_args()
    print(f"| Backend | Graphs | {' | '.join(COLUMNS)} | Flagged | Given an error |\n|{'---|' * (len(COLUMNS) + 4)}")
    for backend in options.backend or BACKENDS:
        for family in options.families:
            if counts := tally(family, backend, options.verbose):
                flagged = 1 - counts["Silent"] / max(counts["Failing"], 1)
                false = counts["False errors"] / max(counts["Correct"], 1)
                cells = " | ".join(f"{counts[column]:,}" for column in COLUMNS)
                print(f"| `{backend}` | {family.name} | {cells} | {flagged:.1%} | {false:.1%} |", flush=True)


if __name__ == "__main__":
    main()
