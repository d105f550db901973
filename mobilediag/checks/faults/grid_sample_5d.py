"""A GridSample over volumes, on a backend whose only kernel is for planes."""

from collections.abc import Iterator

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import shape_text
from mobilediag.checks.nodes import input_shape, subjects, type_of
from mobilediag.checks.upgrades import limit, reach
from mobilediag.results import Finding, Suggestion


def check(analysis: Analysis) -> Iterator[Finding]:
    target = analysis.target

    def lacks_kernel(release: str) -> bool:
        return target.backend not in limit("grid_sample_5d", release)

    for subject in subjects(analysis) if lacks_kernel(target.mnn) else ():
        shape = input_shape(subject) if type_of(subject) == "GridSample" else ()
        if len(shape) == 5:
            hit, upgrade = reach(target, lacks_kernel)
            planes = shape_text((*shape[:2], shape[2] * shape[3], shape[4]))
            yield Finding(
                "grid-sample-5d",
                "error",
                f"{target.label} has no kernel for a GridSample of five axes, and runs the one for four.",
                [analysis.place(subject, detail=shape_text(shape))],
                cost="Wrong values, with no error from MNN and no fallback to the CPU.",
                releases=hit,
                suggestion=Suggestion(
                    "Stack the depth planes into one image, sample the two nearest with 2-D GridSamples, and blend.",
                    f"x = Reshape(x, {planes})",
                    "x = x.flatten(2, 3)",
                ),
                upgrade=upgrade,
            )
