"""Start-up beside what MNN's OpenCL backend did on PoCL, and as the commands report it."""

import json

import pytest

import mobilediag
from mobilediag.target import BACKENDS
from testkit.startup_cases import OPENCL, model_path, predicted
from testkit.support import MODELS, SAMPLES, recorded, run_cli, save

CASES = recorded("startup.jsonl")
LAYER = "g (float[1,2,32,32] x) => (y) <float[1,2,2,2] w = {1,2,3,4,5,6,7,8}> { y = Conv (x, w) }"


def of_set(name):
    return [case for case in CASES if case["set"] == name]


@pytest.mark.parametrize("case", of_set("exports"), ids=lambda case: case["id"])
def test_the_programs_of_an_export(case, tmp_path):
    for backend in OPENCL:
        ours = predicted(model_path(case, tmp_path), case, backend)
        assert ours.programs == pytest.approx(case[backend]["programs"], abs=1)


@pytest.mark.parametrize("backend", OPENCL)
def test_the_trials_of_small_graphs(backend, tmp_path):
    for case in (*of_set("single ops"), *of_set("held-out networks")):
        ours = predicted(model_path(case, tmp_path), case, backend)
        assert ours.trials == pytest.approx(case[backend]["trials"], rel=0.25), case["id"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_equal_layers_are_prepared_once(backend, tmp_path):
    text = "g (float[1,4,32,32] x) => (y) <float[4,4,1,1] w = {%s}> { a = Conv (x, w)  %s }"
    one, two = (
        mobilediag.scan(save(tmp_path, text % (",".join("1234" * 4), tail)), backend=backend).startup
        for tail in ("y = Tanh (a)", "b = Tanh (a)  c = Conv (b, w)  y = Tanh (c)")
    )
    assert (one.programs, one.trials) == (two.programs, two.trials)
    assert two.repacked_bytes == 2 * one.repacked_bytes > 0
    assert (one.programs > 0) == (backend != "cpu")
    assert ("setCacheFile" in one.app_code) == (one.trials > 0) == (backend not in ("cpu", "vulkan-buffer"))
    assert one.evidence == ("run" if backend in OPENCL else "source")


def test_metal_dispatches_each_group_size_ten_times(tmp_path):
    # Four kernels over 31 x 31 x 1 or 16 x 31 x 1 threads. A grid that is one deep gets the default size alone.
    flat = mobilediag.scan(save(tmp_path, LAYER)).startup
    assert (flat.tuned_kernels, flat.trials) == (4, 40)
    batched = mobilediag.scan(save(tmp_path, LAYER.replace("[1,2,32", "[2,2,32"))).startup
    assert batched.trials == 10 * (3 * 9 + 6)


def test_vulkan_has_no_tuning_before_its_cache_file(tmp_path):
    before, since = (mobilediag.scan(save(tmp_path, LAYER), backend="vulkan", mnn=each) for each in ("3.0.3", "3.0.4"))
    assert before.startup.trials == 0 < since.startup.trials


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_rule_is_quiet_on_the_costliest_ordinary_model(backend):
    assert "slow-start" not in [each.rule for each in mobilediag.scan(MODELS / "rtdetr.onnx", backend=backend).findings]


def test_the_rule_names_the_cure_for_each_cause(tmp_path):
    clips = " ".join(f"c{n} = Constant <value_float = -{n}.0> ()  y{n + 1} = Clip (y{n}, c{n})" for n in range(130))
    pads = " ".join(f"y{n + 1} = Pad (y{n}, p)  z{n} = Relu (y{n + 1})" for n in range(130, 260))
    outputs = ", ".join(f"z{n}" for n in range(130, 260))
    text = f"g (float[1,64,64,64] y0) => ({outputs}) <int64[8] p = {{0,0,0,0,0,0,1,1}}> {{ {clips} {pads} }}"
    result = mobilediag.scan(save(tmp_path, text), backend="opencl-image")
    found = {each.unit: each for each in result.findings if each.rule == "slow-start"}
    assert [found[unit].places[0].op_type for unit in ("programs", "trials")] == ["Clip", "Relu"]
    assert "setCacheFile" in found["programs"].suggestion.summary
    assert "MNN_GPU_TUNING_NONE" in found["trials"].suggestion.summary


def test_the_reports_show_it():
    path = SAMPLES / "healthy.onnx"
    startup = json.loads(run_cli("scan", path, "--format", "json").stdout)["models"][0]["startup"]
    text = " ".join(run_cli("scan", path).stdout.split())
    assert f"start-up {startup['programs']} programs compiled, {startup['tuned_kernels']} kernels tuned" in text
    assert "read from MNN's source" in text


def test_the_apps_code_sets_the_modes_that_were_judged():
    path = SAMPLES / "healthy.onnx"
    plain, changed = (mobilediag.scan(path, **modes).startup.app_code for modes in ({}, {"precision": "high"}))
    assert "BackendConfig" not in plain and "modes.precision = MNN::BackendConfig::Precision_High;" in changed
    text = run_cli("scan", path, "--verbose", "--memory", "low").stdout
    assert "modes.memory = MNN::BackendConfig::Memory_Low;" in text and "net->setCacheFile(path);" in text


def test_a_diff_tells_it_by_module():
    (compared,) = mobilediag.diff(
        MODELS / "mobilenet_v2.onnx", MODELS / "segformer_b0.onnx", backend="opencl-buffer"
    ).targets
    totals = {total.name: total for total in compared.totals}
    for name in ("programs", "trials"):
        assert totals[name].after == getattr(compared.after.startup, name) != totals[name].before
        assert totals[name].after == sum(getattr(each, name) for each in compared.after.breakdowns[0].every_module)
        assert totals[name].modules
