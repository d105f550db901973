"""The rewrites as advice in a scan."""

from collections.abc import Callable, Sequence

from mobilediag.analysis import Analysis
from mobilediag.phrases import shape_text
from mobilediag.results import Finding, Place, Suggestion
from mobilediag.rewrites import COST_RULES
from mobilediag.rewrites.describe import suggestion
from mobilediag.rewrites.planner import Planner, Verdict

# For causes that no rewrite of the graph removes: what to change in the model, and how in PyTorch.
_HINTS = {
    "Concat": (
        "Each input is a region of its own: compute the parts as one tensor, or join them in groups.",
        "y = f(x)  # on the whole tensor, in place of torch.cat([f(part) for part in parts])",
    ),
    "Conv": (
        "MNN unfolds this convolution into a region for each channel and kernel position. Give it constant weights, "
        "and write a 3-D one as 2-D convolutions with the frames in the batch.",
        "y = conv2d(x.transpose(1, 2).flatten(0, 1))  # for each depth of the kernel, then summed",
    ),
    "ReverseSequence": (
        "Each sequence is a region of its own: reverse with one Gather.",
        "x.gather(1, reversed_index)",
    ),
}


def give_advice(analysis: Analysis, findings: Sequence[Finding]) -> None:
    judge = _judge(analysis)
    for finding in findings:
        advised = False
        for place in finding.places:
            choice, obstacle = judge(place, finding)
            place.count_after_fix = choice.left if choice and not obstacle else None
            if choice and not advised:
                advised, advice = True, suggestion(choice.draft)
                caveat = f" `mobilediag fix` leaves it: {obstacle}." if obstacle and analysis.source else ""
                where = "" if place is finding.places[0] else f" (Shown for {place.node}.)"
                general = finding.suggestion
                hint = f"# or: {general.summary}\n{general.pytorch}" if general and general.pytorch else ""
                finding.suggestion = Suggestion(advice.summary + where + caveat, advice.onnx, advice.pytorch or hint)
            elif not advised and place is finding.places[-1] and finding.rule in COST_RULES:
                finding.suggestion = _general(finding, obstacle)


def _judge(analysis: Analysis) -> Callable[[Place, Finding], Verdict]:
    if source := analysis.source:
        planner = Planner(analysis, source)
        return lambda place, finding: planner.verdict(source.nodes.get(place.node), finding)
    from mobilediag.rewrites.from_mnn import MnnAdviser

    return MnnAdviser(analysis).verdict


def _general(finding: Finding, obstacle: str) -> Suggestion:
    place = finding.places[0]
    op_type = "Conv" if "onv" in place.op_type and place.op_type != "ConvertTensor" else place.op_type
    summary, pytorch = _HINTS.get(op_type, (finding.suggestion.summary if finding.suggestion else "", ""))
    shapes = f"{place.op_type} makes {shape_text(place.output)} from {shape_text(next(iter(place.inputs), None))}"
    return Suggestion(f"{summary} Here {shapes}, and {obstacle}.".strip(), pytorch=pytorch)
