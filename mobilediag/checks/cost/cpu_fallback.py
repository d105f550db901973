"""Commands that the GPU backend refuses, so that the CPU runs them between copies."""

from collections.abc import Iterator
from dataclasses import replace

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import bytes_text, counted, listed
from mobilediag.checks.cost.counting import batches
from mobilediag.checks.cost.islands import (
    any_refused,
    copied_bytes,
    first_of_each_node,
    islands,
    refusing_releases,
    traffic_text,
)
from mobilediag.ir.plan import Command
from mobilediag.results import Finding, Suggestion
from mobilediag.target import BACKENDS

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
    "8-bit": Suggestion("Keep activations in floating point, and quantise only the weights (--weightQuantBits)."),
}
_MOVE_IT = Suggestion("Move this step to the start or the end of the model, or into the app.")


def check(analysis: Analysis) -> Iterator[Finding]:
    refused = [command for command, cost in analysis.costs.items() if cost.refusal and not cost.oversized]
    island_of = islands(analysis) if refused else {}
    for commands in batches(refused, lambda command: analysis.costs[command].refusal, lambda _: 0):
        reason = analysis.costs[commands[0]].refusal
        found = {island_of[command] for command in commands}
        copied = {island: copied_bytes(island.crossings) for island in found}
        places = []
        for first in first_of_each_node(commands):
            island = island_of[first]
            crossings = counted(len(island.downloads) + len(island.uploads), "crossing")
            detail = (
                f"in an island of {counted(len(island.commands), 'command')}: {crossings}, {bytes_text(copied[island])}"
            )
            places.append(analysis.place(first.op, count=copied[island], detail=detail, mnn_name=first.name))
        # An island at either end of the model moves a copy that the app makes anyway; one in the middle stalls the GPU.
        stalls = any(island.downloads and island.uploads for island in found)
        hit, upgrade = refusing_releases(analysis, commands)
        yield Finding(
            RULE,
            "warning" if stalls or sum(copied.values()) >= analysis.thresholds(RULE)["bytes"] else "note",
            f"{analysis.target.label} leaves {reason} to the CPU.",
            sorted(places, key=lambda place: -place.count),
            unit="bytes",
            cost=traffic_text(commands, island_of) + _elsewhere(analysis, commands),
            releases=hit,
            suggestion=next((remedy for phrase, remedy in _REMEDIES.items() if phrase in reason), _MOVE_IT),
            upgrade=upgrade,
        )


def _elsewhere(analysis: Analysis, commands: list[Command]) -> str:
    able = [
        label
        for backend, label in BACKENDS.items()
        if backend != "cpu" and not any_refused(analysis, commands, replace(analysis.target, backend=backend))
    ]
    return f" {listed(able)} can run it." if able else ""
