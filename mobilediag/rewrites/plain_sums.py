"""A running sum in the forms that every backend runs: shifted copies, or an exclusive sum."""

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given
from mobilediag.rewrites.parts.scans import write_doubled


def _write(draft: Draft, shifted: bool) -> None:
    x, attrs = given(draft), draft.node.attrs
    if shifted:
        return write_doubled(draft)
    if attrs.get("exclusive") or not attrs.get("reverse"):
        raise DeclinedError("")
    draft.summary, draft.exact = "Make it exclusive, and add the input.", False
    return (x.op("CumSum", [given(draft, 1)], x.shape, attrs | {"exclusive": 1}) + x).output()


_SUMMARY = "Add shifted copies, each twice as far as the last."
REWRITE = Rewrite("plain-sums", _SUMMARY, {"CumSum", "LogCumSumExp"}, _write, [(False,), (True,)])
