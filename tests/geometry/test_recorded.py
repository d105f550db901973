"""The predictions against what six releases of MNN really did."""

import pytest

from mobilediag.ir.sizes import parse_sizes
from mobilediag.operations.loading import analyse
from mobilediag.target import Target
from testkit.support import MODELS, recorded, save

RELEASES = ["2.8.2", "2.8.4", "3.0.0", "3.2.0", "3.4.0", "3.6.1"]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    return [
        (case, analyse(save(folder, case["onnx"], f"{case['id']}.onnx"), Target("metal", "3.6.1"), parse_sizes()))
        for case in recorded("regions.jsonl")
    ]


def counts(plan):
    return [raster.regions for raster in plan.rasters], [[loop.iterations, loop.commands] for loop in plan.loops]


@pytest.mark.parametrize("release", RELEASES)
def test_every_recorded_case(cases, release):
    wrong = []
    for case, analysis in cases:
        rasters, loops = counts(analysis.on_release(release).on_backend("cpu").plan)
        real = case["mnn"][release]
        if real["rasters"] == [0]:
            continue  # a Tile that overruns MNN's arrays, so that what was recorded is undefined behaviour
        if sorted(rasters) != sorted(real["rasters"]) or sorted(loops) != sorted(real.get("loops", loops)):
            wrong.append((case["id"], rasters, loops, real))
    assert wrong == []


@pytest.mark.parametrize("model", recorded("models/regions.jsonl"), ids=lambda model: model["id"])
def test_every_recorded_model(model):
    path = MODELS / f"{model['id'].removesuffix('.onnx')}.onnx"
    analysis = analyse(path, Target("metal", "3.6.1"), parse_sizes(model["shapes"]))
    for release in RELEASES:
        plan, real = analysis.on_release(release).on_backend("cpu").plan, model["mnn"][release]
        rasters, loops = counts(plan)
        assert plan.skipped == []
        assert sorted(rasters) == sorted(real["rasters"]), release
        assert sorted(loops) == sorted(real.get("loops", loops)), release
