"""The pictures that follow a run from start to end, drawn in a square of 100 that the page stretches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import ceil, log10
from typing import TYPE_CHECKING, NamedTuple

from mobilediag.base.phrases import bytes_text, counted, listed, shape_text
from mobilediag.report import wording
from mobilediag.results import LiveBlock, Memory, Stretch

if TYPE_CHECKING:  # a scan has no use for that module
    from mobilediag.run_results import InnerError

_COLUMNS = 300  # a longer series keeps the highest value of each column
_DECADES = 6  # of the scale of errors, which ends at 100%


class Row(NamedTuple):
    name: str
    figure: str
    about: str


@dataclass
class Plot:
    title: str
    caption: str
    ticks: Sequence[tuple[float, str]]  # heights from 0 to 1, with their labels
    line: str = ""  # SVG paths, as the next two
    area: str = ""
    alarm: str = ""  # an area in the colour of a warning
    mark: tuple[float, float] | None = None  # from 0 to 1, across and up
    mark_level: str = "note"
    notes: Sequence[str] = ()
    rows_title: str = ""
    rows: Sequence[Row] = ()


def _staircase(heights: Sequence[float]) -> str:
    width = ceil(len(heights) / _COLUMNS)
    columns = [max(heights[start : start + width]) for start in range(0, len(heights), width)]
    steps = (f"V{100 - 100 * height:.1f}H{100 * (n + 1) / len(columns):.1f}" for n, height in enumerate(columns))
    return f"M0 {100 - 100 * columns[0]:.1f}{''.join(steps)}"


def _curve(title: str, caption: str, ticks: Sequence[tuple[float, str]], heights: Sequence[float], at: int) -> Plot:
    line = _staircase(heights)
    return Plot(title, caption, ticks, line, f"{line}V100H0z", mark=((at + 0.5) / len(heights), heights[at]))


def memory_use(memory: Memory) -> Plot:
    """What is in use as an area, under the line of what MNN has taken from the system."""
    points, top = memory.timeline, memory.session_bytes
    in_use = [min((memory.weights + point.live) / top, 1) for point in points]
    caption = f"Shaded is what is in use, with {bytes_text(memory.weights)} of weights. The line is what MNN holds."
    if memory.evidence == "source":
        caption += " Read from MNN's source, not measured."
    title = f"Memory: {wording.peak_text(memory)} at the peak"
    ticks = [(1, bytes_text(top)), (0.5, bytes_text(top // 2)), (0, "0")]
    plot = _curve(title, caption, ticks, in_use, in_use.index(max(in_use)))
    plot.line = _staircase([min((memory.weights + point.held) / top, 1) for point in points])
    plot.notes = wording.growth_sentences(memory.growth)
    plot.rows_title = "What is in use at the dot"
    plot.rows = [Row(block.name, bytes_text(block.bytes), _about(block)) for block in memory.largest]
    return plot


def _about(block: LiveBlock) -> str:
    return f"{shape_text(block.shape) if block.kind == 'tensor' else 'Scratch'} at {block.node}"


def placement(stretches: Sequence[Stretch]) -> Plot:
    """Two lanes, with a block in the one that runs each stretch."""
    total = sum(stretch.commands for stretch in stretches)
    ends = accumulate(stretch.commands for stretch in stretches)
    blocks: dict[bool, dict[str, None]] = {False: {}, True: {}}
    for stretch, end in zip(stretches, ends, strict=True):
        width = max(100 * stretch.commands / total, 0.6 if stretch.on_cpu else 0.1)  # one command must stay visible
        left = min(100 * (end - stretch.commands) / total, 100 - width)
        blocks[stretch.on_cpu][f"M{left:.1f} {56 if stretch.on_cpu else 6}h{width:.1f}v38h-{width:.1f}z"] = None
    on_cpu = [stretch for stretch in stretches if stretch.on_cpu]
    caption = f"{sum(stretch.commands for stretch in on_cpu):,} of the model's {counted(total, 'step')} run on the CPU."
    if changes := len(stretches) - 1:
        caption += f" A run changes sides {counted(changes, 'time')}, and waits at each change."
    plot = Plot("Where it runs", caption, [(0.75, "GPU"), (0.25, "CPU")], rows_title="The parts on the CPU")
    plot.area, plot.alarm = "".join(blocks[False]), "".join(blocks[True])
    plot.rows = [
        Row(stretch.node, counted(stretch.commands, "step"), listed(stretch.op_types, 2)) for stretch in on_cpu
    ]
    return plot


def error_growth(errors: Sequence["InnerError"], blamed: Sequence[str]) -> Plot:
    """On a scale of powers of ten. What is NaN, infinite or of another shape lies at the top."""
    shares = [1 if each.error is None else min(each.error, 1) for each in errors]
    heights = [max(1 + log10(share) / _DECADES, 0) if share else 0 for share in shares]
    rises = [after - before for before, after in zip([0, *heights], heights, strict=False)]
    at = next((n for n, each in enumerate(errors) if each.node in blamed), rises.index(max(rises)))
    ticks = [(1 - power / _DECADES, f"{100 / 10**power:g}%") for power in range(0, _DECADES + 1, 2)]
    there = "wholly wrong" if shares[at] == 1 else f"off by {100 * shares[at]:.2g}% of its largest value"
    caption = f"How far each step's result is from the right one. At the dot, {errors[at].node} is {there}."
    return replace(_curve("Where the error starts", caption, ticks, heights, at), mark_level="error")
