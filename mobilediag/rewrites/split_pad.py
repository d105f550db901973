"""A Pad of many axes as Pads of few. MNN also computes a mirrored Pad rightly only within three axes."""

from mobilediag.rewrites.engine.draft import BUDGETS, Draft, Rewrite
from mobilediag.rewrites.engine.tensors import constant, optional
from mobilediag.rewrites.parts.pads import all_border, padded


def _write(draft: Draft, budget: int, merge: bool) -> None:
    if shape := all_border(draft):
        node = draft.node
        value = optional(draft, 2) or constant(draft, node.attrs.get("value", 0), node.outputs[0].dtype)
        value.expand(*shape).output()
        draft.summary = "Expand the Pad's value, since nothing of its input is left."
        return
    draft.set_output(padded(draft, budget, merge))
    count = sum(op.op_type == "Pad" for op in draft.ops)
    kinds = {op.op_type for op in draft.ops}
    padding = f"pad in {count} steps, each of few axes" if count > 1 else "pad with amounts for every axis"
    phrases = {"Slice": "crop with a Slice", "Concat": "concatenate the borders", "Pad": padding}
    parts = [phrase for op_type, phrase in phrases.items() if op_type in kinds]
    text = ", then ".join(parts) or "remove the Pad, which adds nothing"
    draft.summary = f"{text[0].upper()}{text[1:]}."


_VARIANTS = [(budget, merge) for merge in (False, True) for budget in (*BUDGETS[:2], 0)]
REWRITE = Rewrite(
    "split-pad",
    "Crop with a Slice, and pad a few axes at a time with amounts for every axis.",
    frozenset({"Pad"}),
    _write,
    _VARIANTS,
)
