"""Rewrites of ops that onnxruntime doesn't run, against ONNX's reference implementation."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from mobilediag.rewrites.engine.edit import edited
from testkit.fix_trials import feeds_for
from testkit.rewrite_cases import SIZES, X, built, drafts

HEADS = "float[n,4,h,8] q, float[n,2,6,8] k, float[n,2,6,5] v"
SOFT_CAP = "<score_mod = cap (float[n,4,h,6] s) => (float[n,4,h,6] t) { t = Tanh (s) }>"
MEAN = 'i = Constant <value = int64[4,1] {0,-1,0,1}> () y = ScatterND <reduction = "mean"> (x, i, u)'
CASES = [
    ("plain-sums", X, "y = LogCumSumExp <axis = -1> (x)", 29),
    ("loop-steps", X, "y = LogCumSumExp <axis = 1> (x)", 29),
    ("plain-scatter", "float[3,5] x, float[4,5] u", MEAN, 29),
    ("plain-scatter", "int32[3,5] x, int32[4,5] u", MEAN, 29),
    ("inline-definition", HEADS, "y = ai.onnx.preview.FlexAttention (q, k, v)", 26),
    ("inline-definition", HEADS, f"y = ai.onnx.preview.FlexAttention {SOFT_CAP} (q, k, v)", 26),
]


@pytest.mark.parametrize(("name", "inputs", "nodes", "opset"), CASES)
def test_the_result_equals_the_reference(name, inputs, nodes, opset):
    model = built(inputs, nodes, opset)
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.preview", 1))
    for draft in drafts(model, name):
        result = edited(draft.samples.model, [draft])[0]
        assert model.graph.node[-1] not in result.graph.node
        for sizes, factor in (SIZES, 1), ({"n": 1, "h": 7}, -100):
            feeds = {key: array * factor for key, array in feeds_for(model, sizes).items()}
            (want,), (got,) = (ReferenceEvaluator(each).run(None, feeds) for each in (model, result))
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
