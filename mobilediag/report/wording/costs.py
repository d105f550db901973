"""What a whole model costs, as predicted and as measured."""

from collections.abc import Callable
from heapq import nlargest
from typing import NamedTuple

from mobilediag.base.phrases import bytes_text, counted, flops_text
from mobilediag.report.wording.findings import other_release
from mobilediag.results import (
    Breakdown,
    Evidence,
    MeasuredRaster,
    Measurement,
    Memory,
    ModelResult,
    Share,
    Startup,
    Totals,
)
from mobilediag.target import BACKENDS

NO_MODULE = "(outside every module)"


class Quantity(NamedTuple):
    label: str
    text: Callable[[int], str] = "{:,}".format


# By the keys of `ModelResult.quantities`.
QUANTITIES = {
    "regions": Quantity("regions"),
    "launches": Quantity("launches"),
    "on_cpu": Quantity("commands on the CPU"),
    "flops": Quantity("arithmetic", flops_text),
    "session_bytes": Quantity("memory", bytes_text),
    "programs": Quantity("programs to compile"),
    "trials": Quantity("tuning trials"),
    "repacked_bytes": Quantity("weights to repack", bytes_text),
}


def totals_text(totals: Totals) -> str:
    rasters = f"{counted(totals.regions, 'region')} in {counted(totals.rasters, 'Raster')}"
    launches = counted(totals.launches, "launch", "launches")
    return f"{rasters}, {counted(totals.loops, 'Loop')}, {launches}, {flops_text(totals.flops)}"


def totals_release(result: ModelResult) -> str:
    """` on MNN 3.6.1`, where a finding gives figures for another release."""
    return f" on MNN {result.target.mnn}" if any(other_release(each, result) for each in result.findings) else ""


def memory_text(memory: Memory) -> str:
    """`148.7 MB: 59.6 MB weights, 36.7 MB activations, 52.4 MB scratch`."""
    parts = {"weights": memory.weights, "activations": memory.activations, "scratch": memory.scratch}
    split = ", ".join(f"{bytes_text(size)} {part}" for part, size in parts.items() if size)
    return peak_text(memory) + (split and f": {split}") + unmeasured(memory.evidence)


def peak_text(memory: Memory) -> str:
    return ("" if memory.complete else "at least ") + bytes_text(memory.session_bytes)


def unmeasured(evidence: Evidence) -> str:
    """To follow a figure that no run of its backend has checked."""
    return " (read from MNN's source)" if evidence == "source" else ""


def heaviest(breakdown: Breakdown, most: int) -> list[Share]:
    """The modules with most of the arithmetic and the memory. Empty if the file records no modules."""
    modules = breakdown.every_module
    flops, memory = breakdown.flops or 1, sum(each.session_bytes for each in modules) or 1

    def weight(share: Share) -> float:
        return share.flops / flops + share.session_bytes / memory

    return nlargest(most, filter(weight, modules), weight) if any(each.name for each in modules) else []


def startup_text(startup: Startup) -> str:
    """Empty where a session has nothing to prepare."""
    parts = [f"{counted(startup.programs, 'program')} compiled"] if startup.programs else []
    parts += [f"{startup.tuning_programs:,} more only to be tried"] if startup.tuning_programs else []
    if startup.trials:
        parts.append(f"{counted(startup.tuned_kernels, 'kernel')} tuned in {counted(startup.trials, 'trial')}")
    parts += [f"{bytes_text(startup.repacked_bytes)} repacked"] if startup.repacked_bytes else []
    return ", ".join(parts) + (unmeasured(startup.evidence) if startup.programs else "")


def measured_text(measurement: Measurement) -> str:
    if measurement.measured_regions is None:
        return f"nothing on MNN {measurement.mnn}; the finding engine-failure says why"
    differing = sum(row.predicted != row.measured for row in measurement.rasters)
    agreement = counted(differing, "Raster differs", "Rasters differ") if differing else "every Raster agrees"
    counts = f"{counted(measurement.measured_regions, 'region')}, {measurement.predicted_regions:,} predicted"
    text = f"on MNN {measurement.mnn}: {counts}; {agreement}"
    if measurement.measured_bytes is None or measurement.predicted_bytes is None:
        return text
    measured, predicted = bytes_text(measurement.measured_bytes), bytes_text(measurement.predicted_bytes)
    if measurement.memory_backend == "cpu":
        return f"{text}; {measured} on this CPU in floats, {predicted} predicted for ARM"
    return f"{text}; {measured} on {BACKENDS[measurement.memory_backend]}, {predicted} predicted"


def measured_rows(measurement: Measurement) -> list[MeasuredRaster]:
    """Those that differ first, then the largest."""
    return sorted(
        measurement.rasters, key=lambda r: (r.predicted == r.measured, -max(r.predicted or 0, r.measured or 0))
    )
