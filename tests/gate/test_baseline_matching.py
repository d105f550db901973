"""What a baseline must not accept, beside the near miss that it must."""

import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper

from mobilediag.gate.baseline_file import Record
from mobilediag.gate.pairing import paired
from testkit.baselines import ACCEPT, CHECK, changes
from testkit.projects import tiles


def test_a_fault_that_moved_is_new_though_its_shapes_are_the_same(scan):
    scan(tiles("m.onnx", {"/enc/Tile": 10}), *ACCEPT)
    tiles("m.onnx", {"/dec/Tile": 10}, after="Tanh")
    assert changes(scan, "m.onnx") == (1, [("new", "/dec/Tile"), ("gone", "/enc/Tile")])


def test_without_modules_other_neighbours_and_another_name_are_another_place(scan):
    scan(tiles("m.onnx", {"Tile_3": 10}), *ACCEPT)
    assert changes(scan, tiles("m.onnx", {"Tile_40": 10}, after="Tanh")) == (
        1,
        [("new", "Tile_40"), ("gone", "Tile_3")],
    )


def test_a_fault_that_left_a_module_which_still_exists_is_new(scan):
    scan(tiles("m.onnx", {"/enc/Tile": 10}), *ACCEPT)
    model = onnx.load(tiles("m.onnx", {"/dec/Tile": 10}))
    model.graph.node[1].name = "/enc/Exp"
    onnx.save(model, "m.onnx")
    assert changes(scan, "m.onnx") == (1, [("new", "/dec/Tile"), ("gone", "/enc/Tile")])


@pytest.mark.parametrize(
    ("name", "after"),
    [
        ("/enc/layers.1/Tile_7", "Exp"),
        ("/enc/layers.4/Tile", "Exp"),
        ("/model/enc/layers.1/Tile", "Exp"),
        ("/encoder/layers.1/Tile", "Exp"),
        ("node_tile_12", "Exp"),
        ("/enc/layers.1/Tile", "Tanh"),
    ],
)
def test_a_place_outlasts_a_new_name_or_a_new_neighbour(scan, name, after):
    scan(tiles("m.onnx", {"/enc/layers.1/Tile": 10}), *ACCEPT)
    assert changes(scan, tiles("m.onnx", {name: 10}, after=after)) == (0, [])


def hidden_tile(repeats=10, width=8, computed=False, suffix=""):
    """A Tile behind an op that nobody knows. `computed` builds its repeats from that op's shape."""
    nodes = [helper.make_node("Mystery", ["x"], ["m"], f"mystery{suffix}", domain="custom")]
    values = [repeats] if computed else [1, repeats]
    constants = [helper.make_tensor("c", TensorProto.INT64, [len(values)], values)]
    if computed:
        nodes += [helper.make_node("Shape", ["m"], ["s"], end=1), helper.make_node("Concat", ["s", "c"], ["r"], axis=0)]
    nodes.append(helper.make_node("Tile", ["m", "r" if computed else "c"], ["y"], f"tile{suffix}"))
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in (("x", [1, width]), ("y", None)))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("custom", 1)]
    graph = helper.make_graph(nodes, "hidden", [x], [y], constants)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), "m.onnx")
    return "m.onnx"


@pytest.mark.parametrize("computed", [False, True])
def test_a_tile_that_grows_behind_an_unanalysed_op_fails(scan, computed):
    scan(hidden_tile(computed=computed), *ACCEPT)
    assert changes(scan, hidden_tile(computed=computed, suffix="_9")) == (0, [])
    status, changed = changes(scan, hidden_tile(1000, computed=computed))
    assert status == 1 and ("grew", "tile") in changed


def test_an_unanalysed_op_may_shrink_but_not_take_more(scan):
    scan(hidden_tile(), *ACCEPT)
    assert changes(scan, hidden_tile(5, width=4)) == (0, [])
    assert changes(scan, hidden_tile(width=800)) == (1, [("grew", "mystery")])
    assert "grew or changed, from [1,10] to [1,11]" in scan(hidden_tile(11), *CHECK).out


def test_an_entry_without_operands_still_accepts_and_asks_to_be_written_again(scan):
    scan(hidden_tile(), *ACCEPT)
    stored = json.loads(Path("base.json").read_text()) | {"mobilediag-baseline": 1}
    for record in stored["models"][0]["accepted"]:
        record.pop("operands", None)
    Path("base.json").write_text(json.dumps(stored))
    ran = scan("m.onnx", *CHECK)
    assert (ran.status, "Write it again" in ran.out) == (0, True)


def test_a_kind_accepts_only_itself_and_no_kind_accepts_all_of_its_node():
    blank = Record("fault", op="Cast", node="cast", severity="error")
    first, second = replace(blank, kind="first"), replace(blank, kind="second")
    assert paired([second, first], [first], []) == ({1: first}, [])
    assert paired([second], [first], []) == ({}, [first])
    assert paired([first, second], [blank], []) == ({0: blank, 1: blank}, [])
    assert paired([first, replace(second, node="other")], [blank], []) == ({0: blank}, [])
    assert paired([first, second], [blank, first], []) == ({0: first, 1: blank}, [])


def test_a_findings_kind_is_stored_and_compared(scan, monkeypatch):
    from mobilediag.operations import scan as operation

    def with_kind(kind, run_checks=operation.run_checks):
        monkeypatch.setattr(operation, "run_checks", lambda a: [replace(f, kind=kind) for f in run_checks(a)])

    with_kind("first")
    scan(tiles("m.onnx", {"/a/Tile": 10}), *ACCEPT)
    assert changes(scan, "m.onnx") == (0, [])
    with_kind("second")
    assert changes(scan, "m.onnx") == (1, [("new", "/a/Tile"), ("gone", "/a/Tile")])


@pytest.mark.parametrize("seed", range(20))
def test_renumbered_places_all_find_their_own_size(seed):
    pick = random.Random(seed)
    before = [
        Record(
            "rule", pick.choice(["", "a"]), pick.choice(["", "enc.0", "enc.1", "dec"]), "Tile", pick.choice("xy"),
            pick.choice("pq"), pick.choice("uv"), f"n{index}", severity="error", count=pick.randrange(3),
        )
        for index in range(30)
    ]  # fmt: skip
    now = [replace(record, node=f"m{pick.random()}") for record in pick.sample(before, len(before))]
    pairs, left = paired(now, before, [record.module for record in now])
    assert left == []
    assert all(replace(now[index], node=record.node) == record for index, record in pairs.items())


def test_a_new_model_does_not_take_the_entry_of_one_that_exists(scan):
    scan(tiles("m.onnx", {"/a/Tile": 10}), *ACCEPT)
    ran = scan(shutil.copy("m.onnx", "new.onnx"), *CHECK)
    assert (ran.status, "no entry for new.onnx, so it accepts nothing" in ran.out) == (1, True)


def test_two_models_do_not_share_the_entry_of_one_that_is_gone(scan):
    scan(tiles("m.onnx", {"/a/Tile": 10}), *ACCEPT)
    ran = scan(
        shutil.copy("m.onnx", "a.onnx"), shutil.move("m.onnx", "b.onnx"), *CHECK, "--format", "json", "--jobs", 1
    )
    assert [model["verdict"] for model in ran.models] == ["fail", "fail"]


def test_models_keep_their_entries_when_their_folder_moves(scan):
    Path("old").mkdir()
    scan(tiles("old/a.onnx", {"/a/Tile": 10}), tiles("old/b.onnx", {"/a/Tile": 20}), *ACCEPT, "--jobs", 1)
    assert scan(shutil.move("old", "new"), *CHECK, "--jobs", 1).status == 0
