"""A Mod through a division, which every backend rounds alike."""

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given


def _write(draft: Draft) -> None:
    dividend, divisor = given(draft), given(draft, 1)
    if "float" in dividend.dtype and not draft.node.attrs.get("fmod"):
        (dividend - (dividend / divisor).apply("Floor") * divisor).output()
        draft.exact = False
        return
    if dividend.dtype not in ("int32", "int64"):
        raise DeclinedError("it doesn't divide signed integers")
    rest = dividend - dividend / divisor * divisor
    if not draft.node.attrs.get("fmod"):
        rest += (rest.apply("Sign") * divisor.apply("Sign") < 0).cast(rest.dtype) * divisor
    rest.output()


REWRITE = Rewrite("divided-remainder", "Subtract the multiple of the divisor that a Div gives.", {"Mod"}, _write)
