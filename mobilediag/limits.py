"""Sizes past which a file is refused or a value is left uncomputed. Each is far above what real models need."""

MAX_NODES = 1_000_000
MAX_NESTING = 16  # subgraphs within subgraphs
MAX_RANK = 64
MAX_FOLDED_ELEMENTS = 1 << 22  # one constant
MAX_FOLDED_BYTES = 1 << 28  # all the constants of one model
