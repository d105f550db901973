"""The behaviours of lowering that differ between releases and backends."""

from functools import cache
from typing import Literal, NamedTuple

from mobilediag.target import Target, releases


class FusionRules(NamedTuple):
    clips: bool
    adopts: bool
    refuses_leftover: Literal["never", "suspected", "confirmed"]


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
    fusion: FusionRules
    rank_is_broadcast: bool
    unfolds_packed_conv: bool
    unfolds_conv: bool


@cache
def geometry_traits(target: Target) -> GeometryTraits:
    behaviours = releases.behaviours("geometry", target.mnn)
    behaviours["fusion"] = FusionRules(*(behaviours.pop(f"fusion_{rule}") for rule in FusionRules._fields))
    # A list names the backends that have the behaviour.
    return GeometryTraits(**{k: target.backend in v if isinstance(v, list) else v for k, v in behaviours.items()})  # type: ignore[arg-type]
