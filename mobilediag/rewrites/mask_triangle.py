"""A Trilu as a Where, on a mask made from the numbers of its rows and columns."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import arange, given, optional


def _write(draft: Draft) -> None:
    x, shift = given(draft), optional(draft, 1)
    rows, columns = x.shape[-2:]
    diagonal = arange(draft, rows).reshape(rows, 1) + (shift.reshape() if shift else None)
    above = arange(draft, columns).reshape(1, columns) - diagonal
    kept = above > -1 if draft.node.attrs.get("upper", 1) else above < 1
    (x & kept if x.dtype == "bool" else x.where(kept, 0)).output()


REWRITE = Rewrite("mask-triangle", "Select with a mask that compares the row with the column.", {"Trilu"}, _write)
