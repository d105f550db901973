"""How PyTorch's exporter writes the indices of a MaxPool."""

from math import prod

from mobilediag.ir.source import Value


def is_plane_start(value: Value | None) -> bool:
    """PyTorch counts within a plane: it subtracts the first index of each, which it slices from a second MaxPool."""
    cut = value.producer if value else None
    indices = cut.input(0) if cut and cut.op_type == "Slice" else None
    pool = indices.producer if indices else None
    return pool is not None and pool.op_type == "MaxPool" and prod(pool.attrs.get("kernel_shape", ())) == 1
