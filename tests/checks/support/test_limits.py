"""`unsupported-op`, `rank-limit`, `needs-module-api` and `grid-sample-5d`, each beside what MNN really does."""

import pytest

from mobilediag import scan
from mobilediag.runtime.errors import ConvertError, MnnRunError, NeedsModuleError
from testkit.support import save

BRANCHES = "<then_branch = t () => (float[4] a) { a = Relu (x) }, else_branch = e () => (float[4] b) { b = Neg (x) }>"
OUTCOMES = {
    "unsupported-op": [
        "g (float[2] x) => (float[2] y) <float[2] c = {1,2}> { z = Hardmax (c) y = Add (x, z) }",
        "g (float[4] x) => (bool[4] y) { y = IsNaN (x) }",
        "g (float[4] x, float[4] z) => (float[4] y) { y = Mean (x, z) }",
        'g (float[4] x) => (float[6] y) <int64[2] p = {1,1}> { y = Pad <mode = "wrap"> (x, p) }',
        'g (float[2,2] x) => (float[2,2] y) { y = Einsum <equation = "ij,jk,kl->il"> (x, x, x) }',
        'g (float[1,2,3,3,3] x) => (y) <float[5] s = {1,1,2,2,2}> { y = Resize <mode = "linear"> (x, , s) }',
        """<ir_version: 8, opset_import: ["" : 17, "local" : 1]> g (float[4] x) => (float[4] y) { y = local.F (x) }
        <domain: "local", opset_import: ["" : 17]> F (a) => (b) { b = Relu (a) }""",
    ],
    "needs-module-api": [
        f"g (float[4] x) => (float[4] y) <bool c = {{1}}> {{ y = If (c) {BRANCHES} }}",
        "g (float[4] x) => (int64[1,N] y) { y = NonZero (x) }",
        "g (int32[4] x) => (int32[N] y) { y = Unique (x) }",
        """g (float[4] x) => (y) {
          e = SequenceConstruct (x) s = SequenceInsert (e, x) y = ConcatFromSequence <axis = 0> (s) }""",
        """g (float[4] x) => (y) {
          e = SequenceConstruct (x, x) s = SequenceErase (e) y = ConcatFromSequence <axis = 0> (s) }""",
        "g (float[4] x, int64[2] s) => (float[A,B] y) { y = Reshape (x, s) }",
        "g (float[4] x) => (float[A] y) <int64[1] z = {0}> { e = ArgMax (x) y = Slice (x, z, e) }",
        """g (float[3,1,1] x) => (float[3,1,1,1] y) <float[1,3,1] w = {1,1,1}, float[1,6] b = {1,1,1,1,1,1}> {
          y = GRU <hidden_size = 1, linear_before_reset = 1> (x, w, w, b) }""",
    ],
    "": [
        "g (float[4] x) => (float[4] y) { y = Relu (x) unread = Hardmax (x) }",
        "g (float[4] x) => (float[4] y) { s = Shape (x) y = Reshape (x, s) }",
        """g (float[4] x) => (y) {
          e = SequenceEmpty () s = SequenceInsert (e, x) y = ConcatFromSequence <axis = 0> (s) }""",
    ],
}


def found(path, rule, **options):
    return [finding for finding in scan(path, **options).findings if finding.rule == rule]


@pytest.mark.parametrize(("rule", "text"), [(rule, text) for rule, texts in OUTCOMES.items() for text in texts])
def test_the_rule_that_fires_is_what_happens_in_mnn(rule, text, tmp_path, engine):
    paths, happened = [save(tmp_path, text, opset=19)], ""
    try:
        paths.append(engine.convert(paths[0]))
        engine.trace(paths[1])
    except NeedsModuleError:
        happened = "needs-module-api"
    except (ConvertError, MnnRunError):
        happened, paths = "unsupported-op", paths[:1]
    assert happened == rule
    for path in paths:
        assert {finding.rule for finding in scan(path).findings} & set(OUTCOMES) == {rule} - {""}


def test_only_the_start_of_a_data_dependent_shape_is_named(tmp_path):
    text = "g (float[4] x) => (y) { p = NonZero (x) s = Shape (p) y = Reshape (p, s) }"
    assert found(save(tmp_path, text), "needs-module-api")[0].nodes == ["p"]


def test_an_op_that_a_later_converter_takes(tmp_path):
    path = save(tmp_path, "g (float[4] x, int32[1] like) => (int32[4] y) { y = CastLike (x, like) }")
    assert found(path, "unsupported-op", mnn="2.9.6")[0].upgrade == "3.0.0"
    assert not found(path, "unsupported-op")


def test_nine_axes_need_2_9_5(tmp_path):
    path = save(tmp_path, "g (float[2,1,2,1,2,1,2,1,2] x) => (y) { y = Relu (x) }")
    (finding,) = found(path, "rank-limit", mnn="2.9.3")
    assert (finding.upgrade, finding.suggestion.onnx) == ("2.9.5", "x = Reshape(x, [2,2,2,2,2])")
    assert not found(path, "rank-limit", mnn="2.9.5")


@pytest.mark.parametrize(
    ("backend", "release", "upgrades"),
    [("metal", "2.8.3", ["2.8.4"]), ("metal", "2.8.4", []), ("opencl", "2.9.5", ["2.9.6"]), ("vulkan", "3.6.1", [""])],
)
def test_a_5d_grid_sample_needs_a_kernel(backend, release, upgrades, tmp_path, engine):
    path = save(tmp_path, "g (float[1,4,3,3,3] x, float[1,2,2,2,3] grid) => (y) { y = GridSample (x, grid) }", opset=20)
    for each in (path, engine.convert(path)):
        assert [finding.upgrade for finding in found(each, "grid-sample-5d", backend=backend, mnn=release)] == upgrades
