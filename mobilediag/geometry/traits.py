"""The behaviours of lowering that differ between releases and backends."""

from functools import cache
from typing import Literal, NamedTuple

from mobilediag import releases


class GeometryTraits(NamedTuple):
    """`rules/releases/geometry.toml` says what each field means."""

    tile_per_repeat: bool
    gather_as_regions: bool
    layer_norm_transposes: bool
    interp_reshapes: bool
    whole_kernel_unfold: bool
    forward_broadcast: bool
    reshape_inherits: bool
    direct_reduction: bool
    cumsum_copies: bool
    fusion_clips: bool
    fusion_adopts: bool
    fusion_refuses_leftover: Literal["never", "suspected", "confirmed"]
    rank_is_broadcast: bool
    unfolds_packed_conv: bool
    unfolds_conv: bool


@cache
def geometry_traits(release: str, backend: str) -> GeometryTraits:
    behaviours = releases.behaviours("geometry", release)
    # A list names the backends that have the behaviour.
    return GeometryTraits(**{k: backend in v if isinstance(v, list) else v for k, v in behaviours.items()})  # type: ignore[arg-type]
