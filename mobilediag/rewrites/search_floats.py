"""An ArgMax or ArgMin as an ArgMax of floats, the one form whose operand and result MNN types rightly."""

from mobilediag.rewrites.engine.dims import DeclinedError, fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, tensor

_SEARCHES = ("ArgMax", "ArgMin")


def _write(draft: Draft) -> None:
    """The node may also be the Cast that follows the search."""
    node, source = draft.node, draft.node.input(0)
    search = node if node.op_type in _SEARCHES else source.producer if source else None
    if search is None or search.op_type not in _SEARCHES or not (values := search.input(0)):
        raise DeclinedError("")
    draft.covers.append(search)
    x = tensor(draft, values)
    if "float" in x.dtype:
        x = x.apply("Neg") if search.op_type == "ArgMin" else x
        draft.summary = "Take the ArgMax of the negated values."
    else:  # a Cast would round large integers
        x = x.apply("Equal", x.reduce(search.op_type[3:], search.attrs.get("axis", 0))).cast("float32")
    found = x.op("ArgMax", [], fixed(*node.outputs[0].shape or ()), search.attrs)
    Tensor(draft, found.view, "int64").output()


_SUMMARY = "Mark where the extreme value stands, and take the ArgMax of those marks as floats."
REWRITE = Rewrite("search-floats", _SUMMARY, {*_SEARCHES, "Cast"}, _write)
