"""Graphs in the forms that PyTorch's exporter writes, through the whole of `fix`: the proof, and the run on MNN."""

import numpy as np
import onnx
import pytest

from mobilediag import fix
from testkit.fix_trials import fixed
from testkit.rewrite_cases import built
from testkit.support import parse

MASKED_SCATTER = """f = NonZero (m)  i = Transpose <perm = [1,0]> (f)  s = Shape (i)  n = Gather (s, [0])
    u = Slice (v, [0], n, [0])  y = ScatterND (x, i, u)"""
MEAN_OF_THE_FIRST = "a = Slice (x, [0], e, [1])  y = ReduceMean <axes = [1], keepdims = 0> (a)"
FORMS = {
    "pool indices within a plane": (
        "unfold-pool",
        "float[1,2,6,6] x",
        """y, i = MaxPool <kernel_shape = [3,2], pads = [1,1,1,1], strides = [3,2]> (x)
        p, j = MaxPool <kernel_shape = [1,1], strides = [1,1]> (x)  s = Slice (j, [0,0], [1,1], [2,3])
        y1 = Sub (i, s)""",
    ),
    "a branch that is never taken reads a tensor of its own": (
        "take-branch",
        "float[3,5] x",
        """s = Shape <end = 1> (x)  c = Greater (s, [0])  n = Neg (x)
        y = If <then_branch = one () => (a) { a = Exp (x) }, else_branch = other () => (b) { b = Abs (n) }> (c)""",
    ),
    "hstack": (
        "take-branch",
        "float[3,5] x, float[3,5] z",
        """q = SequenceConstruct (x, z)  s = Shape <end = 1> (x)  c = Equal (s, [1])
        y = If <then_branch = one () => (a) { a = ConcatFromSequence <axis = 0> (q) },
            else_branch = other () => (b) { b = ConcatFromSequence <axis = 1> (q) }> (c)""",
    ),
    "tensor_split": (
        "unroll-loop",
        "float[3,5] x",
        """e = SequenceEmpty ()  n = Shape <end = 1> (x)  go = Constant <value = bool {1}> ()
        a = Loop <body = step (int64[1] i, bool c, seq(float[?,?]) s) => (bool d, seq(float[?,?]) t) {
            d = Identity (go)  j = Add (i, [2])  p = Slice (x, i, j, [1])  t = SequenceInsert (s, p) }> (n, go, e)
        y = ConcatFromSequence <axis = 1> (a)""",
    ),
    "masked_scatter": (
        "counted-scatter",
        "float[2,3,5] x, bool[2,3,5] m, float[40] v",
        MASKED_SCATTER,
    ),
    "assignment under a mask": (
        "masked-where",
        "float[2,3,5] x, bool[2,3,5] m",
        """f = NonZero (m)  i = Transpose <perm = [1,0]> (f)  g = GatherND (x, i)  u = Exp (g)
        y = ScatterND (x, i, u)""",
    ),
    "dropout of nothing in training mode": (
        "lasting-copy",
        "float[3,5] x",
        "r = Constant <value = float {0}> ()  t = Constant <value = bool {1}> ()  y = Dropout (x, r, t)",
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_it_is_fixed_and_proved(name, tmp_path):
    rewrite, inputs, nodes = FORMS[name]
    result, *_ = fixed(built(inputs, nodes, 17), tmp_path, proof=True, backend="cpu", mnn="3.6.1")
    assert (result.outcome, result.verdict, result.left) == ("fixed", "pass", [])
    assert result.rewrites[0].rewrite == rewrite


def test_a_loop_is_unrolled_though_its_shapes_depend_on_data(tmp_path):
    nodes = """n = Constant <value = int64 {2}> ()  go = Constant <value = bool {1}> ()
        y = Loop <body = bag (int64 i, bool c) => (bool d, float[5] sum) {
            d = Identity (go)  at = Unsqueeze (i, [0])  next = Add (at, [1])
            start = Gather (offsets, at)  end = Gather (offsets, next)  rows = Slice (x, start, end, [0])
            sum = ReduceProd <keepdims = 0, axes = [0]> (rows) }> (n, go)"""
    inputs = {"x": np.arange(30, dtype=np.float32).reshape(6, 5), "offsets": np.array([0, 2, 6])}
    model = built("float[6,5] x, int64[3] offsets", nodes, 17)
    result, *_ = fixed(model, tmp_path, proof=True, inputs=inputs, backend="opencl-buffer", mnn="3.6.1")
    assert (result.outcome, result.rewrites[0].rewrite) == ("fixed", "unroll-loop")
    assert "gpu-kernel" in {finding.rule for finding in result.before.findings} - {left.rule for left in result.left}


@pytest.mark.parametrize(("op", "indices"), [("ScatterElements", "int64[1,2] i"), ("ScatterND", "int64[1,1] i")])
def test_a_scatter_with_an_unknown_reduction_is_reported_and_left(op, indices, tmp_path):
    model = built(f"float[3,2] x, {indices}, float[1,2] u", f'y = {op} <reduction = "median"> (x, i, u)', 18)
    result, *_ = fixed(model, tmp_path, backend="cpu", mnn="3.6.1")
    assert result.rewrites == []
    assert [left.rule for left in result.left] == [finding.rule for finding in result.before.findings] != []


@pytest.mark.parametrize(
    "updates",
    [
        "t = Transpose (m)  e = NonZero (t)  j = Transpose <perm = [1,0]> (e)  u = GatherND (x, j)",
        "g = GatherND (x, i)  u = Softmax (g)",
    ],
    ids=["from other places", "not elementwise"],
)
def test_an_assignment_that_is_no_where_is_left(updates, tmp_path):
    nodes = f"f = NonZero (m)  i = Transpose <perm = [1,0]> (f)  {updates}  y = ScatterND (x, i, u)"
    inputs = {"x": np.arange(16, dtype=np.float32).reshape(4, 4), "m": np.tri(4, dtype=bool)}
    model = built("float[4,4] x, bool[4,4] m", nodes, 17)
    result, *_ = fixed(model, tmp_path, inputs=inputs, backend="cpu", mnn="3.6.1")
    assert result.rewrites == []
    assert "needs-module-api" in {left.rule for left in result.left}


@pytest.mark.parametrize(
    ("backend", "inputs", "nodes", "rewrites"),
    [
        ("opencl-image", "float[2,9,8] x, int64[1] e", MEAN_OF_THE_FIRST, ["masked-reduction", "fewer-axes"]),
        (
            "opencl-buffer",
            "int64[2,3] x, bool[2,3] m, int64[6] v",
            MASKED_SCATTER,
            ["counted-scatter", "arithmetic-where"],
        ),
    ],
    ids=["mean", "scatter"],
)
def test_a_warning_is_cured_though_the_cure_needs_one_itself(backend, inputs, nodes, rewrites, tmp_path):
    given = {"e": np.array([4])} if " e" in inputs else {"m": np.eye(2, 3, dtype=bool)}
    result, *_ = fixed(built(inputs, nodes, 17), tmp_path, proof=True, inputs=given, backend=backend, mnn="3.6.1")
    assert (result.verdict, result.left) == ("pass", [])
    assert list(dict.fromkeys(each.rewrite for each in result.rewrites)) == rewrites


@pytest.mark.parametrize(
    "reader",
    ["y = ReduceSum (a, [2])", "y = ReduceProd (a)", "y = ReduceSum (a)  y1 = Neg (a)"],
    ids=["over another axis", "a product", "read as well"],
)
def test_a_selection_that_is_needed_whole_is_left(reader, tmp_path):
    model = built("float[2,9,8] x, int64[1] e", f"a = Slice (x, [0], e, [1])  {reader}", 17)
    result, *_ = fixed(model, tmp_path, inputs={"e": np.array([4])}, backend="cpu", mnn="3.6.1")
    assert result.rewrites == []
    assert "needs-module-api" in {left.rule for left in result.left}


@pytest.mark.parametrize(("last", "outcome"), [("MatMul (g, x)", "fixed"), ("Neg (g)", "disproved")])
def test_a_guard_may_let_a_nan_through_only_if_the_original_ends_in_it_too(last, outcome, tmp_path):
    nodes = f"""t = Transpose <perm = [0,2,1]> (x)  s = MatMul (x, t)  p = Softmax (s)  n = IsNaN (p)
        zero = Constant <value = float {{0}}> ()  g = Where (n, zero, p)  y = {last}"""
    x = np.random.default_rng(0).standard_normal((2, 4, 4), np.float32)
    x[1, 2] = np.nan
    model = built("float[2,4,4] x", nodes, 17)
    onnx.save(model, source := tmp_path / "model.onnx")
    assert fix(source, tmp_path / "fixed.onnx", inputs={"x": x}, backend="cpu").outcome == outcome


def test_a_norm_of_the_rows_that_a_mask_picks_is_unfused(tmp_path):
    nodes = """r = Compress <axis = 0> (x, m)  two = Constant <value = float {2}> ()  p = Pow (r, two)
        v = ReduceMean <axes = [-1]> (p)  e = Constant <value = float {1e-5}> ()  a = Add (v, e)  s = Sqrt (a)
        one = Constant <value = float {1}> ()  d = Div (one, s)  n = Mul (r, d)  y = Mul (w[16], n)"""
    inputs = {"x": np.random.default_rng(0).standard_normal((6, 16), np.float32), "m": np.arange(6) % 3 > 0}
    model = built("float[6,16] x, bool[6] m", nodes, 17)
    result, *_ = fixed(model, tmp_path, proof=True, inputs=inputs, backend="opencl-image", mnn="3.6.1")
    assert (result.verdict, [each.rewrite for each in result.rewrites]) == ("pass", ["unfuse-norm"])


def test_a_graph_of_stored_outputs_gets_a_node(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) <float[2] y = {1,2}> { }")
    result, *_ = fixed(model, tmp_path, proof=True, backend="cpu", mnn="3.6.1")
    assert (result.outcome, result.verdict, result.left) == ("fixed", "pass", [])
