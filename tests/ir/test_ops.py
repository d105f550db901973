import numpy as np
import onnx

from mobilediag.formats.mnn.schema import OP_TYPES
from mobilediag.ir.graph import Op
from mobilediag.ir.half import HALF_MAX, HALF_MAX_EXACT_INTEGER, HALF_OVERFLOW
from mobilediag.ir.ops import OpClass, mnn_ops, onnx_ops, op_class
from mobilediag.ir.source import Node


def node(op_type, domain=""):
    return Node("n", op_type, domain, 17, [], [], {}, onnx.NodeProto())


def test_every_name_is_an_op_of_its_format_and_has_one_class():
    assert all(map(onnx.defs.has, onnx_ops(*OpClass)))
    assert mnn_ops(*OpClass) <= set(OP_TYPES.values())
    assert sum(len(each.onnx) for each in OpClass) == len(onnx_ops(*OpClass))
    assert sum(len(each.mnn) for each in OpClass) == len(mnn_ops(*OpClass))


def test_a_name_that_both_formats_use_is_read_in_its_own():
    assert [op_class(node(name)) for name in ("Slice", "Where")] == [OpClass.SLICE, OpClass.SELECT]
    assert [op_class(Op(name, "n", [], [])) for name in ("Slice", "Where")] == [OpClass.SPLIT, None]
    assert op_class(node("Reshape", "com.example")) is None


def test_the_limits_of_half_precision_are_numpys():
    with np.errstate(over="ignore"):
        assert np.array([HALF_OVERFLOW - 0.01, HALF_OVERFLOW]).astype(np.float16).tolist() == [HALF_MAX, np.inf]
    whole = np.arange(2 * HALF_MAX_EXACT_INTEGER)
    assert whole[whole.astype(np.float16) != whole][0] == HALF_MAX_EXACT_INTEGER + 1
