"""A Slice whose bounds all count from the start of their axes, and stop there, at any size."""

from mobilediag.rewrites.engine.dims import ZERO, DeclinedError, Size, fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.parts.slices import cuts_of


def _from_the_start(bound: Size, length: Size) -> Size:
    if max(bound.samples) < 0:
        return (length + bound).at_least(ZERO)
    if min(bound.samples) < 0:
        raise DeclinedError("a bound counts from the end only at some sizes")
    return bound


def _write(draft: Draft) -> None:
    x, cuts = draft.operand(), cuts_of(draft, as_written=True)
    if any(cut.step != 1 for cut in cuts):
        raise DeclinedError("it has steps")
    starts = tuple(_from_the_start(cut.start, x.shape[cut.axis]) for cut in cuts)
    ends = tuple(_from_the_start(cut.end, x.shape[cut.axis]) for cut in cuts)
    axes, steps = fixed(*(cut.axis for cut in cuts)), fixed(*[1] * len(cuts))
    draft.set_output(draft.add("Slice", [x], draft.expected(), starts=starts, ends=ends, axes=axes, steps=steps))


_SUMMARY = "Add the axis's length to each negative bound, and take at least 0."
REWRITE = Rewrite("forward-bounds", _SUMMARY, {"Slice"}, _write)
