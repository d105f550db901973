"""Tensors too large for the 2-D images in which some backends hold them."""

from collections.abc import Iterator

from mobilediag.analysis import Analysis
from mobilediag.backends.images import Image
from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import shape_text
from mobilediag.checks.cost.islands import first_of_each_node, islands, refusing_releases, traffic_text
from mobilediag.ir.plan import Command
from mobilediag.results import Finding, Place, Suggestion
from mobilediag.target import ALL_BACKENDS

RULE = "image-limit"


def check(analysis: Analysis) -> Iterator[Finding]:
    images = {command: cost.oversized for command, cost in analysis.costs.items() if cost.oversized}
    if not images:
        return
    target, limit = analysis.target, f"{analysis.largest_image:,}"
    buffers = f"Hold tensors in buffers ({ALL_BACKENDS[target.backend].to_buffers})"
    fitting = _fitting_when_smallest(analysis)
    for resized, commands in grouped_by(lambda command: command.op.origin in fitting, images).items():
        hit, upgrade = refusing_releases(analysis, commands)
        places = [_place(analysis, first, images[first]) for first in first_of_each_node(commands)]
        finding = Finding(
            RULE,
            "warning",
            f"A tensor needs an image of more than {limit} pixels a side, "
            f"so {target.label} leaves the ops on it to the CPU.",
            sorted(places, key=lambda place: -place.count),
            unit="pixels",
            cost=traffic_text(commands, islands(analysis)),
            releases=hit,
            suggestion=Suggestion(f"{buffers}.", owner="app").or_else(
                Suggestion(f"Reshape so that batch x height and width x channels / 4 both stay within {limit}.")
            ),
            upgrade=upgrade,
        )
        if resized:
            finding.severity = "error"
            finding.message = f"At these sizes of the free axes, a tensor needs an image of more than {limit} pixels."
            finding.cost = (
                "MNN picks each op's backend when the session is created. Resized to these sizes afterwards, "
                f"{target.label} fails to allocate the image, or gives wrong values."
            )
            finding.suggestion = Suggestion(
                f"{buffers}, or fix the sizes with `mobilediag fix --static`, so that these ops fall back to the CPU.",
                owner="app",
            )
        yield finding


def _place(analysis: Analysis, command: Command, image: Image) -> Place:
    detail = f"{image.contents} {shape_text(image.shape)}: an image of {image.width:,} x {image.height:,}"
    return analysis.place(command.op, count=max(image.width, image.height), detail=detail, mnn_name=command.name)


def _fitting_when_smallest(analysis: Analysis) -> set[str]:
    """The nodes that fit their images at the smallest sizes that the model is found to take."""
    axes = analysis.model.free_axes
    smaller = (analysis.with_sizes({axis: min(axis.size, most) for axis in axes}) for most in (1, 8, 32, 64, 128, 256))
    smallest = next(filter(None, smaller), None) if axes else None
    if smallest is None:
        return set()
    oversized = {command.op.origin for command, cost in smallest.costs.items() if cost.oversized}
    return {command.op.origin for command in analysis.plan.commands} - oversized
