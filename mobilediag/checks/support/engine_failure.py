"""The installed MNN refused the model, crashed or hung under `--measure`."""

import re
from collections.abc import Iterable

from mobilediag.analysis import Analysis
from mobilediag.results import Finding, Place, Suggestion

RULE = "engine-failure"
_REMEDIES = {
    "failed": "Replace the op that MNN's message names, or export the model with another opset.",
    "crashed": "Look at the other findings first: they cover the graphs that are known to crash MNN.",
    "hung": "Look for a region explosion first. If the model is only large, raise --timeout.",
}


def check(_: Analysis) -> Iterable[Finding]:
    """Nothing in a graph shows this, so `--measure` reports it, with the two functions below."""
    return ()


def failed(analysis: Analysis, release: str, cause: str, outcome: str) -> Finding:
    return Finding(
        RULE,
        "error",
        f"{cause.rstrip('.')}.",
        _places_named(analysis, cause),
        cost=f"An app that links MNN {release} is unlikely to load this model. The counts shown are predictions.",
        releases=(release,),
        suggestion=Suggestion(_REMEDIES[outcome]),
        evidence="run",
    )


def not_measured(why: str) -> Finding:
    return Finding(RULE, "warning", f"The model was not measured: {why}.", cost="The counts shown are predictions.")


def _places_named(analysis: Analysis, message: str) -> list[Place]:
    """The nodes that MNN's message names, by their own name, their output's or an op type that it lacks."""
    words = set(re.findall(r"[^\s,;=\[\]]+", message.partition(": ")[2]))
    if analysis.source is None:
        return [analysis.place(op) for op in analysis.graph.walk() if op.name in words]
    return [
        analysis.place(node)
        for node in analysis.source.nodes.values()
        if not words.isdisjoint([node.name, f"ONNX::{node.op_type}", *(value.name for value in node.outputs)])
    ]
