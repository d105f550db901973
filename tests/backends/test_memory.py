import random
from collections import Counter

import pytest

from mobilediag import scan
from mobilediag.backends.memory.pools import Images, OneBlock, Request, Splitting, WholeBuffers
from mobilediag.target import BACKENDS
from testkit.fault_examples import example_model
from testkit.memory_cases import TOLERANCES, errors
from testkit.support import MODELS, recorded, save

CONVOLUTION = "g (float[1,64,40,40] x, float[64,64,3,3] W) => (y) { y = Conv <pads = [1,1,1,1]> (x, W) }"


def with_weights(tmp_path, text):
    path = tmp_path / "model.onnx"
    path.write_bytes(example_model(text, 17)[0].SerializeToString())
    return path


def test_recorded_models_are_within_tolerance_on_every_backend():
    cases = recorded("models/memory.jsonl")
    found = [item for case in cases for item in errors(MODELS / f"{case['id']}.onnx", case).items()]
    misses = Counter(target for target, error in found if abs(error) > TOLERANCES[target[0]])
    assert misses == {("cpu", "low"): 1}  # swin_t, whose masks are computed while it is resized
    assert max(abs(error) for _, error in found) < 0.2


@pytest.mark.parametrize(("pool", "held"), [(WholeBuffers, 60), (lambda: Splitting(1), 60), (OneBlock, 30)])
def test_growing_tensors_are_all_paid_for_unless_the_layout_is_deferred(pool, held):
    pool = pool()
    for size in (10, 20, 30):
        pool.take(Request(size))()
    assert pool.held == held


@pytest.mark.parametrize(("pool", "held"), [(WholeBuffers, 140), (lambda: Splitting(1), 100), (OneBlock, 100)])
def test_only_opencl_cannot_split_a_free_block(pool, held):
    pool = pool()
    pool.take(Request(100))()
    for release in [pool.take(Request(40)), pool.take(Request(40))]:
        release()
    pool.take(Request(100))
    assert pool.held == held


def test_an_image_serves_only_what_fits_both_sides_and_its_type():
    pool = Images()
    for width, height, dtype in ((8, 8, "float32"), (4, 8, "float32"), (16, 2, "float32"), (4, 4, "int32")):
        pool.take(Request(width * height, (width, height, dtype)))()
    assert pool.held == 64 + 32 + 16


@pytest.mark.parametrize("make", [WholeBuffers, lambda: Splitting(4), lambda: OneBlock(4)])
def test_a_pool_holds_what_is_live_and_loses_nothing(make):
    draw = random.Random(0)
    for _ in range(50):
        pool, live, asked = make(), [], 0
        for _ in range(60):
            if live and draw.random() < 0.45:
                live.pop(draw.randrange(len(live)))[1]()
            else:
                size = 4 * draw.randint(1, 50)
                live.append((size, pool.take(Request(size), fresh=draw.random() < 0.1)))
                asked += size
            assert sum(size for size, _ in live) <= pool.held <= asked
        for _, release in live:
            release()
        assert sum(size for size, _, _ in pool._free) == pool.held


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_parts_add_up_and_the_timeline_is_bounded(backend):
    memory = scan(MODELS / "swin_t.onnx", backend=backend).memory
    assert min(memory.weights, memory.activations) > 0 <= memory.scratch
    assert memory.weights + memory.activations + memory.scratch == memory.session_bytes >= memory.gpu_bytes
    assert (memory.gpu_bytes == 0, memory.evidence == "source") == (backend == "cpu", backend == "metal")
    assert 100 < len(memory.timeline) <= 200
    assert all(point.live <= point.held for point in memory.timeline)
    peak = max(memory.timeline, key=lambda point: point.live)
    assert peak.node == memory.peak_node
    assert 0 < sum(block.bytes for block in memory.largest) <= peak.live


@pytest.mark.parametrize("backend", BACKENDS)
def test_both_file_types_agree(backend, tmp_path, engine):
    path = with_weights(tmp_path, CONVOLUTION)
    onnx, mnn = (scan(file, backend=backend).memory.session_bytes for file in (path, engine.convert(path)))
    assert onnx == mnn


def test_quantised_weights_stay_small_only_in_low_memory_mode(tmp_path):
    path = with_weights(tmp_path, "g (float[1,4,512] x, float[512,512] W) => (y) { y = MatMul (x, W) }")
    plain, expanded, kept = (
        scan(path, backend="cpu", converter=converter, memory=memory).memory.weights
        for converter, memory in (("", "normal"), ("--weightQuantBits 8", "normal"), ("--weightQuantBits 8", "low"))
    )
    assert plain == expanded == pytest.approx(4 * kept, rel=0.03)


def test_a_command_that_falls_back_holds_its_operands_on_both_sides(tmp_path):
    path = save(tmp_path, "g (float[1,4,64,64] x) => (y) { a = Sin (x) b = Erf (a) y = Sin (b) }")
    result = scan(path, backend="vulkan")
    assert result.totals.on_cpu == 1
    assert result.memory.session_bytes - result.memory.gpu_bytes == 2 * 4 * 64 * 64 * 4


def test_opencl_never_frees_the_copies_of_a_loop_from_3_4(tmp_path):
    steps = " ".join(f"a{step + 1} = MatMul (a{step}, a{step})" for step in range(8))
    path = save(tmp_path, f"g (float[4,64,64] a0) => (a8) {{ {steps} }}")
    before, after = (scan(path, backend="opencl-image", mnn=mnn).memory.gpu_bytes for mnn in ("3.3.0", "3.4.0"))
    assert after > 3 * before


def test_unanalysed_ops_make_it_a_lower_bound(tmp_path):
    path = save(tmp_path, "g (float[8,8] x) => (y) { a = NonZero (x) y = Neg (a) }")
    assert not scan(path).memory.complete


def test_measure_sets_the_real_figure_beside_the_predicted(tmp_path):
    text = "g (float[1,256,512] x, float[512,512] W) => (y) { a = MatMul (x, W) y = Sigmoid (a) }"
    measured = scan(with_weights(tmp_path, text), backend="opencl-buffer", measure=True).measurement
    assert measured.memory_backend == "cpu"
    assert measured.predicted_bytes == pytest.approx(measured.measured_bytes, rel=0.25)
