"""What spares a scan from working out every release must never change a result."""

import onnx
import pytest

from mobilediag import analysis as analysis_module
from mobilediag import scan
from mobilediag.backends import command_cost
from mobilediag.backends.flops import command_flops
from mobilediag.checks.cost.region_bound import bound_on
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.loading import analyse
from mobilediag.target import BACKENDS, Target, releases
from testkit.random_graphs import random_model
from testkit.support import MODELS, save

NORM = f"""g (float[2,3,4,5,6] x) => (float[2,3,4,5,6] y)
    <float[2,1,4,1,6] gamma = {{{",".join("1" * 48)}}}> {{ y = LayerNormalization <axis = -5> (x, gamma) }}"""


def assert_bounded(path, backend):
    analysis = analyse(path, Target(backend), Sizes())
    for release in releases.known():
        bound = bound_on(analysis, release)
        for raster in analysis.on_release(release).plan.rasters:
            assert raster.regions <= bound.regions and len(raster.inputs) <= bound.sources, (path, release)


def random_paths(folder, seeds):
    for seed in seeds:
        onnx.save(random_model(seed, most_steps=12), path := folder / f"{seed}.onnx")
        yield path


def test_no_raster_of_any_release_exceeds_the_bound(tmp_path):
    for seed, path in enumerate([save(tmp_path, NORM), *random_paths(tmp_path, range(48))]):
        assert_bounded(path, list(BACKENDS)[seed % len(BACKENDS)])


def test_a_command_costs_what_the_first_of_its_form_does(tmp_path):
    for path in [MODELS / "segformer_b0.onnx", *random_paths(tmp_path, range(12))]:
        model = analyse(path, Target(), Sizes())
        for analysis in (
            model.on(Target(backend, mnn)) for backend in BACKENDS for mnn in ("2.8.2", "2.9.0", "3.0.4", "3.6.1")
        ):
            commands = analysis.plan.commands
            assert analysis.costs == {each: command_cost(each, analysis.target) for each in commands}
            assert analysis.flops == {each: command_flops(each) for each in commands}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_healthy_model_is_converted_once(backend, monkeypatch):
    calls, convert = [], analysis_module.convert
    monkeypatch.setattr(analysis_module, "convert", lambda *given: calls.append(given) or convert(*given))
    scan(MODELS / "swin_t.onnx", backend=backend)
    assert len(calls) == 1
