"""The node and the cause that a failure is blamed on, and how few conversions that takes."""

import onnx
import pytest

from mobilediag import verify
from mobilediag.operations.verify import predicted
from mobilediag.operations.verify.option_causes import options_shown_by
from mobilediag.report.answers.verify import verify_answers
from mobilediag.runtime.engine import Engine
from testkit.buried import buried, hazard_model
from testkit.runtime_models import blamed
from testkit.support import SAMPLES, recorded, save

HEALTHY = SAMPLES / "healthy.onnx"


@pytest.fixture
def without_scan(monkeypatch):
    monkeypatch.setattr(predicted, "result_findings", lambda analysis: [])


@pytest.fixture
def conversions(monkeypatch):
    """The node count of each graph that gets converted."""
    sizes, convert = [], Engine.convert

    def counting(self, path, *arguments, **options):
        sizes.append(len(onnx.load(path).graph.node))
        return convert(self, path, *arguments, **options)

    monkeypatch.setattr(Engine, "convert", counting)
    return sizes


def chain_with(faults, length=60):
    lines = [faults.get(n, "t{n} = Sin (t{p})").format(n=n, p=n - 1) for n in range(1, length + 1)]
    head = f"g (float[4,6] t0) => (float[4,6] t{length}) <float by = {{2}}>"
    return f"{head} {{ {' '.join(lines)} }}"


def test_unknown_faults_are_all_found_from_one_run(tmp_path, without_scan, conversions):
    # Not a fault that reads out of bounds: a NaN from the heap would hide the second.
    remainder = "m{n} = Neg (t{p})  t{n} = Mod <fmod = 1> (m{n}, by)"
    result = verify(save(tmp_path, chain_with({3: remainder, 50: remainder})), backend="cpu")
    assert blamed(result) == [("wrong-values", "t3"), ("wrong-values", "t50")]
    assert conversions == [62, 1, 1]


# A reversing Slice writes out of bounds, and whether a run shows that depends on the heap.
SHOWN_BY_ANY_RUN = [row for row in recorded("hazards.jsonl") if row["fires"] and row["rule"] != "reverse-slice"]


@pytest.mark.parametrize("row", SHOWN_BY_ANY_RUN, ids=lambda row: row["id"])
def test_a_hazard_that_the_scan_does_not_know_is_found_too(tmp_path, without_scan, row):
    onnx.save(buried(hazard_model(row), seed=2, layers=2), tmp_path / "model.onnx")
    assert [node for _, node in blamed(verify(tmp_path / "model.onnx", backend="cpu"))] == ["culprit"]


def test_a_fault_in_a_constant_mask_is_blamed_on_the_mask(tmp_path):
    text = """g (float[N,6] x) => (float[N,6] y) <float[6] b = {1,2,3,4,5,6}, int64 zero = {0}> {
        shape = Shape (x)  base = ConstantOfShape <value = float[1] {1}> (shape)
        sums = CumSum (base, zero)  keep = Greater (sums, b)  ["mask"] mask = Where (keep, sums, b)
        s = Sin (x)  a = Add (s, mask)  y = Softmax (a) }"""
    (problem,) = verify(save(tmp_path, text), backend="cpu", dims={"N": 8}, repro=tmp_path / "bug").problems
    assert problem.place.node == "mask"
    assert "Softmax" not in {node.op_type for node in onnx.load(problem.repro).graph.node}


def test_each_unsupported_op_is_reported_once_and_at_once(tmp_path, conversions):
    faults = dict.fromkeys((5, 20, 40), "t{n} = Hardmax (t{p})") | {30: "t{n} = Mish (t{p})"}
    result = verify(save(tmp_path, chain_with(faults), opset=18), backend="cpu", repro=tmp_path / "bug")
    assert sorted(problem.nodes for problem in result.problems) == [("t30",), ("t5", "t20", "t40")]
    assert {problem.kind for problem in result.problems} == {"does-not-convert"} and len(conversions) == 1
    assert [len(onnx.load(problem.repro).graph.node) for problem in result.problems] == [1, 1]


def test_an_unsupported_op_that_the_scan_does_not_know_is_reported_once(tmp_path, without_scan):
    path = save(tmp_path, chain_with(dict.fromkeys((2, 5, 7), "t{n} = Hardmax (t{p})"), length=8))
    assert blamed(verify(path, backend="cpu")) == [("does-not-convert", "t2")]


@pytest.mark.parametrize("options", [[], ["--fp16"], ["--weightQuantBits", "4"], ["--keepInputFormat=0"]], ids=str)
def test_a_file_shows_the_options_that_made_it(engine, options):
    assert options_shown_by(engine.convert(HEALTHY, options=options)) == options


def test_the_option_that_spoils_a_conversion_is_named(engine):
    options = ["--keepInputFormat=0", "--weightQuantBits", "2"]
    for result in (verify(HEALTHY, converter=options), verify(HEALTHY, engine.convert(HEALTHY, options=options))):
        (problem,) = result.problems
        assert (problem.cause, problem.severity) == ("--weightQuantBits 2", "error") and problem.place
        assert verify_answers(result).steps[0].text == "Convert the model without --weightQuantBits 2."


def test_a_stale_file_is_not_blamed_on_the_model(engine, tmp_path):
    text = "g (float[64] x) => (y) {{ y = {} (x) }}"
    stale = engine.convert(save(tmp_path, text.format("Cos"), "old.onnx"))
    result = verify(save(tmp_path, text.format("Sin")), stale)
    assert [problem.cause for problem in result.problems] == ["this file"]
    assert verify_answers(result).steps[0].text.startswith("Convert the model again")


def test_a_sequence_among_the_inner_tensors_is_passed_over(tmp_path, without_scan):
    text = """g (float[4,6] x, float[6] b) => (float[1,6] y) <float z = {0}, int64 one = {1}> {
        m = Greater (x, z)  ["where"] w = Where (m, x, b)
        parts = SplitToSequence (w)  same = Identity (parts)  y = SequenceAt (same, one) }"""
    assert ("wrong-values", "where") in blamed(verify(save(tmp_path, text), backend="cpu"))
