"""A damaged .mnn file gets one line and exit status 2. Damage that leaves a well-formed model may be scanned."""

import random
import struct
from pathlib import Path

import onnx
import pytest

import mobilediag
from mobilediag.errors import MobilediagError
from testkit import mnn_oracle as oracle
from testkit.fuzz import fuzzed
from testkit.model_texts import BRANCHES, DYNAMIC, EXPLODES, LOOP
from testkit.random_graphs import random_model
from testkit.support import parse


@pytest.fixture(scope="module")
def originals(engine):
    texts = [EXPLODES, DYNAMIC, BRANCHES.replace("CONDITION", "c"), LOOP.replace("TRIPS", "five")]
    jobs = [(parse(text), ()) for text in texts] + [(random_model(seed), ()) for seed in range(6)]
    jobs += [(random_model(seed), ("--saveStaticModel",)) for seed in (1, 2)]
    paths = []
    for model, options in jobs:
        onnx.save(model, source := engine.scratch(".onnx"))
        paths.append(Path(engine.convert(source, options=options)))
    return paths


def refusal(folder, data):
    (folder / "bad.mnn").write_bytes(data)
    with pytest.raises(MobilediagError) as caught:
        mobilediag.scan(folder / "bad.mnn")
    return str(caught.value)


@pytest.mark.parametrize("data", [bytes(4), bytes(64), bytes(4096), b"\xff" * 64, b"not a model\n", b"\x04\0\0\0" * 16])
def test_filler_is_not_a_model(tmp_path, data):
    assert "bad.mnn: not an MNN model" in refusal(tmp_path, data)


def test_random_bytes_and_onnx_are_not_a_model(tmp_path):
    for seed in range(100):
        assert "not an MNN model" in refusal(tmp_path, random.Random(seed).randbytes(4 + 4 * seed))
    assert "not an MNN model" in refusal(tmp_path, parse(EXPLODES).SerializeToString())


def test_every_truncation_is_refused(tmp_path, originals):
    for path in originals:
        data = path.read_bytes()
        for length in {*range(1, len(data), len(data) // 40), *range(len(data) - 24, len(data))}:
            assert "damaged or truncated" in refusal(tmp_path, data[:length])


def test_a_zeroed_tail_is_refused(tmp_path, originals):
    data = originals[0].read_bytes()
    for kept in range(4, len(data) - 100, 20):
        refusal(tmp_path, data[:kept].ljust(len(data), b"\0"))


def test_offsets_and_counts_out_of_range(tmp_path, originals):
    data = originals[0].read_bytes()
    assert "outside the file" in refusal(tmp_path, struct.pack("<I", len(data) + 400) + data[4:])
    dims = struct.pack("<6i", 5, 2, 3, 4, 5, 6)
    assert "outside the file" in refusal(tmp_path, data.replace(dims, struct.pack("<i", 2**31 - 1) + dims[4:]))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"inputIndexes": [1]}, "nothing has produced"),
        ({"inputIndexes": [-1]}, "nothing has produced"),
        ({"outputIndexes": [9]}, "doesn't exist"),
        ({"type": "Const"}, "a part of it is missing"),
        ({"type": "Unique", "inputIndexes": []}, "nothing to work on"),
        ({"type": "Tile"}, "don't go together"),
        ({"type": "If", "main_type": "IfParam", "main": {"then_graph": "gone"}}, "don't go together"),
    ],
)
def test_a_well_formed_file_with_a_senseless_graph(engine, tmp_path, change, problem):
    net = oracle.net(oracle.placeholder("x", (2, 3)), ("TanH", ["x"], ["y"]))
    net["oplists"][1] |= change
    assert problem in refusal(tmp_path, Path(oracle.from_json(engine, net)).read_bytes())


def test_more_elements_than_can_be_counted(engine, tmp_path):
    net = oracle.net(oracle.placeholder("x", (2**30,) * 3), ("TanH", ["x"], ["y"]))
    assert "impossibly large" in refusal(tmp_path, Path(oracle.from_json(engine, net)).read_bytes())


def test_a_static_op_without_inputs(engine, tmp_path):
    described = [{"index": index, "blob": {"dims": [1, 4, 2, 2]}} for index in (0, 1)]
    ops = oracle.placeholder("x", (1, 4, 2, 2)), ("Convolution", [], ["y"], ("Convolution2D", {"common": {}}))
    net = oracle.net(*ops, usage="INFERENCE_STATIC", extraTensorDescribe=described)
    assert "nothing to work on" in refusal(tmp_path, Path(oracle.from_json(engine, net)).read_bytes())


def test_a_subgraph_that_calls_itself(engine, tmp_path):
    parameters = "IfParam", {"then_graph": "g", "else_graph": "g", "aliases_inputs": [{"data": ["x"]}]}
    branch = "If", ["x"], ["y"], parameters
    net = oracle.net(oracle.placeholder("x", (1,)), branch, subgraphs=[oracle.subgraph("g", ["x"], ["y"], branch)])
    assert "nest more than" in refusal(tmp_path, Path(oracle.from_json(engine, net)).read_bytes())


def test_fuzzing_finds_no_crash_under_caps_on_time_and_memory(tmp_path, originals):
    assert min(fuzzed(1500, tmp_path, originals)) > 100
