"""Inputs and outputs that the app must pack or unpack, since the file holds them as NC4HW4."""

from collections.abc import Iterator

from mobilediag.analysis import Analysis
from mobilediag.backends.packing import PACK, extent
from mobilediag.base.phrases import shape_text
from mobilediag.checks.upgrades import reach
from mobilediag.convert import converter_traits
from mobilediag.ir.graph import Tensor
from mobilediag.results import Finding, Place, Suggestion

RULE = "packed-tensor"


def _is_reordered(tensor: Tensor) -> bool:
    """Packing moves nothing in one pixel of one image, nor where a pixel's channels are whole packs."""
    batch, channels, pixels = extent(tensor)
    return tensor.layout == "NC4HW4" and (pixels > 1 or (batch > 1 and channels != PACK))


def check(analysis: Analysis) -> Iterator[Finding]:
    graph, target = analysis.graph, analysis.target
    outputs = {value.name for value in analysis.model.graph.outputs}
    places = [
        Place(tensor.name, role, output=tensor.shape, detail=f"{role} {shape_text(tensor.shape)}")
        for role, tensors in (
            ("input", graph.inputs),
            ("output", [each for each in graph.outputs if each.name in outputs]),
        )
        for tensor in tensors
        if _is_reordered(tensor)
    ]
    if not places:
        return
    hit, upgrade = target.judged_releases, ""
    if analysis.source:
        hit, upgrade = reach(target, lambda release: not converter_traits(target.on_release(release)).keeps_io_layout)
    # Converters that pack by default do so for every CNN, and an option turns it off, so the model is not at fault.
    asked = bool(analysis.source) and target.conversion.keep_input_format is not None
    by_default = bool(analysis.source and upgrade) and not asked
    cure = "Convert with --keepInputFormat=1."
    if asked or not analysis.source:
        cure += " From 2.9.0 that is the default, and the converter takes the bare option, =true and ' 1' for 0."
    yield Finding(
        RULE,
        "note" if by_default else "error",
        "An input or output is packed as NC4HW4, not in the order of the ONNX model.",
        places,
        cost="An app that writes or reads its memory as NCHW gets scrambled values, with no error from MNN.",
        releases=hit,
        suggestion=Suggestion(
            f"{cure} Or let MNN do the packing, through copyFromHostTensor and "
            "copyToHostTensor with a CAFFE tensor, or _Convert in the Module API, and then ignore this rule.",
            owner="app",
        ),
        upgrade=upgrade,
    )
