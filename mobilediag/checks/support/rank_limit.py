"""Tensors with more axes than MNN can describe."""

from collections.abc import Iterator, Set
from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import shape_text
from mobilediag.checks.measure import Measure
from mobilediag.checks.upgrades import reach
from mobilediag.geometry import patterns
from mobilediag.ir.nodes import AnyNode, has_shapes, input_shape, output_shape, type_of
from mobilediag.ir.sizes import Shape
from mobilediag.results import Finding, Suggestion
from mobilediag.target.releases import limit


def widest_shape(node: AnyNode) -> Shape:
    return max((value.shape or () for value in (*node.inputs, *node.outputs) if value), key=len, default=())


def exceeds(rank: int, release: str) -> bool:
    return bool(rank > limit("max_rank", release))


def _tile_axes(node: AnyNode) -> int:
    """The length of the list of repeats and lengths that MNN makes for a Tile, in which like neighbours merge."""
    shape, result = input_shape(node), output_shape(node)
    pattern = patterns.tile(shape, tuple(total // size for total, size in zip(result, shape, strict=True)))
    return len(pattern.first.axes) + len(pattern.outer)


def _overflows(axes: int, release: str) -> bool:
    return bool(axes > limit("max_tile_axes", release))


def _tile_findings(analysis: Analysis, tile: AnyNode) -> Iterator[Finding]:
    if _overflows(axes := _tile_axes(tile), analysis.target.mnn):
        hit, upgrade = reach(analysis.target, partial(_overflows, axes))
        yield Finding(
            "rank-limit",
            "error",
            "This Tile's repeats and lengths together are more axes than MNN can hold.",
            [analysis.place(tile, count=axes)],
            unit="axes",
            cost="MNN writes past the end of an array: it crashes, or copies nothing.",
            releases=hit,
            suggestion=Suggestion("Repeat a few axes at a time, with several Tiles."),
            upgrade=upgrade,
        )


def _highest_rank(analysis: Analysis, nodes: Set[str]) -> int:
    results = (value for node in analysis.nodes if node.name in nodes for value in node.outputs)
    return max((len(value.shape or ()) for value in results), default=0)


MEASURE = Measure(_highest_rank)


def _suspects(nodes: list[AnyNode], most: int) -> list[AnyNode]:
    wide = {
        node for node in nodes for value in (*node.inputs, *node.outputs) if value and len(value.shape or ()) > most
    }
    return [node for node in nodes if node in wide or type_of(node) == "Tile"]


def check(analysis: Analysis) -> Iterator[Finding]:
    most = limit("max_rank", analysis.target.mnn)
    for node in analysis.per_model(("ranks", most), lambda: _suspects(analysis.nodes, most)):
        shape = widest_shape(node)
        if len(shape) <= most:
            if type_of(node) == "Tile" and has_shapes(node):
                yield from _tile_findings(analysis, node)
            continue
        hit, upgrade = reach(analysis.target, partial(exceeds, len(shape)))
        squeezed = [size for size in shape if size != 1]
        enough = len(squeezed) <= most
        yield Finding(
            "rank-limit",
            "error",
            f"A tensor has more than the {most} axes that MNN {analysis.target.mnn} can hold.",
            [analysis.place(node, count=len(shape), detail=shape_text(shape))],
            unit="axes",
            cost="The converter or the session fails or crashes.",
            releases=hit,
            suggestion=Suggestion(
                "Drop the axes of size 1."
                if enough
                else "Merge neighbouring axes that stay together, or do the move in several steps of lower rank.",
                f"x = Reshape(x, {shape_text(squeezed)})" if enough else "",
                "x = x.squeeze()" if enough else "x = x.flatten(first, last)",
            ),
            upgrade=upgrade,
        )
