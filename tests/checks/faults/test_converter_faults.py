"""Faults that take several nodes or a particular form, each beside its near miss, against the installed MNN."""

import pytest

from mobilediag import scan
from testkit.converter_faults import FAULTS, graph_of
from testkit.hazard_graphs import MAKERS, judged_by_mnn, seeded_feeds
from testkit.layer_graphs import layer_model
from testkit.support import recorded, save

RESULT_RULES = (*MAKERS, "rank-limit", "unsupported-op")


def said(path, release):
    return [(each.rule, each.severity) for each in scan(path, mnn=release).findings if each.rule in RESULT_RULES]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_reported_and_its_near_miss_is_not(name, engine):
    rule, severity, wrong, right = FAULTS[name]
    case = judged_by_mnn(engine, *graph_of(right))
    assert (case.correct, said(case.path, engine.version)) == (True, [])
    case = judged_by_mnn(engine, *graph_of(wrong))
    assert not case.correct
    assert said(case.path, engine.version)[0] == (rule, severity)


def test_no_failing_chain_of_layers_passes_in_silence(engine):
    engine.restart()
    cases = [judged_by_mnn(engine, model, seeded_feeds(model)) for model in map(layer_model, range(100))]
    outcomes = {(case.correct, bool(said(case.path, engine.version))) for case in cases}
    assert (False, True) in outcomes
    assert (False, False) not in outcomes


def test_a_tile_overflows_where_the_recorded_raster_is_empty(tmp_path):
    tiles = [case for case in recorded("regions.jsonl") if "Tile" in case["onnx"] and "2.8.4" in case["mnn"]]
    named = {case["id"] for case in tiles if ("rank-limit", "error") in said(save(tmp_path, case["onnx"]), "2.8.4")}
    assert named == {case["id"] for case in tiles if case["mnn"]["2.8.4"]["rasters"] == [0]} != set()
