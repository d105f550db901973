"""Axes that a model declares free, though it takes only one size of them."""

from collections.abc import Callable, Iterator, Sequence

from mobilediag.analysis import Analysis
from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import listed
from mobilediag.errors import MobilediagError
from mobilediag.ir.nodes import AnyNode, type_of
from mobilediag.ir.sizes import FreeAxis, ShapesDontFitError, resized
from mobilediag.results import Finding, Suggestion

RULE = "frozen-axis"
# Doubling keeps multiples and sums of axes. Halving suits a size that is already the largest that a table allows.
# None gives 1, which would broadcast against any constant.
_CHANGES: tuple[Callable[[int], int], ...] = (
    lambda size: size * 2 or 1, lambda size: size // 2 if size > 3 else 5, lambda size: size + 1,
    lambda size: size + 32,
)  # fmt: skip
_MOST_TRIED_ALONE = 8  # each costs a few more readings of the model
_FIX_CHANNELS = frozenset(
    {"Conv", "ConvTranspose", "BatchNormalization", "InstanceNormalization", "Convolution", "ConvolutionDepthwise"}
    | {"Deconvolution", "DeconvolutionDepthwise", "Convolution3D", "Scale"}
)
_FIX_FEATURES = frozenset({"MatMul", "Gemm", "LSTM", "GRU", "RNN", "LayerNormalization", "BatchMatMul", "LayerNorm"})


def _by_refusing_node(analysis: Analysis) -> dict[AnyNode | None, list[FreeAxis]]:
    by_node: dict[AnyNode | None, list[FreeAxis]] = {}
    for axes in _frozen(analysis):
        node = _refusing_node(analysis, axes)
        if not _fixed_by_weights(analysis, axes, node):
            by_node.setdefault(node, []).extend(axes)
    return by_node


def check(analysis: Analysis) -> Iterator[Finding]:
    for node, axes in analysis.per_model(RULE, lambda: _by_refusing_node(analysis)).items():
        sizes = listed([f"{axis.name}={axis.size}" for axis in axes])
        yield Finding(
            RULE,
            "error",
            f"The model declares {listed([axis.name for axis in axes])} free, but takes only {sizes}.",
            [analysis.place(node, detail="its shapes fit at no other size that was tried")] if node else [],
            cost="At any other size the session can't be resized, or gives wrong values.",
            releases=analysis.target.judged_releases,
            suggestion=Suggestion(
                "Take that size from the tensor's shape in the model's code, and export again. If the app needs no "
                "other size, declare it fixed with `mobilediag fix --static`.",
                pytorch="x.reshape(x.size(0), -1)  # not int(x.size(0)), len(x) or a number",
            ),
        )


def _moves(analysis: Analysis, axes: Sequence[FreeAxis]) -> bool:
    return any(analysis.with_sizes({axis: change(axis.size) for axis in axes}) for change in _CHANGES)


def _frozen(analysis: Analysis) -> list[list[FreeAxis]]:
    """In groups of one size, since axes with different names or none may have to stay equal."""
    axes = analysis.model.free_axes
    if not axes or _moves(analysis, axes):
        return []
    batches, others = ([axis for axis in axes if axis.batch == batch] for batch in (True, False))
    stuck = [axis for part in (batches, others) if part and not _moves(analysis, part) for axis in part]
    groups = list(grouped_by(lambda axis: (axis.batch, axis.size), stuck).values())[:_MOST_TRIED_ALONE]
    return [
        group
        for group in groups
        if not _moves(analysis, group) and not any(_moves(analysis, [axis]) for axis in group[:_MOST_TRIED_ALONE])
    ]


def _refusing_node(analysis: Analysis, axes: Sequence[FreeAxis]) -> AnyNode | None:
    try:
        analysis.reread(resized(analysis.input_shapes, {axis: _CHANGES[0](axis.size) for axis in axes}))
    except ShapesDontFitError as error:
        return next((node for node in analysis.nodes if node.name == error.node), None)
    except MobilediagError:  # such as a size past what MNN can hold
        pass
    return None


def _fixed_by_weights(analysis: Analysis, axes: Sequence[FreeAxis], node: AnyNode | None) -> bool:
    """Exporters often leave the channels or features of an input open. No app would change those."""
    if node is None or any(axis.batch for axis in axes):
        return False
    last = all(index == len(analysis.input_shapes[name]) - 1 for axis in axes for name, index in axis.places)
    return type_of(node) in _FIX_CHANNELS or (last and type_of(node) in _FIX_FEATURES)
