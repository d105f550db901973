import pytest

from mobilediag import scan
from mobilediag.backends import backend_traits, command_cost, raster_cost
from mobilediag.backends.images import USUAL_IMAGE_LIMIT
from mobilediag.backends.packing import is_packed
from mobilediag.backends.refusals import CONDITIONS
from mobilediag.base.rule_pages import all_rules
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.plan import Axis, Family, Kernel, Loop, Raster, Region
from mobilediag.target import BACKENDS, Target, releases
from testkit.support import MODELS, recorded, save

OP = Op("Tile", "tile", [], [])
ONE = Axis(1, 0, 0)


def raster(source, output, axes, outer=(), src_offset=0):
    family = Family(Region(axes, src_offset), outer, source, (OP,))
    return Raster(output, [family], family.regions, OP, OP, "raster")


@pytest.mark.parametrize("backend", ["opencl-buffer", "opencl-image"])
def test_opencl_launches_are_the_recorded_ones(backend, tmp_path):
    wrong = []
    for case in recorded("regions.jsonl"):
        if real := case["mnn"]["3.6.1"].get(backend):
            totals = scan(save(tmp_path, case["onnx"]), backend=backend, mnn="3.6.1").totals
            if (totals.launches, totals.on_cpu) != (real["launches"], len(real["on_cpu"])):
                wrong.append(case["id"])
    assert wrong == []


@pytest.mark.parametrize("name", ["mobilenet_v2", "segformer_b0", "llama_gqa"])
def test_convolutions_launch_what_was_recorded(name):
    (case,) = (case for case in recorded("models/regions.jsonl") if case["id"] == name)
    totals = scan(MODELS / f"{name}.onnx", backend="opencl-buffer", mnn="3.6.1").totals
    assert totals.launches == case["mnn"]["3.6.1"]["opencl-buffer"]["launches"]


@pytest.mark.parametrize(
    ("backend", "release", "launches", "buffers"),
    [
        ("metal", "2.8.3", 600, 600),
        ("metal", "2.8.4", 1, 0),
        ("opencl-buffer", "2.8.2", 602, 0),
        ("opencl-buffer", "3.0.3", 600, 0),
        ("opencl-buffer", "3.0.4", 20, 0),
        ("opencl-image", "2.9.0", 601, 0),
        ("opencl-image", "3.6.1", 602, 0),
        ("vulkan", "3.6.1", 602, 600),
    ],
)
def test_twenty_runs_of_thirty_regions(backend, release, launches, buffers):
    tiled = raster(
        Tensor("x", (20, 4)), Tensor("y", (20, 30, 4)), (ONE, ONE, Axis(4, 1, 1)), (Axis(20, 4, 120), Axis(30, 0, 4))
    )
    cost = raster_cost(tiled, Target(backend, release))
    assert (cost.launches, cost.buffers) == (launches, buffers)


@pytest.mark.parametrize(("first_channel", "packed"), [(0, True), (4, True), (2, False)])
def test_a_slice_of_channels_is_packed_if_it_starts_on_a_pack(first_channel, packed):
    source, output = Tensor("x", (1, 12, 3, 3), layout="NC4HW4"), Tensor("y", (1, 4, 3, 3), layout="NC4HW4")
    sliced = raster(source, output, (ONE, Axis(4, 9, 9), Axis(9, 1, 1)), src_offset=first_channel * 9)
    assert is_packed(sliced, "batch-first") == is_packed(sliced, "channels-first") == packed


def test_a_refused_command_launches_nothing():
    x = Tensor("x", (4,))
    erf = Kernel("UnaryOp", [x], [x], OP, {"opType": "ERF"})
    assert (
        command_cost(erf, Target("metal", "3.6.1")).refusal,
        command_cost(erf, Target("metal", "3.6.1")).launches,
    ) == (
        "UnaryOp ERF",
        0,
    )
    assert command_cost(erf, Target("opencl-buffer", "3.6.1")).launches == 1


def test_a_serial_loop_launches_every_iteration_once_opencl_takes_it():
    x = Tensor("x", (4,))
    recurrent = Loop("recurrent", 50, 9, [x], [x], OP, parallel=False)
    assert command_cost(recurrent, Target("opencl-buffer", "3.3.0")).refusal
    assert command_cost(recurrent, Target("opencl-buffer", "3.4.0")).launches == 450


def test_the_tables_name_known_releases_and_conditions():
    for name in (*BACKENDS, "limits"):
        assert {start for history in releases.table(name).values() for start in history} <= set(releases.known())
    used = {
        name
        for backend in BACKENDS
        for each in releases.known()
        for name in backend_traits(Target(backend, each)).refusals
    }
    assert used == {*CONDITIONS, "byte-input", "byte-copy", "integer-tensor"}
    assert all_rules()["image-limit"].thresholds["max_size"] == USUAL_IMAGE_LIMIT


def test_releases_that_cost_alike_have_equal_traits():
    assert (
        backend_traits(Target("metal", "2.8.2"))
        == backend_traits(Target("metal", "2.8.3"))
        != backend_traits(Target("metal", "2.8.4"))
    )
