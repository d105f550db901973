"""How one release's converter behaves under the target's options. rules/releases/converter.toml explains it."""

from functools import cache
from typing import Any, NamedTuple

from mobilediag.target import Target
from mobilediag.target.converter import Conversion
from mobilediag.target.releases import behaviours, limit, newest


class ConverterTraits(NamedTuple):
    keeps_io_layout: bool
    keeps_boundary_copies: bool
    keeps_loose_ends: bool
    last_output_first: bool
    shares_reshapes: bool
    cast_inference: str
    refused: frozenset[str]  # ONNX ops that later converters accept, from limits.toml
    sigmoid_is_unary: bool
    erf_gelu: str
    fuses_silu: bool
    squares_products: bool
    splits_integer_clip: bool
    selects_for_prelu: bool
    relu_for_single_slope: bool
    wraps_scatter_indices: bool
    direct_layer_norm: bool
    one_axis_layer_norm: bool
    rms_square: str
    fuses_gamma: bool
    commutes_layer_norm: bool
    scales_instance_norm: bool
    einsum_shortcut: str
    einsum_weighted_sum: bool
    recurrent_while: tuple[str, ...]
    dequantize_permutes: bool
    scalar_zero_point: bool
    fuses_pad_into_convolution: bool
    small_groups_as_depthwise: bool
    splits_runtime_weights: bool
    flattened_3d: tuple[str, ...]
    attention_fusions: tuple[str, ...]  # empty without --transformerFuse
    # These follow from the options alone.
    weight_bits: int  # of a convolution's weights in the file
    assumes_usual_cases: bool  # --optimizeLevel 2: no index is negative, and a PRelu's slopes lie along one axis
    matmul_to_convolution: bool


def converter_traits(target: Target) -> ConverterTraits:
    return _traits(target.mnn, target.conversion)


@cache
def _traits(release: str, options: Conversion) -> ConverterTraits:
    found = behaviours("converter", release)
    fields: dict[str, Any] = {key: tuple(value) if isinstance(value, list) else value for key, value in found.items()}
    reads_value = fields.pop("reads_keep_input_format")
    if options.keep_input_format is not None:
        fields["keeps_io_layout"] = options.keep_input_format or not reads_value
    if not options.transformer_fuse:
        fields["attention_fusions"] = ()
    if options.recurrent_kernels:
        fields["recurrent_while"] = ()
    if not options.approximate_gelu:
        fields["erf_gelu"] = "GELU_STANDARD"
    fields["weight_bits"] = 16 if options.fp16 else options.weight_bits or 32
    fields["assumes_usual_cases"] = options.optimize_level >= 2
    fields["matmul_to_convolution"] = options.matmul_to_convolution
    return ConverterTraits(refused=limit("onnx_ops", newest()) - limit("onnx_ops", release), **fields)
