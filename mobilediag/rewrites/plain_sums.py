"""A CumSum in the forms that every backend runs: shifted copies, or an exclusive sum."""

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given
from mobilediag.rewrites.parts.scans import doubled, scanned_axis


def _write(draft: Draft, shifted: bool) -> None:
    x, attrs = given(draft), draft.node.attrs
    if shifted:
        doubled(x, scanned_axis(draft), "Add", 0).output()
    elif attrs.get("exclusive") or not attrs.get("reverse"):
        raise DeclinedError("")
    else:
        (x.op("CumSum", [given(draft, 1)], x.shape, attrs | {"exclusive": 1}) + x).output()
        draft.summary = "Make it exclusive, and add the input."
    draft.exact = False


REWRITE = Rewrite(
    "plain-sums", "Add shifted copies, each twice as far as the last.", {"CumSum"}, _write, [(False,), (True,)]
)
