"""How a backend computes in half precision, read from `rules/releases/half.toml`."""

from collections.abc import Mapping
from functools import cache
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from mobilediag.target import Target, releases

# "dot" and "pointwise", a 1 x 1 convolution, are listed only where they differ from "matmul" and "convolution".
# "dot" is a product of a matrix and a vector that both lie along the summed axis.
SumKind = Literal[
    "convolution", "pointwise", "depthwise", "matmul", "batched-matmul", "dot", "sum", "mean", "pool", "global-pool",
    "softmax", "layer-norm",
]  # fmt: skip


class Order(NamedTuple):
    """How a sum is added up in half precision: each lane takes every nth term, and then the lanes add in pairs."""

    lanes: int = 1
    scales_terms: bool = False  # a mean divides each term, not the total
    block: int = 0  # if set, each run of so many terms is summed by itself first


_SIMD_LANES = 32
_BLOCK_BUDGET, _TILE_ROWS, _TILE_COLUMNS, _PACK = 32768, 12, 16, 8  # of ARM's 1 x 1 convolution
_ORDERS = {
    "float": None,
    "serial": Order(),
    "scaled-terms": Order(scales_terms=True),
    "vector": Order(8),
    "work-group": Order(256),  # the most that every phone allows
    # Metal's, where it has at least as many results as terms.
    "simd-or-float": None,
    "simd-or-serial": Order(),
}


class HalfTraits(NamedTuple):
    rounding: Literal["nearest", "toward-zero"] = "nearest"
    clamps_on_entry: bool = False  # inputs, constants and weights stop at the largest half, in place of infinity
    clamped_results: frozenset[str] = frozenset()  # the command types and unary operations whose results do too
    quotient_of_zero: bool = False  # x / 0 is 0
    kernels: frozenset[str] = frozenset()  # the only commands that run in half precision; empty for all that it runs
    half_positions: frozenset[str] = frozenset()  # the commands that work out where to sample in half precision
    sums: Mapping[str, str] = MappingProxyType({})

    @property
    def saturates(self) -> bool:
        """Whether a constant that is too large becomes the largest half, not infinity."""
        return self.clamps_on_entry or self.rounding == "toward-zero"

    def order(self, kind: SumKind, terms: int, results: int) -> Order | None:
        """None where the sum is kept in a float."""
        name = self.sums.get(kind, "float")
        if name in ("simd-or-float", "simd-or-serial") and terms > results:
            return Order(_SIMD_LANES)
        if name == "blocks":
            return Order(block=_BLOCK_BUDGET // (min(results, _TILE_ROWS) + _TILE_COLUMNS) // _PACK * _PACK)
        return _ORDERS[name]


@cache
def half_traits(target: Target) -> HalfTraits:
    """For a target that stores half precision."""
    table = dict(releases.table("half")[target.backend])
    sums, low_sums = table.pop("sums"), table.pop("low_sums", {})
    sums = sums | low_sums if target.precision == "low" else sums
    values: dict[str, Any] = {key: releases.at(history, target.mnn) for key, history in table.items()}
    values |= {
        key: releases.members_at(target.mnn, "half", target.backend, key)
        for key in values
        if isinstance(values[key], list)
    }
    return HalfTraits(**values, sums={kind: releases.at(history, target.mnn) for kind, history in sums.items()})
