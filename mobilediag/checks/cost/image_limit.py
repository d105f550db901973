"""Tensors too large for the 2-D images in which some backends hold them."""

from collections.abc import Iterator

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import shape_text
from mobilediag.checks.cost.islands import first_of_each_node, islands, refusing_releases, traffic_text
from mobilediag.results import Finding, Suggestion
from mobilediag.target import ALL_BACKENDS


def check(analysis: Analysis) -> Iterator[Finding]:
    images = {command: cost.oversized for command, cost in analysis.costs.items() if cost.oversized}
    if not images:
        return
    places = []
    for first in first_of_each_node(images):
        image = images[first]
        detail = f"{image.contents} {shape_text(image.shape)}: an image of {image.width:,} x {image.height:,}"
        places.append(
            analysis.place(first.op, count=max(image.width, image.height), detail=detail, mnn_name=first.name)
        )
    hit, upgrade = refusing_releases(analysis, list(images))
    buffers = ALL_BACKENDS[analysis.target.backend].to_buffers
    yield Finding(
        "image-limit",
        "warning",
        f"A tensor needs an image of more than {analysis.largest_image:,} pixels a side, "
        f"so {analysis.target.label} leaves the ops on it to the CPU.",
        sorted(places, key=lambda place: -place.count),
        unit="pixels",
        cost=traffic_text(list(images), islands(analysis)),
        releases=hit,
        suggestion=Suggestion(
            f"Hold tensors in buffers ({buffers}), or reshape so that batch x height and width x channels / 4 "
            f"both stay within {analysis.largest_image:,}."
        ),
        upgrade=upgrade,
    )
