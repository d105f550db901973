"""Predicted programs and tuning trials beside those recorded on MNN 3.6.1's OpenCL backend, on PoCL.

    python -m benchmarks.startup [--verbose] [--models FOLDER...]

The folders hold the real models of tests/data/startup.jsonl, which are too large for the repository. Nothing was
tuned on the sets whose names start with "held-out". `programs` counts the calls of clBuildProgram while a session is
created with tuning off, and `trials` the kernels that it enqueues with wide tuning, less those with tuning off.
"""

import argparse
import tempfile
from pathlib import Path

from mobilediag.base.grouping import grouped_by
from testkit.startup_cases import OPENCL, POCL_GROUP_LIMIT, model_path, predicted
from testkit.support import recorded

TOLERANCES = {"programs": 0.10, "trials": 0.25}


def report(title: str, quantity: str, rows: list[tuple[str, int, int]], verbose: bool) -> None:
    errors = [abs(ours - real) / max(real, 1) for _, ours, real in rows]
    within = sum(error <= TOLERANCES[quantity] for error in errors)
    print(
        f"{title}: {quantity} within {TOLERANCES[quantity]:.0%} on {within} of {len(rows)}, "
        f"exact on {errors.count(0)}, the worst {max(errors):.0%} off"
    )
    for name, ours, real in rows if verbose else ():
        if ours != real:
            print(f"  {name}: predicted {ours:,}, recorded {real:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--verbose", action="store_true", help="list every difference")
    parser.add_argument("--models", nargs="*", default=[], type=Path, metavar="FOLDER")
    parser.add_argument("--group-limit", type=int, default=POCL_GROUP_LIMIT, help="default: that of the recordings")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, cases in grouped_by(lambda case: case["set"], recorded("startup.jsonl")).items():
            for backend in OPENCL:
                rows: dict[str, list[tuple[str, int, int]]] = {}
                for case in cases:
                    if path := model_path(case, Path(scratch), options.models):
                        ours = predicted(path, case, backend, options.group_limit)
                        for quantity in TOLERANCES.keys() & case[backend].keys():
                            row = case["id"], getattr(ours, quantity), case[backend][quantity]
                            rows.setdefault(quantity, []).append(row)
                for quantity in sorted(rows):
                    report(f"{name}, {backend}", quantity, rows[quantity], options.verbose)


if __name__ == "__main__":
    main()
