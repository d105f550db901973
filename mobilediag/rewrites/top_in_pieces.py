"""A TopK of a long row, from TopKs of rows that a GPU's kernel holds whole."""

from mobilediag.rewrites.engine.dims import Size, fixed, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import Tensor, concat, constant, given
from mobilediag.rewrites.parts.flat_indices import picked_elements
from mobilediag.rewrites.parts.ranking import best_positions

_PIECE = 1024
_MOST_PAIRS = 1 << 24


def _top(rows: Tensor, k: int) -> tuple[Tensor, Tensor]:
    draft, shape = rows.draft, (rows.shape[0], *fixed(k))
    inputs, attrs = [rows.view, constant(draft, [k], "int64").view], draft.node.attrs | {"axis": 1}
    if "k" in attrs:  # before opset 10
        inputs, attrs = inputs[:1], attrs | {"k": k}
    values, positions = draft.add_several("TopK", inputs, [shape] * 2, attrs)
    return Tensor(draft, values, rows.dtype), Tensor(draft, positions, "int64")


def _by_pairs(rows: Tensor, k: Size) -> tuple[Tensor, Tensor]:
    rows.draft.summary = "Rank the values of each piece by comparing every pair, and gather the best."
    positions = best_positions(rows, k, rows.draft.node.attrs.get("largest", 1), False, _MOST_PAIRS)
    positions = positions.reshape(rows.shape[0], k).cast("int64")
    return picked_elements(rows, positions, 1), positions


def _by_pieces(rows: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each round at least halves the row. Equal values keep their order, since the pieces do."""
    length, piece = rows.shape[1].now, max(_PIECE, 2 * k)
    if length <= piece:
        return _top(rows, k) if length <= _PIECE else _by_pairs(rows, *fixed(k))
    check_size(length // piece * 4)
    values, positions = [], []
    for start in range(0, length, piece):
        size = min(piece, length - start)
        best, within = _by_pieces(rows.narrow(1, start, size), min(k, size))
        values.append(best)
        positions.append(within + (start or None))
    best, among = _by_pieces(concat(values, 1), k)
    return best, picked_elements(concat(positions, 1), among, 1)


def _write(draft: Draft) -> None:
    node, axis = draft.node, draft.axis(-1)
    x = given(draft).swap(axis, -1)
    (k,) = fixed(node.attrs["k"]) if "k" in node.attrs else draft.samples.parameter(node, "", 1)
    rows = x.reshape(product(x.shape[:-1]), x.shape[-1])
    for index, result in enumerate(_by_pairs(rows, k) if k.free or rows.shape[1].free else _by_pieces(rows, k.now)):
        if draft.is_used(index):
            result.reshape(*x.shape[:-1], k).swap(axis, -1).output(index)


_SUMMARY = "Take the top k of each piece of at most 1,024 values, and repeat on the pieces' results."
REWRITE = Rewrite("top-in-pieces", _SUMMARY, {"TopK"}, _write)
