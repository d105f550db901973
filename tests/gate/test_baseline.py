import json
import random
import shutil
from pathlib import Path

import onnx
import pytest

from testkit.baselines import ACCEPT, CHECK, changes
from testkit.projects import tiles
from testkit.support import MODELS

FIXTURES = Path(__file__).parent / "fixtures"


def test_accept_pass_make_it_worse_fail_and_improve(scan):
    tiles("m.onnx", {"/a/Tile": 10})
    assert scan("m.onnx").status == 1
    assert scan("m.onnx", *ACCEPT).status == 0
    passed = scan("m.onnx", *CHECK)
    assert passed.status == 0
    assert "region-explosion (error, 6,400 regions) at /a/Tile; in the baseline" in passed.out

    tiles("m.onnx", {"/a/Tile": 11})
    failed = scan("m.onnx", *CHECK)
    assert failed.status == 1
    assert "/a/Tile  (grew from 6,400 to 7,040 regions)" in failed.out

    tiles("m.onnx", {"/a/Tile": 5})
    better = scan("m.onnx", *CHECK)
    assert better.status == 0
    assert "at /a/Tile shrank from 6,400 to 3,200 regions" in better.out


def test_only_the_new_place_of_a_finding_fails(scan):
    scan(tiles("m.onnx", {"/a/Tile": 10}), *ACCEPT)
    ran = scan(tiles("m.onnx", {"/b/Tile": 9, "/a/Tile": 10}), *CHECK, "--format", "json")
    assert ran.status == 1
    assert [f["nodes"] for f in ran.models[0]["findings"]] == [["/b/Tile"]]
    assert [f["nodes"] for f in ran.models[0]["accepted"]] == [["/a/Tile"]]


def test_a_fixed_place_does_not_pay_for_a_new_one_elsewhere(scan):
    scan(tiles("m.onnx", {"/a/Tile": 10}), *ACCEPT)
    tiles("m.onnx", {"/b/Tile": 5}, after="Tanh")
    assert changes(scan, "m.onnx") == (1, [("new", "/b/Tile"), ("gone", "/a/Tile")])


def test_a_place_that_shrank_does_not_hide_one_that_grew(scan):
    scan(tiles("m.onnx", {"/a/Tile": 20, "/b/Tile": 5}), *ACCEPT)
    tiles("m.onnx", {"/a/Tile": 6, "/b/Tile": 7})
    assert changes(scan, "m.onnx") == (1, [("grew", "/b/Tile"), ("shrank", "/a/Tile")])


@pytest.mark.parametrize("name", ["affine_warp", "repeat_upsample", "rtdetr"])
def test_it_still_matches_after_every_node_and_tensor_is_renumbered(scan, name):
    options = "--backend", "vulkan", "--fail-on", "note"
    scan(shutil.copy(MODELS / f"{name}.onnx", "m.onnx"), *ACCEPT, *options)
    assert json.loads(Path("base.json").read_text())["models"][0]["accepted"]
    model = onnx.load("m.onnx", load_external_data=False)
    numbers = random.Random(0).sample(range(10**5), len(model.graph.node))
    tensors = {
        out: f"t{n}_{i}" for n, node in zip(numbers, model.graph.node, strict=True) for i, out in enumerate(node.output)
    }
    for number, node in zip(numbers, model.graph.node, strict=True):
        node.name = f"node_{node.op_type}_{number}"
        node.input[:], node.output[:] = ([tensors.get(t, t) for t in names] for names in (node.input, node.output))
    for info in model.graph.output:
        info.name = tensors[info.name]
    Path("m.onnx").write_bytes(model.SerializeToString())
    assert changes(scan, "m.onnx", *options) == (0, [])


def test_names_that_swap_places_are_no_change(scan):
    scan(tiles("m.onnx", {"Tile_1": 20, "Tile_2": 5}), *ACCEPT)
    assert changes(scan, tiles("m.onnx", {"Tile_2": 20, "Tile_1": 5})) == (0, [])


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"severity": "warning"}, "from a warning to an error"),
        ({"launches": 200}, "from 200 to"),
    ],
)
def test_a_higher_cost_at_the_same_count_is_growth(scan, edit, expected):
    scan(tiles("m.onnx", {"/a/Tile": 10}), *ACCEPT, "--mnn", "2.8.2")
    stored = json.loads(Path("base.json").read_text())
    stored["models"][0]["accepted"][0] |= edit
    Path("base.json").write_text(json.dumps(stored))
    ran = scan("m.onnx", *CHECK, "--mnn", "2.8.2")
    assert (ran.status, f"grew {expected}" in ran.out) == (1, True)


def test_hitting_another_release_is_growth(scan):
    scan(tiles("m.onnx", {"/a/Tile": 10}), *ACCEPT)
    Path("base.json").write_text(Path("base.json").read_text().replace("2.8.2 2.8.3", "2.8.2"))
    assert "grew onto MNN 2.8.3" in scan("m.onnx", *CHECK).out


@pytest.mark.parametrize("other", [("--backend", "vulkan", "--mnn", "2.8.2"), ("--mnn", "2.8.3"), ()])
def test_another_target_is_not_accepted(scan, other):
    scan(tiles("m.onnx", {"/a/Tile": 10}), *ACCEPT, "--mnn", "2.8.2")
    ran = scan("m.onnx", *CHECK, *other)
    assert ran.status == 1
    assert "holds this model only for metal with MNN 2.8.2" in ran.out


def test_a_renamed_model_keeps_its_entry_and_a_further_one_has_none(scan):
    scan(tiles("m.onnx", {"/a/Tile": 10}), tiles("n.onnx", {"/a/Tile": 9}), *ACCEPT)
    assert scan(shutil.copy("m.onnx", "copy.onnx"), *CHECK).status == 1
    Path("m.onnx").unlink()
    ran = scan("copy.onnx", *CHECK)
    assert (ran.status, "that of m.onnx stands in" in ran.out) == (0, True)


def test_writing_keeps_the_entries_of_broken_and_unscanned_models(scan):
    scan(*(tiles(f"{name}.onnx", {"/a/Tile": 10}) for name in "abc"), *ACCEPT, "--jobs", 1)
    Path("a.onnx").write_bytes(b"")
    assert scan("a.onnx", tiles("b.onnx", {"/a/Tile": 20}), *ACCEPT, "--jobs", 1).status == 2
    stored = json.loads(Path("base.json").read_text())["models"]
    assert {m["path"]: m["accepted"][0]["count"] for m in stored} == {"a.onnx": 6400, "b.onnx": 12800, "c.onnx": 6400}
    assert scan("a.onnx", *CHECK).status == 2


def test_paths_are_relative_to_the_baseline(scan, monkeypatch):
    Path("models").mkdir()
    scan(Path(tiles("models/m.onnx", {"/a/Tile": 10})).absolute(), *ACCEPT)
    monkeypatch.chdir("models")
    ran = scan("./m.onnx", "--baseline", "../base.json", "--format", "json")
    assert (ran.status, ran.models[0]["notices"]) == (0, [])


@pytest.mark.parametrize("saved", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_baseline_is_read_and_written_whole(scan, saved, version):
    Path("base.json").write_bytes(saved((FIXTURES / f"baseline-v{version}.json").read_text()).encode())
    before = json.loads(Path("base.json").read_bytes())["models"]
    assert changes(scan, tiles("m.onnx", {"/a/Tile": 10, "/b/Tile": 5})) == (0, [])
    scan(tiles("z.onnx", {"/a/Tile": 1}), *ACCEPT)
    after = json.loads(Path("base.json").read_text())
    assert (after["mobilediag-baseline"], after["models"][:-1]) == (2, before)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<<<<<<< HEAD\n", "not a valid baseline"),
        ('{"schema": 1, "models": []}', "not a baseline"),
        ('{"mobilediag-baseline": 3, "models": []}', "has version 3"),
        ('{"mobilediag-baseline": 1, "models": [{}]}', "needs the key 'path'"),
        ('{"mobilediag-baseline": 1, "models": {}}', "models must be a list"),
    ],
)
@pytest.mark.parametrize("option", [ACCEPT, CHECK])
def test_a_file_that_is_no_baseline_is_refused_and_kept(scan, text, cause, option):
    Path("base.json").write_text(text)
    ran = scan(tiles("m.onnx", {"/a/Tile": 10}), *option)
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert ran.err.startswith("error: base.json: ") and cause in ran.err
    assert Path("base.json").read_text() == text


def test_a_missing_baseline_is_an_error(scan):
    ran = scan(tiles("m.onnx", {"/a/Tile": 10}), *CHECK)
    assert (ran.status, "--write-baseline" in ran.err) == (2, True)
    assert scan("m.onnx", *CHECK, *ACCEPT).status == 2
