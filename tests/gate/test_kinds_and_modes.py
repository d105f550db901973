"""The gate tells faults apart by their kind, and targets by their modes."""

import json
import shlex
from pathlib import Path

import onnx
import pytest

import mobilediag
from testkit.support import save

FIXTURES = Path(__file__).parent / "fixtures"
DILATED, BARE = "dilations = [2,2], strides = [1,1]", "dilations = [2,2]"  # the second has both faults


def pool(attributes):
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 17]>
        g (float[1,4,9,9] x) => (float[1,4,5,5] y) {{ y = MaxPool <kernel_shape = [3,3], {attributes}> (x) }}"""
    )
    model.graph.node[0].name = "/pool"
    onnx.save(model, "pool.onnx")
    return "pool.onnx"


def kinds(scan, *arguments):
    return {found["kind"] for found in scan(*arguments, "--format", "json").models[0]["findings"]}


def configure(text):
    Path("mobilediag.toml").write_text(text, encoding="utf-8")


def test_a_second_fault_on_an_accepted_node_is_new(scan):
    assert scan(pool(DILATED), "--write-baseline", "base.json").status == 0
    assert kinds(scan, pool(BARE), "--baseline", "base.json") == {"bare-pool"}


@pytest.mark.parametrize("attributes", [DILATED, BARE])
def test_a_version_1_baseline_accepts_what_it_did(scan, attributes):
    """Commit 5574373 wrote the fixture for BARE, and passes both graphs against it."""
    Path("base.json").write_bytes((FIXTURES / "baseline-v1-pool.json").read_bytes())
    assert scan(pool(attributes)).status == 1
    assert scan("pool.onnx", "--baseline", "base.json").status == 0


@pytest.mark.parametrize(
    ("keys", "left"),
    [
        ('rule = "sliding-window"', set()),
        ('rule = "bare-pool"', {"pool-dilation"}),
        ('kind = "pool-dilation"', {"bare-pool"}),
        ('rule = "sliding-window"\nkind = "bare-pool"', {"pool-dilation"}),
        ('kind = "bare-pool"\nprecision = "high"', {"pool-dilation", "bare-pool"}),
    ],
)
def test_an_ignore_takes_a_kind(scan, keys, left):
    configure(f'[[ignore]]\nreason = "known"\n{keys}')
    assert kinds(scan, pool(BARE)) == left


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('ignore = {reason = "r"}', "needs the key 'rule' or 'kind'"),
        ('ignore = {reason = "r", kind = "bare-pol"}', "did you mean bare-pool?"),
        ('ignore = {reason = "r", rule = "cpu-fallback", kind = "bare-pool"}', "belongs to the rule sliding-window"),
        ('precision = "half"', "unknown precision 'half'"),
        ("converter = [8]", "converter must be a string"),
    ],
)
def test_a_mistake_is_named(scan, text, cause):
    configure(text)
    ran = scan(pool(BARE))
    assert ran.status == 2 and "mobilediag.toml" in ran.err and cause in ran.err


def test_the_nearer_setting_of_a_mode_wins(scan):
    def modes(*arguments):
        models = scan(pool(BARE), *arguments, "--format", "json").models
        return [tuple(model["target"][key] for key in ("backend", "precision", "memory")) for model in models]

    top = 'precision = "low"\ntargets = ["vulkan", {backend = "metal", precision = "high"}]\n'
    configure(top + '[models."pool.onnx"]\nmemory = "low"')
    assert modes() == [("vulkan", "low", "low"), ("metal", "high", "low")]
    assert modes("--backend", "metal", "--memory", "normal") == [("metal", "high", "normal")]
    configure(top + '[models."pool.onnx"]\nbackend = "opencl"')
    assert modes() == [("opencl-image", "low", "normal")]


def test_targets_that_differ_in_precision_have_their_own_entries(scan):
    scan(pool(BARE), "--precision", "high", "--write-baseline", "base.json")
    ran = scan("pool.onnx", "--baseline", "base.json")
    assert ran.status == 1 and "any, precision high" in " ".join(ran.out.split())
    scan("pool.onnx", "--write-baseline", "base.json")
    assert [entry.get("precision") for entry in json.loads(Path("base.json").read_bytes())["models"]] == [None, "high"]
    assert scan("pool.onnx", "--precision", "high", "--baseline", "base.json").status == 0


def test_the_modes_reach_the_header_and_fix(scan):
    modes = {"precision": "high", "memory": "low", "converter": "--fp16 --weightQuantBits 8"}
    words = [word for name, text in modes.items() for word in (f"--{name}", text)]
    assert "precision high, memory low, converter --fp16" in " ".join(scan(pool(BARE), *words).out.split())
    scanned = mobilediag.scan("pool.onnx", **modes)
    assert shlex.split(scanned.fix_command)[-6:] == words
    assert mobilediag.fix("pool.onnx", dry_run=True, **modes).before.target == scanned.target


def test_ignoring_a_custom_op_leaves_it_unanalysed_and_a_baseline_accepts_both(scan):
    text = '<ir_version: 8, opset_import: ["" : 17, "mine" : 1]> g (float[4] x) => (float[?] y) { y = mine.Op (x) }'
    path = save(Path(), text)

    def reported():
        ran = scan(path, "--format", "json")
        return ran.status, [finding["rule"] for finding in ran.models[0]["findings"]]

    assert reported() == (1, ["unsupported-op"])
    scan(path, "--write-baseline", "base.json")
    assert scan(path, "--baseline", "base.json").status == 0
    Path("mobilediag.toml").write_text('[[ignore]]\nrule = "unsupported-op"\nreason = "Our build has it."\n')
    assert reported() == (1, ["unanalysed-ops"])
