"""Predicted launches and CPU fallbacks beside those recorded on MNN 3.6.1's OpenCL backend."""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parent.parent))

from mobilediag.ir.plan import Kernel, Loop
from mobilediag.ir.sizes import parse_sizes
from mobilediag.operations.loading import analyse
from mobilediag.target import Target
from testkit.support import MODELS, recorded, save

RELEASE = "3.6.1"
OPENCL = ("opencl-buffer", "opencl-image")


class Counts(NamedTuple):
    launches: int
    on_cpu: Counter[str]


class Row(NamedTuple):
    name: str
    predicted: Counts
    real: Counts


def predict(path: str, backend: str, shapes: dict[str, list[int]] | None = None) -> Counts:
    costs = analyse(path, Target(backend, RELEASE), parse_sizes(shapes)).costs
    on_cpu = [
        command.type if isinstance(command, Kernel) else "While" if isinstance(command, Loop) else "Raster"
        for command, cost in costs.items()
        if cost.refusal
    ]
    return Counts(sum(cost.launches for cost in costs.values()), Counter(on_cpu))


def recorded_rows(name: str, backend: str, folder: str) -> Iterator[Row]:
    for case in recorded(name):
        if real := case["mnn"][RELEASE].get(backend):
            path = save(folder, case["onnx"]) if "onnx" in case else str(MODELS / f"{case['id']}.onnx")
            predicted = predict(path, backend, case.get("shapes"))
            yield Row(case["id"], predicted, Counts(real["launches"], Counter(real["on_cpu"])))


def summarise(title: str, rows: list[Row], verbose: bool) -> None:
    exact = sum(row.predicted.launches == row.real.launches for row in rows)
    large = [abs(row.predicted.launches / row.real.launches - 1) for row in rows if row.real.launches >= 100]
    placed = sum(row.predicted.on_cpu == row.real.on_cpu for row in rows)
    print(
        f"{title}: launches exact on {exact} of {len(rows)}; of the {len(large)} with 100 or more, the worst is "
        f"{max(large, default=0):.1%} off; the same commands on the CPU on {placed}, "
        f"{sum(bool(row.real.on_cpu) for row in rows)} having any"
    )
    for row in rows if verbose else ():
        if row.predicted != row.real:
            print(f"  {row.name}: predicted {row.predicted.launches} {dict(row.predicted.on_cpu)}, ", end="")
            print(f"real {row.real.launches} {dict(row.real.on_cpu)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--verbose", action="store_true", help="list every difference")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for title, name in (("cases", "regions.jsonl"), ("models", "models/regions.jsonl")):
            for backend in OPENCL:
                summarise(f"recorded {title}, {backend}", list(recorded_rows(name, backend, folder)), options.verbose)


if __name__ == "__main__":
    main()
