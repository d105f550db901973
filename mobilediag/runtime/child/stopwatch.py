"""Timing a sequence of steps, over and over."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mobilediag.run_results import Timing

Steps = Mapping[str, Callable[[], object]]


def time_once(steps: Steps) -> dict[str, float]:
    """Milliseconds by step."""
    times = {}
    for name, step in steps.items():
        start = time.perf_counter()
        step()
        times[name] = (time.perf_counter() - start) * 1000
    return times


def time_repeatedly(steps: Steps, warmup: int, runs: int) -> dict[str, Timing]:
    """By step, and their "total"."""
    return summarise([time_once(steps) for _ in range(warmup + runs)][warmup:])


def summarise(laps: Sequence[Mapping[str, float]]) -> dict[str, Timing]:
    samples = {name: [lap[name] for lap in laps] for name in laps[0]} | {"total": [sum(lap.values()) for lap in laps]}
    return {name: Timing(*map(float, np.percentile(values, (50, 10, 90)))) for name, values in samples.items()}
