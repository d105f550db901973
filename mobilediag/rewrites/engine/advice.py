"""The rewrites as advice in a scan."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import counted, listed, printable, shape_text
from mobilediag.checks import is_about_cost, measure_of, rewrites_for
from mobilediag.checks.cost.cpu_fallback import RULE as FALLBACK
from mobilediag.ir.nodes import attributes, operand
from mobilediag.results import Finding, Place, Suggestion
from mobilediag.rewrites.engine.describe import form, suggestion
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.lookup import find_rewrite
from mobilediag.rewrites.engine.planner import Planner, Proposal

_UNFOLDED = "MNN unfolds this convolution into a region for each channel and kernel position."
# For causes that no rewrite of the graph removes: what to change in the model, and how in PyTorch.
_HINTS = {
    "Concat": (
        "Each input is a region of its own: compute the parts as one tensor, or join them in groups.",
        "y = f(x)  # on the whole tensor, in place of torch.cat([f(part) for part in parts])",
    ),
    "3-D convolution": (
        f"{_UNFOLDED} Write it as 2-D convolutions with the frames in the batch.",
        "y = conv2d(x.transpose(1, 2).flatten(0, 1))  # for each depth of the kernel, then summed",
    ),
    "computed weights": (f"{_UNFOLDED} Give it constant weights.", ""),
    "groups": (
        "MNN splits this convolution into one for each group. Use fewer groups, or one for each output channel.",
        "",
    ),
    "ReverseSequence": (
        "Each sequence is a region of its own: reverse with one Gather.",
        "x.gather(1, reversed_index)",
    ),
}
_CONVOLUTIONS = frozenset(
    {"Conv", "ConvTranspose", "Convolution", "Convolution3D", "ConvolutionDepthwise", "ConvTranspose3D",
     "Deconvolution"}
)  # fmt: skip
_MOST_CHANGES = 4  # that are spelled out for one finding
_MOST_NAMED = 12  # nodes, for each of them


class _Change(NamedTuple):
    """The same steps at one or more places."""

    rewrite: str
    draft: Draft
    obstacle: str
    nodes: list[str]


def add_advice(analysis: Analysis, findings: Sequence[Finding]) -> None:
    propose = _proposer(analysis)
    for finding in findings:
        changes: dict[Hashable, _Change] = {}
        obstacles = []
        for place in finding.places:
            choice, obstacle = propose(place, finding)
            place.count_after_fix = choice.left if choice and not obstacle else None
            obstacles.append(obstacle)
            if choice:
                change = _Change(choice.rewrite, choice.draft, obstacle if analysis.source else "", [])
                changes.setdefault((form(choice.draft), change.obstacle), change).nodes.append(place.node)
        if finding.rule == FALLBACK and (any(obstacles) or not changes):
            _mention_fix(finding, obstacles.count(""))
        elif (measure := measure_of(finding.rule)) and measure.whole and (own := finding.suggestion):
            if changes:  # one more remedy beside the rule's own
                finding.suggestion = _suggested(finding, list(changes.values())).or_else(own)
        elif changes:
            advice, own = _suggested(finding, list(changes.values())), finding.suggestion
            # What `fix` leaves still needs the remedy that the app has.
            finding.suggestion = advice.or_else(own) if own and own.owner == "app" and any(obstacles) else advice
        elif obstacles and is_about_cost(finding.rule):
            finding.suggestion = _general(analysis, finding, obstacles[0])
        elif obstacles and not finding.suggestion:
            rewrites = [find_rewrite(name) for name in rewrites_for(finding)]
            summary = next(
                (each for each in rewrites if finding.places[0].op_type in each.op_types), rewrites[0]
            ).summary
            finding.suggestion = Suggestion(f"{summary} `mobilediag fix` leaves it: {obstacles[0]}.")


def _mention_fix(finding: Finding, cured: int) -> None:
    """While some of the model stays on the CPU, the rule's own conclusion stands."""
    if cured and (advice := finding.suggestion):
        moved = f"`mobilediag fix` moves {cured:,} of the {counted(len(finding.places), 'node')} to the GPU."
        finding.suggestion = replace(advice, summary=f"{advice.summary} {moved}")


def _suggested(finding: Finding, changes: list[_Change]) -> Suggestion:
    """Steps hold one place's numbers, so unless they suit every place they say which ones they are for."""
    shown, general = changes[:_MOST_CHANGES], finding.suggestion
    advice = [suggestion(change.draft) for change in shown]
    sentences = [_summary(name, alike) for name, alike in grouped_by(lambda change: change.rewrite, shown).items()]
    onnx, pytorch = advice[0].onnx, advice[0].pytorch
    covered = sum(len(change.nodes) for change in shown)
    if len(changes) > 1 or covered < len(finding.places):
        titles = [_title(change.nodes) for change in shown]
        onnx = "\n".join(f"{title}\n{each.onnx}" for title, each in zip(titles, advice, strict=True))
        pytorch = "\n".join(
            f"{title}\n{each.pytorch}" for title, each in zip(titles, advice, strict=True) if each.pytorch
        )
        sentences.append("The steps hold only at the places that they name.")
    if unshown := sum(len(change.nodes) for change in changes[_MOST_CHANGES:]):
        sentences.append(f"Those for {counted(unshown, 'more place')} differ.")
    for obstacle in dict.fromkeys(change.obstacle for change in shown if change.obstacle):
        nodes = [node for change in changes if change.obstacle == obstacle for node in change.nodes]
        which = "it" if len(nodes) == len(finding.places) else listed(nodes, 3)
        sentences.append(f"`mobilediag fix` leaves {which}: {obstacle}.")
    hint = f"# or: {general.summary}\n{general.pytorch}" if general and general.pytorch else ""
    return Suggestion(" ".join(sentences), onnx, pytorch or hint)


def _summary(rewrite: str, changes: list[_Change]) -> str:
    """One sentence for a rewrite: its general one, unless every place words it alike."""
    first, *others = {change.draft.summary for change in changes}
    return find_rewrite(rewrite).summary if others else first


def _title(nodes: list[str]) -> str:
    names = list(map(printable, nodes[:_MOST_NAMED]))
    if len(nodes) > _MOST_NAMED:
        names.append(f"and {len(nodes) - _MOST_NAMED:,} more")
    return "# at " + "\n#    ".join(names)


def _proposer(analysis: Analysis) -> Callable[[Place, Finding], Proposal]:
    if source := analysis.source:
        planner = Planner(analysis, source)
        return lambda place, finding: planner.propose(source.nodes.get(place.node), finding)
    from mobilediag.rewrites.engine.from_mnn import MnnAdviser

    return MnnAdviser(analysis).propose


def _cause(analysis: Analysis, place: Place) -> str:
    """The key of the hint for a place."""
    if place.op_type not in _CONVOLUTIONS:
        return place.op_type
    if len(place.output or ()) == 5:
        return "3-D convolution"
    node = analysis.source.nodes.get(place.node) if analysis.source else None
    weights = node and operand(node, 1)
    if node and weights and weights.constant:
        return "groups" if attributes(node).get("group", 1) > 1 else ""
    return "computed weights" if len(place.inputs) > 1 else ""


def _general(analysis: Analysis, finding: Finding, obstacle: str) -> Suggestion:
    place = finding.places[0]
    summary, pytorch = _HINTS.get(
        _cause(analysis, place), (finding.suggestion.summary if finding.suggestion else "", "")
    )
    shapes = f"{place.op_type} makes {shape_text(place.output)} from {shape_text(next(iter(place.inputs), None))}"
    return Suggestion(f"{summary} Here {shapes}, and {obstacle}.".strip(), pytorch=pytorch)
