"""Tensors with more axes than MNN can describe."""

from collections.abc import Iterator
from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import shape_text
from mobilediag.checks.nodes import Subject, has_shapes, input_shape, output_shape, subjects, type_of
from mobilediag.checks.upgrades import limit, reach
from mobilediag.geometry import patterns
from mobilediag.ir.sizes import Shape
from mobilediag.results import Finding, Suggestion


def widest_shape(subject: Subject) -> Shape:
    return max((value.shape or () for value in (*subject.inputs, *subject.outputs) if value), key=len, default=())


def exceeds(rank: int, release: str) -> bool:
    return bool(rank > limit("max_rank", release))


def _tile_axes(subject: Subject) -> int:
    """The length of the list of repeats and lengths that MNN makes for a Tile, in which like neighbours merge."""
    shape, result = input_shape(subject), output_shape(subject)
    pattern = patterns.tile(shape, tuple(total // size for total, size in zip(result, shape, strict=True)))
    return len(pattern.first.axes) + len(pattern.outer)


def _overflows(axes: int, release: str) -> bool:
    return bool(axes > limit("max_tile_axes", release))


def _tile_findings(analysis: Analysis, tile: Subject) -> Iterator[Finding]:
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


def check(analysis: Analysis) -> Iterator[Finding]:
    most = limit("max_rank", analysis.target.mnn)
    for subject in subjects(analysis):
        shape = widest_shape(subject)
        if len(shape) <= most:
            if type_of(subject) == "Tile" and has_shapes(subject):
                yield from _tile_findings(analysis, subject)
            continue
        hit, upgrade = reach(analysis.target, partial(exceeds, len(shape)))
        squeezed = [size for size in shape if size != 1]
        enough = len(squeezed) <= most
        yield Finding(
            "rank-limit",
            "error",
            f"A tensor has more than the {most} axes that MNN {analysis.target.mnn} can hold.",
            [analysis.place(subject, count=len(shape), detail=shape_text(shape))],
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
