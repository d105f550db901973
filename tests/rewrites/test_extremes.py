"""Every rewrite on huge, tiny and non-finite values and on empty axes, against the original in onnxruntime."""

import itertools
import re
from pkgutil import iter_modules

import numpy as np
import onnx
import pytest

from mobilediag import rewrites
from mobilediag.analysis import Analysis
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.ir.sizes import Sizes
from mobilediag.rewrites.engine import merged_forms
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.edit import edited
from mobilediag.rewrites.engine.lookup import find_rewrite
from mobilediag.rewrites.engine.samples import Samples, other_sizes
from mobilediag.target import parse_target
from testkit.fix_trials import feeds_for, session
from testkit.support import parse

NAMES = [found.name.replace("_", "-") for found in iter_modules(rewrites.__path__) if not found.ispkg]
BY_NAME = {name: find_rewrite(name) for name in NAMES}
SIZES = {"n": 3, "h": 4}
X = "float[n,h,5] x"
IMAGE, VOLUME = "float[n,2,7,6] x", "float[n,2,4,5,5] x"
HIGH = "a = Reshape (x, [0,2,2,1,2,1,2,1,2,2])"


def high(nodes):
    return "float[n,64] x", f"{HIGH} {nodes} y = Flatten (b)"


def reduction(op_type, dtype="float"):
    return f"{dtype}[n,h,5] x", f"y = {op_type} (x, [1])", 18


# By rewrite: the inputs, the nodes and perhaps the opsets. The last node is rewritten, or the one that gives `a`.
# A list of integers stands for a constant, and `w[2,3]` for a weight.
CASES = {
    "drop-repeat": [("float[n,1,1] s, float[n,h,5] x", "t = Shape (x) a = Expand (s, t) y = Sub (a, x)")],
    "nearest-upsample": [("float[n,2,h,1,3,1] x", "y = Tile (x, [1,1,1,2,1,2])")],
    "pixel-shuffle": [
        ("float[n,3,2,2,h,5] x", "y = Transpose <perm = [0,1,4,2,5,3]> (x)"),
        ("float[n,3,h,2,5,2] x", "y = Transpose <perm = [0,1,3,5,2,4]> (x)"),
    ],
    "split-repeat": [(X, "y = Tile (x, [2,3,2])"), ("float[n,1,h,1,2] x", "y = Expand (x, [1,3,1,2,1])")],
    "split-transpose": [
        ("float[n,2,h,3,2] x", "y = Transpose <perm = [4,2,0,3,1]> (x)"),
        ("float[n,8,h,3] x", "y = DepthToSpace <blocksize = 2> (x)"),
    ],
    "split-slice": [
        ("float[2,n,3,h,4] x", "y = Slice (x, [0,1], [1,3], [1,4])"),
        ("float[2,n,3,h,4] x", "y = Slice (x, [1], [3], [4])"),
        ("float[2,n,3,h,4] x", "y = Slice (x, [-1], [-99], [2], [-1])"),
        ("float[2,n,3,h,4] x", "a = Slice (x, [-1], [99], [3]) y = Flatten <axis = 4> (a)"),
    ],
    "plain-slice": [(X, "y = Slice (x, [-9], [9], [1])")],
    "split-pad": [
        ("float[2,n,3,h,4] x", "y = Pad (x, [1,0,0,0,1,0,0,0,1,1])"),
        ("float[2,n,3,h,4] x", "y = Pad (x, [0,0,1,0,-1,0,1,0,0,1])"),
        ("float[n,2,h,4,4] x", 'y = Pad <mode = "reflect"> (x, [0,0,0,1,1,0,0,0,2,1])'),
        (X, "y = Pad <pads = [0,1,1,0,0,2], value = 1.5> (x)", 9),
    ],
    "split-chain": [("float[n,2,h,3,4] x", "t = Slice (x, [0], [1], [2]) y = Transpose <perm = [4,2,0,3,1]> (t)")],
    "split-broadcast": [
        ("float[n,3,h,2,4] x, float[n,1,h,1,4] s", f"y = {op_type} (x, s)") for op_type in ("Div", "Max", "Less")
    ],
    "expand-where": [("bool[n,h,5] c, float[n,h,5] x, float[n,1,5] s", "y = Where (c, x, s)")],
    "fold-matmul": [("float[n,1,3,3] m, float[n,h,3,2] x", "y = MatMul (m, x)")],
    "multiply-sum": [("float[n,h,2,3] m, float[n,h,3,2] x", "y = MatMul (m, x)")],
    "transpose-first": [("float[3,n] x", "y = Gemm <transA = 1> (x, w[3,2])")],
    "flat-convolution": [(VOLUME, "y = Conv <pads = [1,1,1,1,1,1], strides = [2,1,1]> (x, w[3,2,3,3,3])")],
    "explicit-padding": [
        (IMAGE, 'y = Conv <auto_pad = "SAME_LOWER"> (x, w[3,2,2,2], w[3])'),
        (IMAGE, "y = ConvTranspose <strides = [2,2], output_shape = [14,12]> (x, w[2,1,3,3])"),
    ],
    "plain-pool": [
        (IMAGE, "y = MaxPool <kernel_shape = [2,2], dilations = [2,2], pads = [1,1,1,1]> (x)"),
        (IMAGE, "y = MaxPool <kernel_shape = [2,3], strides = [2,2], pads = [1,0,0,1], ceil_mode = 1> (x)"),
        (IMAGE, "y = AveragePool <kernel_shape = [2,2], dilations = [2,2], pads = [1,1,1,1]> (x)", 19),
        (VOLUME, "y = AveragePool <kernel_shape = [3,3,3], strides = [2,2,2], pads = [1,1,1,1,1,1]> (x)"),
        (VOLUME, "y = GlobalMaxPool (x)"),
        (VOLUME, "y = GlobalAveragePool (x)"),
    ],
    "plain-blocks": [("float[n,h,2,4] x", "y = SpaceToDepth <blocksize = 2> (x)")],
    "positive-indices": [("float[n,5] x", "t = Transpose (x) y = GatherND (t, [-1])")],
    "sample-planes": [
        (f"{VOLUME}, float[n,2,3,2,3] grid", f'y = GridSample <mode = "{mode}"> (x, grid)', 20)
        for mode in ("linear", "nearest")
    ],
    "unfuse-norm": [
        (X, "s = Mul (x, x) v = ReduceMean <axes = [2]> (s) e = Add (v, w[1]) r = Sqrt (e) y = Div (x, r)")
    ],
    "unfused-constant": [
        ("float[n,3] x", "y = Gemm <beta = 2.0> (x, w[3,2], w[2])"),
        (X, "y = Add (x, w[5])"),
        *((X, f"y = {op_type} (w[1,1], x)") for op_type in ("Sub", "Mul", "Div", "Max", "Min", "Pow")),
    ],
    "lower-rank": [
        high("b = Tanh (a)"),
        high("b = Mul (a, w[2,1,2,1,2,1])"),
        high("b = Tile (a, [1,2,1,1,1,1,1,1,1,3])"),
        high("b = MatMul (a, a)"),
        (*high("b = ReduceSum (a, [1,4])"), 13, 17),
        high("b = Softmax <axis = 4> (a)"),
        high("b = Transpose <perm = [0,9,2,3,1,5,6,7,8,4]> (a)"),
        high("b = Slice (a, [1], [2], [4])"),
        high("b = Pad (a, [0,0,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,0,0])"),
        high("b = Concat <axis = 2> (a, a)"),
        high("b = Gather <axis = 4> (a, [1,0,1])"),
        high("b, c = Split <axis = 1> (a)"),
    ],
    "reduce-with-sum": [
        *map(reduction, ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")),
        reduction("ReduceL2", "float16"),
        (X, "y = ReduceLogSumExp <axes = [0,2]> (x)", 9, 13),
    ],
    "drop-reduction": [
        *(
            (X, f"y = Reduce{kind} <noop_with_empty_axes = 1> (x)", 18)
            for kind in ("Sum", "Mean", "Max", "Min", "Prod")
        ),
    ],
    "flat-softmax": [
        *((X, f"y = {op_type} <axis = 1> (x)") for op_type in ("Softmax", "LogSoftmax")),
    ],
    "last-index": [
        (X, "y = ArgMax <axis = 2, select_last_index = 1> (x)", 12, 18),
        ("float[n,5,h] x", "y = ArgMin <axis = 1, keepdims = 0, select_last_index = 1> (x)", 12, 18),
    ],
    "explicit-epsilon": [
        (IMAGE, "y = BatchNormalization (x, w[2], w[2], w[2], w[2])"),
        (IMAGE, "y = InstanceNormalization (x, w[2], w[2])"),
    ],
    "negative-axis": [
        (X, "y = LayerNormalization <axis = 2> (x, w[5])", 17),
    ],
    "signed-remainder": [
        (f"{X}, float[5] d", "y = Mod <fmod = 1> (x, d)"),
        ("int32[n,h,1] x", "d = Cast <to = 6> ([7,-3]) y = Mod <fmod = 1> (x, d)"),
    ],
    "slice-parts": [
        (X, "y, z = Split <axis = 2, num_outputs = 2> (x)", 18),
    ],
    "plain-prelu": [
        (X, "y = PRelu (x, w[5])"),
    ],
    "reflect-grid": [
        (f"{IMAGE}, float[n,4,4,2] grid", 'y = GridSample <padding_mode = "reflection"> (x, grid)', 16),
    ],
}
EVERY = [
    pytest.param(name, inputs, nodes, opset, id=f"{name}-{number}-opset{opset}")
    for name, cases in CASES.items()
    for number, (inputs, nodes, *opsets) in enumerate(cases)
    for opset in opsets or (11, 17)
]


def built(inputs, nodes, opset):
    stored, rng = [], np.random.default_rng(0)

    def constant(match):
        numbers = list(map(int, match[2].split(",")))
        array = rng.uniform(0.5, 1.5, numbers).astype(np.float32) if match[1] else np.array(numbers)
        stored.append(onnx.numpy_helper.from_array(array, f"k{len(stored)}"))
        return stored[-1].name

    nodes = re.sub(r"(?<!= )(w?)\[([-\d,]+)\]", constant, nodes)
    model = parse(f"g ({inputs}) => (y) {{ {nodes} }}", opset)
    model.graph.initializer.extend(stored)
    return model


def rewritten(model, name):
    """The result of each variant that holds, whatever it would cost, and whether it claims to be exact."""

    def read(sizes):
        return read_onnx("model.onnx", sizes, proto=model)

    axes = {dim.dim_param for info in model.graph.input for dim in info.type.tensor_type.shape.dim}
    source = read(Sizes(dims={axis: size for axis, size in SIZES.items() if axis in axes}))
    samples = Samples(source, other_sizes(Analysis(source, parse_target()[0], read)))
    node = next((node for node in source.graph.nodes if node.outputs[0].name == "a"), source.graph.nodes[-1])
    results = {}
    for variant in BY_NAME[name].variants:
        try:
            BY_NAME[name].write(draft := Draft(samples, node), *variant)
            results[edited(source, [draft])[0].SerializeToString()] = draft.exact
        except DeclinedError:
            continue
    assert results
    return results


def extremes(feeds, kind, seed):
    rng = np.random.default_rng(seed)

    def changed(array):
        if array.dtype.kind == "i":
            return rng.choice([np.iinfo(array.dtype).min, np.iinfo(array.dtype).max, 0, -5], array.shape)
        half = array.dtype == np.float16
        if kind == "non-finite":
            special = rng.choice([np.inf, -np.inf, np.nan], array.shape)
            return np.where(rng.random(array.shape) < (0.02, 0.2, 0.9)[seed % 3], special, np.round(array * 2) / 2)
        scales = {"large": 100, "huge": 3e3 if half else 1e30, "tiny": 1e-4 if half else 1e-30}
        return array * scales[kind]

    # A grid holds positions, and no runtime says what it samples at an infinite one.
    return {k: v if k == "grid" or v.dtype == bool else changed(v).astype(v.dtype) for k, v in feeds.items()}


def assert_same(want, got, exact):
    assert (want.shape, want.dtype) == (got.shape, got.dtype)
    scale = float(np.abs(want[np.isfinite(want)].astype(float)).max(initial=0))
    tolerance = 0 if exact else 2e-3 if want.dtype == np.float16 else 1e-5
    np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=0, atol=tolerance * scale)


@pytest.mark.parametrize(("name", "inputs", "nodes", "opset"), EVERY)
def test_extreme_values_give_the_same_results(name, inputs, nodes, opset):
    model = built(inputs, nodes, opset)
    original = session(model.SerializeToString())
    for result, exact in rewritten(model, name).items():
        running = session(result)
        for kind, seed in itertools.product(("large", "huge", "tiny", "non-finite"), range(6)):
            feeds = extremes(feeds_for(model, SIZES, seed), kind, seed)
            if name == "multiply-sum" and kind == "huge":  # once its terms overflow, a sum's order decides
                feeds["m"] /= 1e24
            if "ceil_mode" in nodes:  # onnxruntime's kernels for a plain MaxPool differ among themselves on these
                feeds["x"] = np.nan_to_num(feeds["x"], posinf=np.inf)
            assert_same(original.run(None, feeds)[0], running.run(None, feeds)[0], exact)


@pytest.mark.parametrize(("name", "inputs", "nodes", "opset"), EVERY)
def test_empty_axes_give_the_same_results(name, inputs, nodes, opset):
    model = built(inputs, nodes, opset)
    original = session(model.SerializeToString())
    for result, exact in rewritten(model, name).items():
        running = session(result)
        for n, h in ((0, 4), (3, 0), (0, 0), (1, 1)):
            feeds = feeds_for(model, {"n": n, "h": h})
            try:
                want = original.run(None, feeds)[0]
            except Exception:  # the original doesn't take these sizes either
                assert 0 in (n, h)
                continue
            assert_same(want, running.run(None, feeds)[0], exact)


def test_every_rewrite_has_a_case():
    assert CASES.keys() == BY_NAME.keys()


@pytest.mark.parametrize(
    "name", [*list(CASES)[list(CASES).index("reduce-with-sum") :], "plain-pool", "unfused-constant"]
)
def test_every_op_with_a_form_of_its_own_has_a_case(name):
    tried = {built(inputs, nodes, 18).graph.node[-1].op_type for inputs, nodes, *_ in CASES[name]}
    assert tried == BY_NAME[name].op_types


def test_every_form_of_lower_rank_has_a_case():
    nodes = [node for inputs, nodes, *_ in CASES["lower-rank"] for node in built(inputs, nodes, 18).graph.node]
    assert {merged_forms._FORMS[node.op_type] for node in nodes} == set(merged_forms._FORMS.values())
