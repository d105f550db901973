"""IsNaN and IsInf as comparisons. Only Greater is used: on x86-64, MNN's Equal, Less and Abs go wrong on NaN."""

import numpy as np

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given


def _write(draft: Draft) -> None:
    x, attrs = given(draft), draft.node.attrs
    if draft.node.op_type == "IsNaN":
        (~((x > -1) | (x < 0))).output()
        return
    # Not `x > largest`: in half precision that constant becomes infinite itself.
    above = (x > 0) & ~(x < np.inf) if attrs.get("detect_positive", 1) else x > np.inf
    (above | ((x < 0) & ~(x > -np.inf)) if attrs.get("detect_negative", 1) else above).output()


REWRITE = Rewrite("compare-non-finite", "Write it with comparisons.", {"IsNaN", "IsInf"}, _write, any_shape=True)
