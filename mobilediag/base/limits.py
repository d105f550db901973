"""Sizes past which a file is refused or a value is left uncomputed. Each is far above what real models need."""

from math import prod

MAX_NODES = 1_000_000
MAX_NESTING = 16  # subgraphs within subgraphs
MAX_RANK = 64
MAX_ELEMENTS = 1 << 60
MAX_FOLDED_ELEMENTS = 1 << 22  # one constant
MAX_FOLDED_BYTES = 1 << 28  # all the constants of one model


def is_possible(shape: tuple[int, ...]) -> bool:
    """Whether a tensor can have this shape, so that all arithmetic on its sizes fits 64 bits."""
    return len(shape) <= MAX_RANK and min(shape, default=0) >= 0 and prod(filter(None, shape)) < MAX_ELEMENTS
