"""An output that is called by a number can lose its name to an inner tensor."""

import onnx

from mobilediag import verify
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.loading import analyse
from mobilediag.target import Target
from testkit.rewrite_cases import built
from testkit.runtime_models import RUNTIME_SAMPLES
from testkit.support import parse


def with_output_called(name, model, folder):
    model.graph.output[0].name = model.graph.node[-1].output[0] = name
    onnx.save(model, folder / "renamed.onnx")
    return folder / "renamed.onnx"


def test_the_name_is_blamed_and_no_node(tmp_path, engine):
    model = built("float[n,8,8] x", "t = Conv <kernel_shape = [1]> (x, w[8,8,1]) y = Softmax (t)", 17)
    converted = analyse(engine.convert(with_output_called("y", model, tmp_path)), Target(), Sizes())
    taken = [tensor.name for op in converted.graph.ops for tensor in op.outputs if tensor.name.isdecimal()]
    (problem,) = verify(with_output_called(taken[0], model, tmp_path)).problems
    assert (problem.cause, problem.place, "output_names" in problem.advice) == ("output name", None, True)
    assert verify(with_output_called("9999", model, tmp_path)).verdict == "pass"


def test_another_fault_is_not_put_down_to_the_name(tmp_path):
    path = with_output_called("7", onnx.load(RUNTIME_SAMPLES / "wrong_where.onnx"), tmp_path)
    assert [problem.place.op_type for problem in verify(path).problems] == ["Where"]


def test_the_name_is_not_tried_where_a_node_is_to_blame(tmp_path, monkeypatch):
    monkeypatch.delattr("mobilediag.operations.verify.blame.taken_names")
    model = parse("g (float[64] x) => (float[64] y) <float by = {0.7}> { r = Mod <fmod = 1> (x, by) y = Sin (r) }")
    assert [problem.place.op_type for problem in verify(with_output_called("70", model, tmp_path)).problems] == ["Mod"]
