"""A bound on a release's Rasters, for which the model mostly needn't be converted or lowered for that release."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.convert import converter_traits
from mobilediag.geometry import geometry_traits
from mobilediag.geometry.bound import RasterBound, raster_bound, without_fusion
from mobilediag.ir.nodes import input_shape, integers
from mobilediag.target.by_traits import ByTraits

# These traits of the converter change only arithmetic on single values, the order of the ops, and which whole tensors
# are copied or cast. The bound allows for all that. Any trait that is not listed gets a conversion of its own.
_WITHIN_BOUND = (
    "keeps_io_layout", "keeps_boundary_copies", "last_output_first", "shares_reshapes", "cast_inference",
    "sigmoid_is_unary", "erf_gelu", "fuses_silu", "squares_products",
)  # fmt: skip
# Fused or written out, a norm over the last axis makes no more than a copy does.
_OF_NORMS = ("direct_layer_norm", "one_axis_layer_norm", "rms_square", "fuses_gamma", "commutes_layer_norm")


def bound_on(analysis: Analysis, release: str) -> RasterBound:
    target, own = analysis.target.on_release(release), converter_traits(analysis.target)
    plain_norms = analysis.shared_by(analysis.graph, "plain norms", partial(_has_only_plain_norms, analysis))
    same = {name: getattr(own, name) for name in (_WITHIN_BOUND + _OF_NORMS if plain_norms else _WITHIN_BOUND)}
    graph = analysis.converted(converter_traits(target)._replace(**same))
    bounds = analysis.shared_by(graph, "bounds", lambda: ByTraits(partial(raster_bound, graph)))
    return bounds(without_fusion(geometry_traits(target)))


def _has_only_plain_norms(analysis: Analysis) -> bool:
    """Whether every mean is over the last axis alone, and no gamma or beta broadcasts along axes in between."""
    ops = analysis.ops_by_type
    norms = [(op, op.params.get("axis")) for op in ops.get("LayerNorm", ())]
    means = [op for op in ops.get("Reduction", ()) if op.params.get("operation") == "MEAN"]
    for op, axes in norms + [(op, integers(op, 1) or op.params.get("dim")) for op in means]:
        if list(axes or ()) not in ([-1], [len(input_shape(op)) - 1]) or len(op.params.get("gamma_shape") or ()) > 2:
            return False
    direct = analysis.nodes_by_type.get("LayerNormalization", ())
    return all(len(input_shape(node, index)) <= 2 for node in direct for index in (1, 2))
