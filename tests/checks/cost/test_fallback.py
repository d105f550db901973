"""`cpu-fallback` and `image-limit`."""

import pytest

from mobilediag import scan
from testkit.support import MODELS, recorded, save

WIDE = "g (float[1,256,8,{}] x) => (y) {{ y = Sigmoid (x) }}"


def found(path, rule, **options):
    return [finding for finding in scan(path, **options).findings if finding.rule == rule]


@pytest.mark.parametrize("case", recorded("models/regions.jsonl"), ids=lambda case: case["id"])
def test_nothing_in_the_recorded_models_falls_back_on_opencl_buffers(case):
    result = scan(MODELS / f"{case['id']}.onnx", backend="opencl-buffer", mnn="3.6.1", shapes=case["shapes"])
    assert result.totals.on_cpu == 0
    assert {f.rule for f in result.findings if f.severity == "error"} <= {"region-explosion"}


def test_islands_crossings_and_bytes(tmp_path):
    text = """g (float[1000] x) => (y) {
      a = Sin (x)  b = Erf (a)  c = Cos (x)  d = Erf (c)  e = Erf (b)  f = Add (e, d)  g = Erf (f)  y = Sin (g) }"""
    (finding,) = found(save(tmp_path, text), "cpu-fallback")
    assert (finding.severity, sorted(finding.nodes)) == ("warning", ["b", "d", "e", "g"])
    assert finding.cost.startswith("4 commands on the CPU, in 3 islands: 6 crossings between GPU and CPU and 24.0 kB")
    assert "OpenCL" not in finding.cost  # an iPhone has none


def test_branches_that_meet_on_the_cpu_are_one_island(tmp_path):
    text = """g (float[8] x) => (y) {
      a = Sin (x)  b = Erf (a)  c = Cos (x)  d = Erf (c)  e = Greater (b, d)  y = Cast <to = 1> (e) }"""
    (finding,) = found(save(tmp_path, text), "cpu-fallback", backend="vulkan")
    assert "in 1 island: 2 crossings" in finding.cost


def test_a_tensor_that_the_cpu_updates_in_place_crosses_twice(tmp_path):
    text = "g (float[1,25] x) => (y) <int64 axis = {1}> { a = Sin (x)  b = CumSum (a, axis)  y = Cos (b) }"
    (finding,) = found(save(tmp_path, text), "cpu-fallback")
    assert "3 crossings between GPU and CPU and 300 bytes" in finding.cost
    assert finding.places[0].detail.endswith("3 crossings, 300 bytes")


@pytest.mark.parametrize("name", ["vit_base", "swin_t", "llama_gqa"])
def test_a_transformer_on_vulkan_gets_one_finding_with_one_conclusion(name):
    (finding,) = found(MODELS / f"{name}.onnx", "cpu-fallback", backend="vulkan")
    assert "OpenCL buffer and Vulkan buffer can run all of it" in finding.cost
    assert len(finding.nodes) == len(finding.places)


def test_a_small_island_at_the_end_is_a_note(tmp_path):
    path = save(tmp_path, "g (float[8] x) => (y) { a = Sin (x) y = Erf (a) }")
    assert [finding.severity for finding in found(path, "cpu-fallback")] == ["note"]


def test_a_loop_of_several_commands_needs_3_4_0(tmp_path):
    path = save(tmp_path, "g (float[3,4,5,6,8] x, float[3,1,5,1,8] s) => (y) { y = Mul (x, s) }")
    assert found(path, "cpu-fallback", mnn="3.3.0")[0].upgrade == "3.4.0"
    assert not found(path, "cpu-fallback", mnn="3.4.0")
    assert found(path, "cpu-fallback", backend="vulkan")[0].upgrade == ""


def test_the_image_limit_is_exact_and_an_option(tmp_path):
    assert not found(save(tmp_path, WIDE.format(256)), "image-limit", backend="opencl")
    path = save(tmp_path, WIDE.format(257))
    assert found(path, "image-limit", backend="opencl")[0].places[0].count == 16448
    assert not found(path, "cpu-fallback", backend="opencl")
    assert not found(path, "image-limit", backend="opencl-buffer")
    assert not found(path, "image-limit", backend="opencl", thresholds={"image-limit": {"max_size": 32768}})


def test_the_weights_of_a_patch_embedding_fit_no_image():
    (finding,) = found(
        MODELS / "vit_base.onnx", "image-limit", backend="opencl", shapes={"pixel_values": (1, 3, 224, 224)}
    )
    assert [place.detail for place in finding.places] == ["weights [768,3,16,16]: an image of 4 x 49,152"]
