"""Which rewrites answer which rule. Of two that cost the same, the earlier one wins."""

from mobilediag.rewrites import (
    drop_repeat,
    expand_where,
    explicit_padding,
    flat_convolution,
    fold_matmul,
    lower_rank,
    multiply_sum,
    nearest_upsample,
    pixel_shuffle,
    plain_blocks,
    plain_ops,
    plain_pool,
    plain_slice,
    positive_indices,
    sample_planes,
    split_broadcast,
    split_chain,
    split_pad,
    split_repeat,
    split_slice,
    split_transpose,
    transpose_first,
    unfuse_norm,
    unfused_constant,
)
from mobilediag.rewrites.engine.draft import Rewrite

_FOR_REGIONS = (
    drop_repeat, nearest_upsample, pixel_shuffle, split_repeat, split_transpose, split_slice, split_pad,
    split_broadcast, expand_where, fold_matmul, flat_convolution, split_chain,
)  # fmt: skip
REWRITES: dict[str, tuple[Rewrite, ...]] = {
    "region-explosion": tuple(module.REWRITE for module in _FOR_REGIONS),
    "broadcast-loop": (split_broadcast.REWRITE,),
    "high-rank-matmul": (fold_matmul.REWRITE, multiply_sum.REWRITE),
    "rank-limit": (lower_rank.REWRITE,),
    "where-broadcast": (expand_where.REWRITE,),
    "reverse-slice": (split_slice.REWRITE,),
    "slice-bounds": (plain_slice.REWRITE,),
    "mirror-pad": (split_pad.REWRITE,),
    "constant-pad": (split_pad.REWRITE,),
    "matmul-operands": (fold_matmul.REWRITE, transpose_first.REWRITE),
    "conv-transpose-output-shape": (explicit_padding.REWRITE,),
    "sliding-window": (explicit_padding.REWRITE, plain_pool.REWRITE, flat_convolution.REWRITE),
    "negative-index": (positive_indices.REWRITE,),
    "grid-sample-5d": (sample_planes.REWRITE,),
    "layer-norm-axis": (unfuse_norm.REWRITE,),
    "ignored-attribute": (plain_ops.REWRITE,),
    "unsafe-fusion": (unfused_constant.REWRITE,),
    "merged-copy": (plain_blocks.REWRITE,),
}
