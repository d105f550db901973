"""A convolution on bands of rows. Winograd's scratch is then that of one band."""

from mobilediag.ir.onnx_window import windows
from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Size, fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given, optional
from mobilediag.rewrites.parts.pads import forward_pads
from mobilediag.rewrites.parts.pieces import COUNTS, in_pieces, spare


def _write(draft: Draft, count: int) -> None:
    x, shape, pads = given(draft), draft.expected(), forward_pads(draft)
    window, axes = windows(draft.node)[0], x.rank - 2
    stride, span, before, after = fixed(window.stride, window.span, pads[0], pads[axes])
    if max(pads[0], pads[axes]) >= window.span:
        raise DeclinedError("a band could lie wholly in its padding")
    height = (x.shape[2] + before + after - span) // stride + ONE
    if height.free:
        x, before = x.pad(2, before, after + spare(height, count) * stride), Size((0,))
    attrs = {name: value for name, value in draft.node.attrs.items() if name != "auto_pad"}
    operands = [given(draft, 1), optional(draft, 2)]

    def band(start: Size, rows: Size) -> Tensor:
        first, length = start * stride - before, (rows - ONE) * stride + span
        top, bottom = (0, 0) if height.free else (max(-first.now, 0), max((first + length - x.shape[2]).now, 0))
        part = x.narrow(2, first + Size((top,)), length - Size((top + bottom,)))
        own_pads = [top, *pads[1:axes], bottom, *pads[axes + 1 :]]
        return part.op("Conv", operands, (*shape[:2], rows, *shape[3:]), attrs | {"pads": own_pads})

    in_pieces(height, count, 2, band).output()
    draft.exact = False


REWRITE = Rewrite(
    "convolve-bands", "Convolve overlapping bands of rows one after another, and join them.", {"Conv"}, _write, COUNTS
)
