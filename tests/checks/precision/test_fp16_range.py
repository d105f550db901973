import pytest

from mobilediag import scan
from testkit.support import save

SCALED = "g (float[8] x) => (y) <float c = {{{}}}> {{ y = Mul (x, c) }}"
BEST = "g (float[1,{}] x) => (y) {{ i = ArgMax <axis = 1> (x) j = Flatten (i) y = Cast <to = {}> (j) }}"
CAPPED = """g (float[1,24000] x) => (y) <int64 c = {{{}}}> {{
  i = ArgMax <axis = 1> (x) j = {} (i, c) y = Cast <to = 1> (j) }}"""
POSITIONS = """g (float[{0}] x) => (y) <int64 a = {{0}}, int64 b = {{{0}}}, int64 c = {{1}}> {{
  r = Range (a, b, c) f = Cast <to = 1> (r) y = Mul (x, f) }}"""
LOOKUP = "g (float[{},4] table, float[3] at) => (y) {{ i = Cast <to = 7> (at) y = Gather (table, i) }}"
CASES = [
    (SCALED.format(70000), ["error"]),
    (SCALED.format(65504), []),
    (SCALED.format(1e-9), ["warning"]),
    (SCALED.format(1e-6), []),
    ("g (float[8] x) => (y) <float c = {300}> { big = Mul (c, c) y = Add (x, big) }", ["error"]),
    ("g (float[8] x) => (y) <float c = {1000000}> { small = Log (c) y = Mul (x, small) }", []),
    ("g (float[8] x) => (y) <float a = {0}, float b = {3e38}> { y = Clip (x, a, b) }", []),
    ("g (float[8] x, bool[8] m) => (y) <float c = {-1e9}> { s = Where (m, c, x) y = Softmax (s) }", ["warning"]),
    (
        "g (float[8] x, float[8] m) => (y) <float c = {1e9}> { a = Mul (m, c) s = Sub (x, a) y = Softmax (s) }",
        ["error"],
    ),
    (BEST.format(4048, 1), ["warning"]),
    (BEST.format(2049, 1), []),
    (CAPPED.format(80, "Mod"), []),
    (CAPPED.format(3000, "Mod"), ["warning"]),
    (CAPPED.format(2048, "Min"), []),
    (CAPPED.format(80, "Max"), ["warning"]),
    (BEST.format(4048, 6), []),
    (POSITIONS.format(4096), ["warning"]),
    (POSITIONS.format(2049), []),
    (LOOKUP.format(5000), ["warning"]),
    (LOOKUP.format(2000), []),
]


def found(path, **options):
    return [finding for finding in scan(path, **options).findings if finding.rule == "fp16-range"]


@pytest.mark.parametrize(("text", "severities"), CASES)
def test_both_file_types(text, severities, tmp_path, engine):
    path = save(tmp_path, text)
    assert [finding.severity for finding in found(path)] == severities
    assert [finding.severity for finding in found(engine.convert(path))] == severities


def test_old_opencl_rounds_integer_indices(tmp_path):
    path = save(tmp_path, "g (float[5000,4] table, int64[3] ids) => (y) { y = Gather (table, ids) }")
    assert found(path, backend="opencl", mnn="2.8.3")[0].upgrade == "2.8.4"
    assert not found(path, backend="opencl", mnn="2.8.4")
    assert not found(path, backend="metal", mnn="2.8.3")


def test_a_tensor_above_the_threshold_is_not_read(tmp_path):
    path = save(tmp_path, "g (float[3] x) => (y) <float[3] c = {1,2,70000}> { y = Mul (x, c) }")
    assert found(path)
    assert not found(path, thresholds={"fp16-range": {"largest_constant": 2}})


MASK = """g (float[2,2] x, float[2,2] m, bool[2,2] b) => (y)
  <float c = {{-3.4e38}}, float[2,2] causal = {{0,-3.4e38,0,0}}, bool[2,2] upper = {{0,1,0,0}}> {{
  {}  y = Softmax <axis = 1> (s) }}"""
PRODUCT, SELECT = MASK.format("a = Mul (m, c)  s = Add (x, a)"), MASK.format("s = Where (b, c, x)")
MEAN = "g (float[1,4,{0},{0}] x) => (y) {{ y = ReduceMean <axes = [2, 3]> (x) }}"
POOL = "g (float[1,4,{0},{0}] x) => (y) {{ y = GlobalAveragePool (x) }}"
ARM = {"backend": "cpu", "precision": "low"}


@pytest.mark.parametrize(
    ("text", "target", "severities"),
    [
        (PRODUCT, {"backend": "opencl-buffer"}, ["error"]),
        (PRODUCT, {"backend": "vulkan"}, ["warning"]),
        (PRODUCT, {"backend": "vulkan-buffer"}, []),
        (PRODUCT, ARM, []),
        (SELECT, {}, ["warning"]),
        (SELECT, ARM, []),
        (MASK.format("s = Add (x, causal)"), {}, []),
        (MASK.format("s = Where (upper, c, x)"), {}, []),
        (MASK.format("s = Where (upper, x, c)"), {}, ["warning"]),
        (SCALED.format(70000), ARM, ["error"]),
        (SCALED.format(70000), {"backend": "cpu"}, []),
        (MEAN.format(256), {}, ["error"]),
        (MEAN.format(256), {"mnn": "3.2.5"}, []),
        (MEAN.format(256), {"precision": "high"}, []),
        (MEAN.format(256), ARM, []),
        (MEAN.format(200), {}, ["warning"]),
        (MEAN.format(112), {}, []),
        (POOL.format(256), {}, []),
        (POOL.format(256), {"backend": "opencl-image"}, ["error"]),
        (POOL.format(112), ARM, ["warning"]),
        (POOL.format(56), ARM, []),
    ],
)
def test_by_target(text, target, severities, tmp_path, engine):
    path = save(tmp_path, text)
    assert [finding.severity for finding in found(path, **target)] == severities
    assert [finding.severity for finding in found(engine.convert(path), **target)] == severities
