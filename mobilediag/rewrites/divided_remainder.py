"""A Mod through a division, which every backend rounds alike."""

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given
from mobilediag.rewrites.signed_remainder import truncated


def _write(draft: Draft) -> None:
    dividend, divisor = given(draft), given(draft, 1)
    if "float" in dividend.dtype and not draft.node.attrs.get("fmod"):
        # A large quotient of floats would lose the remainder.
        draft.summary = "Take the remainder of the magnitudes, sign it, and add the divisor where the signs differ."
        # With an axis, it isn't the constant that the Mul reads, which Vulkan's image build would move off the CPU.
        rest = truncated(dividend, divisor.unsqueeze(0) if dividend.rank > divisor.rank else divisor, fmod=1)
    elif dividend.dtype in ("int32", "int64"):
        rest = dividend - dividend / divisor * divisor
    else:
        raise DeclinedError("it doesn't divide signed integers")
    if not draft.node.attrs.get("fmod"):
        rest += (rest.apply("Sign") * divisor.apply("Sign") < 0).cast(rest.dtype) * divisor
    rest.output()


REWRITE = Rewrite("divided-remainder", "Subtract the multiple of the divisor that a Div gives.", {"Mod"}, _write)
