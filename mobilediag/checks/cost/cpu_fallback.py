"""Commands that the GPU backend refuses, so that the CPU runs them between copies."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from mobilediag.analysis import Analysis
from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import bytes_text, counted, listed
from mobilediag.checks.cost.islands import (
    Island,
    any_refused,
    copied_bytes,
    islands,
    refusing_releases,
    traffic_text,
)
from mobilediag.checks.measure import Measure
from mobilediag.ir.plan import Command
from mobilediag.results import Finding, Place, Suggestion
from mobilediag.target import ALL_BACKENDS

RULE = "cpu-fallback"
# By a phrase of the refusal.
_REMEDIES = {
    "ERF": Suggestion(
        "Use the tanh form of GELU, or approximate Erf.",
        "y = Tanh(Mul(x, Add(1.1284, Mul(0.1009, Mul(x, x)))))",
        'F.gelu(x, approximate="tanh")',
    ),
    "GELU_STANDARD": Suggestion("Use the tanh form of GELU.", pytorch='F.gelu(x, approximate="tanh")'),
    "ASIN": Suggestion("Write it with Atan.", "y = Atan(Div(x, Sqrt(Sub(1, Mul(x, x)))))"),
    "ACOS": Suggestion("Write it with Atan.", "y = Sub(1.5708, Atan(Div(x, Sqrt(Sub(1, Mul(x, x))))))"),
    "LOGICALOR": Suggestion("Take the larger of the two masks.", "y = Max(a, b)", "torch.maximum(a.int(), b.int())"),
    "LOGICALXOR": Suggestion("Compare the two masks.", "y = Not(Equal(a, b))", "a != b"),
    "with rounding": Suggestion(
        "Round down, as PyTorch's nearest mode does.",
        'y = Resize<mode="nearest", nearest_mode="floor", coordinate_transformation_mode="asymmetric">(x, ...)',
        'F.interpolate(x, ..., mode="nearest")',
    ),
    "cubic": Suggestion("Resize linearly.", 'y = Resize<mode="linear">(x, ...)', 'F.interpolate(x, mode="bilinear")'),
    "Softmax": Suggestion(
        "Reshape to three axes around it.",
        "y = Reshape(Softmax<axis=1>(Reshape(x, [before, axis, after])), shape)",
        "x.reshape(before, axis, after).softmax(1).reshape(x.shape)",
    ),
    "at run time": Suggestion("Fold the weights into constants before exporting, or write the product as a MatMul."),
    "cumulative": Suggestion(
        "Multiply by a constant triangle of ones.", "y = MatMul(x, triangle)", "x @ torch.ones(n, n).triu()"
    ),
    "scatter": Suggestion("Build the result with Concat or Where, not by assigning into a slice."),
    "several commands": Suggestion("Expand the smaller operand first, so that the broadcast is one command."),
    "TopKV2": Suggestion("Return the scores, and pick the best in the app."),
    **dict.fromkeys(
        ("8-bit", "Int8", "DynamicQuant"),
        Suggestion("Keep activations in floating point, and quantise only the weights (--weightQuantBits)."),
    ),
}
_MOST_REASONS = 3


def check(analysis: Analysis) -> Iterator[Finding]:
    """One finding for the whole model, since the app makes one choice: where to run it."""
    commands = [command for command, cost in analysis.costs.items() if cost.refusal and not cost.oversized]
    if not commands:
        return
    island_of = islands(analysis)
    copied = {island: copied_bytes(island.crossings) for island in {island_of[command] for command in commands}}
    reasons = [reason for reason, _ in Counter(analysis.costs[command].refusal for command in commands).most_common()]
    places = [
        _place(analysis, of_node, island_of, copied)
        for of_node in grouped_by(lambda command: command.op.origin, commands).values()
    ]
    # An island at either end of the model moves a copy that the app makes anyway; one in the middle stalls the GPU.
    stalls = any(island.downloads and island.uploads for island in copied)
    hurts = stalls or sum(copied.values()) >= analysis.thresholds(RULE)["bytes"]
    able = _able_backends(analysis, commands)
    hit, upgrade = refusing_releases(analysis, commands)
    yield Finding(
        RULE,
        "warning" if hurts else "note",
        f"{analysis.target.label} leaves {listed(reasons, _MOST_REASONS)} to the CPU.",
        sorted(places, key=lambda place: -place.count),
        unit="bytes",
        cost=traffic_text(commands, island_of) + (f" {listed(able)} can run all of it." if able else ""),
        releases=hit,
        suggestion=_remedy(reasons, able, hurts),
        upgrade=upgrade,
    )


def _place(
    analysis: Analysis, commands: Sequence[Command], island_of: dict[Command, Island], copied: dict[Island, int]
) -> Place:
    worst = max(commands, key=lambda command: copied[island_of[command]])
    island = island_of[worst]
    detail = (
        f"{analysis.costs[worst].refusal}, in an island of {counted(len(island.commands), 'command')}: "
        f"{counted(len(island.crossings), 'crossing')}, {bytes_text(copied[island])}"
    )
    return analysis.place(worst.op, count=copied[island], detail=detail, mnn_name=worst.name)


def _able_backends(analysis: Analysis, commands: list[Command]) -> list[str]:
    """The GPU backends of the same phones that refuse none of the commands."""
    platforms = set(ALL_BACKENDS[analysis.target.backend].platforms)
    return [
        backend.label
        for name, backend in ALL_BACKENDS.items()
        if name != "cpu"
        and platforms.intersection(backend.platforms)
        and not any_refused(analysis, commands, replace(analysis.target, backend=name))
    ]


def _remedy(reasons: Sequence[str], able: Sequence[str], hurts: bool) -> Suggestion:
    found = [next((remedy for phrase, remedy in _REMEDIES.items() if phrase in reason), None) for reason in reasons]
    remedies = [remedy for remedy in dict.fromkeys(found) if remedy]
    if all(found) and len(remedies) == 1:
        return remedies[0]
    if not hurts:
        return Suggestion("Leave it: it lies at the start or the end of the model, where data crosses anyway.")
    if able:
        return Suggestion(f"Run the model on {' or '.join(able)}.", owner="app")
    otherwise = [] if all(found) else ["Time the model on the CPU backend too, which has no crossings."]
    return Suggestion(" ".join([*(remedy.summary for remedy in remedies), *otherwise]))


def nodes_without_kernel(analysis: Analysis) -> set[str]:
    """Those that fall back at any shape."""
    return {command.op.origin for command, cost in analysis.costs.items() if cost.refusal == command.type}


def _written_on_cpu(analysis: Analysis, nodes: Set[str]) -> int:
    refused = (command for command, cost in analysis.costs.items() if cost.refusal and nodes & {*command.nodes})
    return copied_bytes({tensor for command in refused for tensor in command.outputs})


MEASURE = Measure(_written_on_cpu)
