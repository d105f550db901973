"""Which rewrites answer which rule. Of two that cost the same, the earlier one wins."""

from mobilediag.rewrites import (
    drop_repeat,
    explicit_padding,
    flat_convolution,
    fold_matmul,
    grid_sample_5d,
    lower_rank,
    multiply_sum,
    pixel_shuffle,
    plain_blocks,
    plain_ops,
    plain_pool,
    positive_indices,
    slice_bounds,
    split_broadcast,
    split_chain,
    split_pad,
    split_repeat,
    split_slice,
    split_transpose,
    transposed_gemm,
    unfused_constant,
    unfused_norm,
    upsample,
    where_broadcast,
)
from mobilediag.rewrites.draft import Rewrite

_FOR_REGIONS = (
    drop_repeat, upsample, pixel_shuffle, split_repeat, split_transpose, split_slice, split_pad, split_broadcast,
    where_broadcast, fold_matmul, flat_convolution, split_chain,
)  # fmt: skip
REWRITES: dict[str, tuple[Rewrite, ...]] = {
    "region-explosion": tuple(module.REWRITE for module in _FOR_REGIONS),
    "broadcast-loop": (split_broadcast.REWRITE,),
    "high-rank-matmul": (fold_matmul.REWRITE, multiply_sum.REWRITE),
    "rank-limit": (lower_rank.REWRITE,),
    "where-broadcast": (where_broadcast.REWRITE,),
    "reverse-slice": (split_slice.REWRITE,),
    "slice-bounds": (slice_bounds.REWRITE,),
    "mirror-pad": (split_pad.REWRITE,),
    "constant-pad": (split_pad.REWRITE,),
    "matmul-operands": (fold_matmul.REWRITE, transposed_gemm.REWRITE),
    "conv-transpose-output-shape": (explicit_padding.REWRITE,),
    "sliding-window": (explicit_padding.REWRITE, plain_pool.REWRITE, flat_convolution.REWRITE),
    "negative-index": (positive_indices.REWRITE,),
    "grid-sample-5d": (grid_sample_5d.REWRITE,),
    "layer-norm-axis": (unfused_norm.REWRITE,),
    "ignored-attribute": (plain_ops.REWRITE,),
    "unsafe-fusion": (unfused_constant.REWRITE,),
    "merged-copy": (plain_blocks.REWRITE,),
}
