import os

import numpy as np
import pytest

from mobilediag.base.progress import silent
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.prepared import prepare
from mobilediag.operations.verify.emulation import HalfRun
from mobilediag.runtime.errors import MnnRunError
from mobilediag.target import parse_target
from testkit.support import save

RANDOM = np.random.default_rng(0)
ARM = {"backend": "cpu", "precision": "low"}


def normal(*shape, scale=1.0, offset=0.0):
    return (RANDOM.standard_normal(shape) * scale + offset).astype(np.float32)


@pytest.fixture
def run(tmp_path, engine):
    def run(text, options=(), inputs=None, **target):
        prepared = prepare(engine, save(tmp_path, text), Sizes(), inputs or {}, 0)
        file = engine.convert(prepared.file, options=options)
        in_floats = engine.run_mnn(file, prepared.feeds).outputs
        return HalfRun(prepared, file, parse_target(**target)[0]).judged(in_floats, 0.01, silent)

    return run


def blamed(result):
    return [(problem.kind, problem.place.node, problem.severity) for problem in result[1]]


def error(kind, node="n"):
    return [(f"fp16-{kind}", node, "error")]


PLANE = "g (float[1,4,{0},{0}] x) => (y) {{ [n] y = {1} (x) }}"
MEAN, POOL = "ReduceMean <axes = [2, 3]>", "GlobalAveragePool"


@pytest.mark.parametrize(
    ("side", "op", "target", "found"),
    [
        (256, MEAN, {}, error("overflow")),
        (256, MEAN, {"mnn": "3.2.5"}, []),
        (256, MEAN, {"backend": "opencl-buffer"}, error("overflow")),
        (256, MEAN, {"backend": "opencl-image", "mnn": "3.1.2"}, []),
        (256, MEAN, {"backend": "opencl-image", "mnn": "3.1.2", "precision": "low"}, error("overflow")),
        (256, MEAN, {"backend": "vulkan"}, []),
        (256, MEAN, ARM, []),
        (128, MEAN, {}, []),
        (256, POOL, {}, []),
        (128, POOL, ARM, error("loss")),
        (32, POOL, ARM, []),
        (128, "AveragePool <kernel_shape = [64, 64], strides = [64, 64]>", ARM, error("loss")),
    ],
)
def test_the_mean_of_a_plane_of_ones(run, side, op, target, found):
    assert blamed(run(PLANE.format(side, op), inputs={"x": np.ones((1, 4, side, side), "f")}, **target)) == found


def test_the_pool_of_arm_stalls_where_the_real_one_does(run):
    """The aarch64 wheel gives 0.125 at precision Low."""
    emulation, _ = run(PLANE.format(128, POOL), inputs={"x": np.ones((1, 4, 128, 128), "f")}, **ARM)
    assert emulation.outputs[0].drift == 0.875


RMS = """g (float[2,64] x) => (y) <float two = {{2}}, float eps = {{1e-6}}> {{
  [n] s = Pow (x, two)  m = ReduceMean <axes = [-1]> (s)  {}  y = Div (x, r) }}"""


def test_only_a_norm_that_stays_written_out_overflows(run):
    inputs = {"x": normal(2, 64, scale=500)}
    fused = RMS.format("a = Add (m, eps)  r = Sqrt (a)")
    assert blamed(run(fused, inputs=inputs)) == []
    assert blamed(run(RMS.format("a = Sqrt (m)  r = Add (a, eps)"), inputs=inputs)) == error("overflow")


MASKED = """g (float[2,8] x, float[2,8] m) => (y) <float fill = {{-3.4e38}}, float half = {{0.5}}> {{
  {}  y = Softmax <axis = 1> (s) }}"""
PRODUCT, SELECT = "[n] a = Mul (m, fill)  s = Add (x, a)", "c = Greater (m, half)  [n] s = Where (c, fill, x)"


@pytest.mark.parametrize(
    ("mask", "masked", "target", "found"),
    [
        (PRODUCT, 3, {}, error("overflow")),
        (PRODUCT, 3, {"backend": "opencl-buffer"}, error("overflow")),
        (PRODUCT, 3, ARM, []),
        (PRODUCT, 3, {"backend": "vulkan"}, []),
        (PRODUCT, 3, {"backend": "vulkan-buffer"}, []),
        (SELECT, 3, {}, []),
        (SELECT, 8, {}, error("overflow")),
    ],
)
def test_masks(run, mask, masked, target, found):
    result = run(MASKED.format(mask), inputs={"m": np.tile(np.arange(8) < masked, (2, 1)).astype("f")}, **target)
    assert blamed(result) == found
    assert all("-10,000" in problem.advice for problem in result[1])


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("a = Mul (x, k)  [n] b = Mul (a, a)  y = Sqrt (b)", error("overflow")),
        ("a = Mul (x, k)  b = Mul (a, a)  y = Tanh (b)", []),
        ("a = Add (x, k)  b = Abs (a)  [n] y = Sub (b, k)", error("loss")),
        ("a = Mul (x, tiny)  [n] b = Mul (a, a)  c = Sqrt (b)  y = Mul (c, k)", error("loss")),
        ("i = Cast <to = 6> (x)  j = Add (i, far)  [n] y = Cast <to = 1> (j)", error("integers")),
        ("a = Mul (x, k)  [n] y = Softplus (a)", error("overflow")),
        ("a = Mul (x, tiny)  [n] y = Mul (a, a)", [("fp16-loss", "n", "warning")]),
        ("m = ReduceMean (x)  a = Sub (x, m)  y = ReduceMean (a)", []),
        ("s = Mul (tiny, tiny)  [n] a = Mul (x, s)  b = Abs (a)  c = Mul (b, k)  y = Mul (c, k)", error("loss")),
        ("y = Exp (x)", []),
    ],
)
def test_the_first_node_that_loses_its_value(run, body, found):
    constants = "<float k = {1000}, float tiny = {1e-4}, int32 far = {3001}>"
    assert blamed(run(f"g (float[32] x) => (y) {constants} {{ {body} }}", inputs={"x": normal(32)})) == found


@pytest.mark.parametrize("options", [(), ("--saveExternalData",)])
def test_folded_weights_overflow(run, options):
    text = """g (float[1,1,4,4] x) => (y) <float[1,1,1,1] w = {1000}, float[1] one = {1}, float[1] zero = {0},
      float[1] small = {1e-6}> {
      [n] a = Conv (x, w)  y = BatchNormalization <epsilon = 1e-9> (a, one, zero, zero, small) }"""
    result = run(text, options, {"x": normal(1, 1, 4, 4, scale=0.001)})
    assert blamed(result) == error("overflow")
    assert "weights" in result[1][0].message


def test_a_long_batched_product_stalls_only_where_its_sum_is_half(run):
    text = "g (float[2,2,8192] a, float[2,8192,2] b) => (y) { [n] y = MatMul (a, b) }"
    inputs = {"a": np.ones((2, 2, 8192), "f"), "b": np.ones((2, 8192, 2), "f")}
    assert blamed(run(text, inputs=inputs)) == error("loss")
    assert blamed(run(text, inputs=inputs, backend="vulkan")) == []  # it runs on the CPU


@pytest.mark.parametrize(
    ("tail", "offset", "found"),
    [
        ("y = Cast <to = 2> (p)", 0, []),
        ("r = Round (p)  c = Clip (r, low, k)  u = Cast <to = 2> (c)  y = Transpose (u)", 0, []),
        ("q = Mul (p, k)  y = Cast <to = 6> (q)", 0, []),
        ("y = Cast <to = 2> (p)", 3000, error("loss")),
        ("q = Mul (p, k)  [n] i = Cast <to = 7> (q)  y = Gather (table, i)", 0, error("loss")),
    ],
)
def test_a_pixel_may_drift_and_an_index_may_not(run, tail, offset, found):
    text = f"""g (float[64,64] x, float[65536] table) => (y)
      <float k = {{255}}, float low = {{0}}, float o = {{{offset}}}> {{
      [{"n" if offset else "m"}] a = Sub (x, o)  s = Sigmoid (a)  p = Mul (s, k)  {tail} }}"""
    assert blamed(run(text, inputs={"x": normal(64, 64, offset=offset)})) == found


def test_near_ties_pass_and_lost_ranks_fail(run):
    text = "g (float[4000,16] x) => (y) { [n] y = ArgMax <axis = 1> (x) }"
    emulation, problems = run(text, inputs={"x": normal(4000, 16, offset=10)})
    assert not problems
    assert emulation.outputs[0].passed
    assert blamed(run(text, inputs={"x": normal(4000, 16, offset=5000)})) == error("loss")


@pytest.mark.parametrize(
    "tail",
    [
        "[cut] y = If (c) <then_branch = t () => (p) { p = Neg (b) }, else_branch = e () => (q) { q = Abs (b) }>",
        "[cut] i = NonZero (x)  y = Gather (b, i)",
    ],
)
def test_what_a_session_cannot_run_is_named_and_the_rest_checked(run, tail):
    text = f"g (float[8] x, bool c) => (y) {{ [n] b = Mul (x, x)  {tail} }}"
    emulation, problems = run(text)
    assert not problems
    assert emulation.unchecked[0].startswith("cut ran in floats")
    inner = [output.name for output in emulation.outputs if output.name != "y"]
    assert inner and all(name in emulation.unchecked[1] for name in inner)
    assert blamed(run(text, inputs={"x": normal(8, scale=1000)})) == error("overflow")


def test_a_model_that_cannot_be_emulated_is_no_pass(tmp_path, engine):
    prepared = prepare(engine, save(tmp_path, "g (float[8] x) => (y) { y = Mul (x, x) }"), Sizes(), {}, 0)
    file = engine.convert(prepared.file)
    in_floats = engine.run_mnn(file, prepared.feeds).outputs

    class Crashing(HalfRun):
        def _call(self, _):
            return lambda host: host.call(MnnRunError, file, os.abort)

    with pytest.raises(MobilediagError, match="half precision can't be emulated: MNN crashed"):
        Crashing(prepared, file, parse_target()[0]).judged(in_floats, 0.01, silent)
