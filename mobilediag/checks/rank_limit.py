"""Tensors with more axes than MNN can describe."""

from collections.abc import Iterator
from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks._subjects import Subject, subjects
from mobilediag.checks._upgrades import limit, reach
from mobilediag.phrases import shape_text
from mobilediag.results import Finding, Suggestion
from mobilediag.sizes import Shape


def widest_shape(subject: Subject) -> Shape:
    return max((value.shape or () for value in (*subject.inputs, *subject.outputs) if value), key=len, default=())


def exceeds(rank: int, release: str) -> bool:
    return bool(rank > limit("max_rank", release))


def check(analysis: Analysis) -> Iterator[Finding]:
    most = limit("max_rank", analysis.target.mnn)
    for subject in subjects(analysis):
        shape = widest_shape(subject)
        if len(shape) <= most:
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
