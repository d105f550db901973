"""A session that takes more memory than a phone gives an app, or a buffer too large for MNN's 32-bit sizes."""

from collections import Counter
from collections.abc import Iterator, Set

from mobilediag.analysis import Analysis
from mobilediag.backends.memory import Block, Footprint
from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import bytes_text, listed, shape_text
from mobilediag.checks.cost.counting import growth, severity_of
from mobilediag.checks.cost.memory_remedies import remedy
from mobilediag.checks.measure import Measure
from mobilediag.ir.plan import Command
from mobilediag.results import Finding, LiveBlock, Place, Severity

RULE = "memory"
_MB = 10**6
_INT32_END = 2**31
_MOST_PLACES = 64


def check(analysis: Analysis) -> Iterator[Finding]:
    held, target = analysis.memory, analysis.target
    if level := severity(analysis):
        bound = "at least " if analysis.plan.skipped else ""
        parts = {"weights": held.weights, "activations": held.activations, "scratch": held.scratch}
        peak = [f"{_block_text(block)} ({bytes_text(block.bytes)})" for block in live_at_peak(analysis, 3)]
        yield Finding(
            RULE,
            level,
            f"The session takes {bound}{bytes_text(held.session_bytes)} on {target.label}: "
            f"{listed([f'{bytes_text(size)} of {part}' for part, size in parts.items() if size])}.",
            _heaviest(analysis),
            unit="MB",
            cost=f"Live at the peak: {listed(peak)}." if 2 * held.weights < held.session_bytes else "",
            releases=(target.mnn,) if target.pinned else (),
            growth=growth_lines(analysis),
            suggestion=remedy(analysis),
            evidence=held.evidence,
        )
    if oversized := _oversized(held):
        yield Finding(
            RULE,
            "error",
            f"A single buffer takes 2 GiB or more on {target.label}, and MNN works out sizes in 32 bits.",
            [_oversized_place(analysis, blocks[0]) for blocks in grouped_by(_origin, oversized).values()],
            unit="MB",
            cost="The size overflows, so MNN fails to resize the session, crashes, or gives wrong values.",
            releases=(target.mnn,) if target.pinned else (),
            suggestion=None if level else remedy(analysis),
        )


def severity(analysis: Analysis) -> Severity | None:
    return severity_of(analysis.memory.session_bytes, analysis.thresholds(RULE))


def _block_text(block: LiveBlock) -> str:
    return f"a tensor {shape_text(block.shape)}" if block.kind == "tensor" else block.name


def _origin(block: Block) -> str:
    return block.command.op.origin


def _oversized(held: Footprint) -> list[Block]:
    return sorted((block for block in held.blocks if block.largest >= _INT32_END), key=lambda block: -block.largest)


def _oversized_place(analysis: Analysis, block: Block) -> Place:
    what = f"tensor {shape_text(block.tensor.shape)}" if block.tensor else block.purpose
    detail, command = f"{what}: {block.largest:,} bytes", block.command
    return analysis.place(command.op, count=block.largest // _MB, detail=detail, mnn_name=command.name)


def _heaviest(analysis: Analysis) -> list[Place]:
    """The nodes with the largest weights where those are most of the memory, and otherwise those that need the most."""
    held = analysis.memory
    by_weights = 2 * held.weights >= held.session_bytes
    needs: Counter[Command] = held.weights_of if by_weights else held.needs
    places: dict[str, Place] = {}
    ranked = needs.most_common()
    for command, size in ranked:
        if 2 * size < ranked[0][1] or len(places) == _MOST_PLACES:
            break
        if command.op.origin not in places:
            detail = f"{bytes_text(size)} of {'weights' if by_weights else 'operands and scratch'}"
            count = size // _MB
            places[command.op.origin] = analysis.place(command.op, count=count, detail=detail, mnn_name=command.name)
    return list(places.values())


def live_at_peak(analysis: Analysis, most: int) -> list[LiveBlock]:
    """The largest first. The scratch of one command counts as one."""
    groups = grouped_by(lambda block: block if block.tensor else block.command, analysis.memory.at_peak).values()
    sized = sorted(((sum(block.size for block in group), group[0]) for group in groups), key=lambda pair: -pair[0])
    return [_live_block(analysis, block, size) for size, block in sized[:most] if size]


def _live_block(analysis: Analysis, block: Block, size: int) -> LiveBlock:
    place, tensor = analysis.place(block.command.op), block.tensor
    if tensor is None:
        return LiveBlock(block.purpose, "scratch", size, place.node, place.op_type, None, place.module)
    return LiveBlock(tensor.name, "tensor", size, place.node, place.op_type, tensor.shape, place.module)


def growth_lines(analysis: Analysis) -> list[str]:
    return growth(analysis, lambda each: each.memory.session_bytes, bytes_text)


def _largest(analysis: Analysis, nodes: Set[str]) -> int:
    return max((size for command, size in analysis.memory.needs.items() if nodes & {*command.nodes}), default=0) // _MB


def _severities(analysis: Analysis) -> list[Severity | None]:
    return [severity(analysis), "error" if _oversized(analysis.memory) else None]


MEASURE = Measure(_largest, _severities, lambda analysis: analysis.memory.session_bytes)
