"""Small models that every engine must run alike: the awkward ways into and out of MNN."""

import numpy as np
import onnx

from testkit.runtime_models import BRANCHING
from testkit.support import SAMPLES, parse

X = np.array([[1.0000001, -2, 3], [-4, 5e-7, 6]], np.float32)
IMAGE = {"image": np.random.default_rng(0).standard_normal((1, 3, 32, 32), np.float32)}
ODD = ["/a/../b c", 'it\'s "$(x)" 输入;*']


def _odd_names():
    model = parse("g (float[2,3] a, float[2,3] b) => (float[2,3] y) { y = Sub (a, b) }")
    for info, name in zip((*model.graph.input, *model.graph.output), (*ODD, "../out: (1)"), strict=True):
        info.name = name
    model.graph.node[0].input[:], model.graph.node[0].output[:] = ODD, ["../out: (1)"]
    return model


# The model, its inputs, and the converter's options.
CASES = {
    "odd names": (_odd_names(), {ODD[0]: X, ODD[1]: 3 * X}, ()),
    "integers": (
        parse("g (int64[3] i, int64[3] j) => (int64[6] y) { y = Concat <axis = 0> (i, j) }"),
        {"i": np.array([2**24 + 1, -1234567, 0]), "j": np.array([7, 2**31 - 1, -1])},
        (),
    ),
    "bytes": (
        parse("g (uint8[2,2] x) => (float[2,2] y) { y = Cast <to = 1> (x) }"),
        {"x": np.array([[0, 255], [128, 3]], np.uint8)},
        (),
    ),
    "scalars": (
        parse("g (float[N,3] x, float s) => (float[N,3] y, float z) { y = Mul (x, s)  z = Neg (s) }"),
        {"x": X, "s": np.array(2.5, np.float32)},
        (),
    ),
    "branches": (parse(BRANCHING), {"x": X, "c": np.array(False)}, ()),
    "weight file": (onnx.load(SAMPLES / "healthy.onnx"), IMAGE, ("--saveExternalData",)),
    "packed": (
        parse("g (float[2,6,4,6] x) => (float[2,6,2,3] y) { y = MaxPool <kernel_shape=[2,2], strides=[2,2]> (x) }"),
        {"x": np.random.default_rng(0).standard_normal((2, 6, 4, 6), np.float32)},
        ("--keepInputFormat=0",),
    ),
    "empty": (
        parse("g (float[N,3] x, float[2,3] k) => (y, z) { y = Neg (x)  z = Concat <axis=0> (x, k) }"),
        {"x": X[:0], "k": X},
        (),
    ),
    "no inputs": (parse("g () => (float[2] y) <float[2] k = {1, 2}> { y = Neg (k) }"), {}, ()),
}


def check_case(engine, name):
    model, feeds, options = CASES[name]
    onnx.save(model, path := engine.host.scratch(".onnx"))
    expected = engine.host.run_onnx(path, feeds).outputs
    actual = engine.run(file := engine.host.convert(path, options=options), feeds).outputs_like(expected)
    if name == "packed":  # the package takes these through a Module, and the outputs through a Session
        np.testing.assert_allclose(engine.tensors(file, feeds, ["y"])["y"], expected["y"], 1e-3)
    assert actual.keys() == expected.keys()
    for output, array in expected.items():
        tolerance = 1e-3 if array.dtype.kind == "f" else 0
        np.testing.assert_allclose(np.atleast_1d(actual[output]), np.atleast_1d(array), tolerance, err_msg=name)


def check_inner_tensors(engine):
    path = SAMPLES / "healthy.onnx"
    expected = engine.host.run_onnx(path, IMAGE, ["summed"], optimise=False).outputs
    actual = engine.tensors(file := engine.convert(path), IMAGE, ["summed", "absent", "scores", "summed"])
    assert sorted(actual) == ["scores", "summed"]
    for name, array in actual.items():
        np.testing.assert_allclose(array, expected[name], atol=1e-3)
    assert engine.tensors(file, IMAGE, ["absent"]) == {}
