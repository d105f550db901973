"""No output names the folders of the exporter's machine, or of this one."""

from pathlib import Path

import onnx
import pytest
from onnx import helper

from mobilediag.base.checkout import Checkout
from mobilediag.formats.onnx.provenance import forget_provenance, source_line
from mobilediag.formats.onnx.tensors import external_file
from mobilediag.results import SourceLine
from testkit.projects import cli, tiles
from testkit.support import run_cli


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    root = tmp_path / "alice" / "project"
    for folder in (".git", "src"):
        (root / folder).mkdir(parents=True)
    (root / "src/net.py").touch()
    monkeypatch.chdir(root)


def traceback(file, code="y = x.repeat(2)"):
    return f'  File "{file}", line 42, in forward\n    {code}\n'


def traced(exporter, file):
    if exporter == "script":
        return onnx.NodeProto(doc_string=f"{file}(42): forward\n")
    return onnx.NodeProto(metadata_props=[{"key": "pkg.torch.onnx.stack_trace", "value": traceback(file)}])


@pytest.mark.parametrize("exporter", ["script", "dynamo"])
@pytest.mark.parametrize(
    ("recorded", "shown"),
    [
        ("/home/alice/work/src/net.py", "src/net.py"),
        ("C:\\Users\\alice\\work\\src\\net.py", "src/net.py"),
        ("/Users/alice/My Work/other.py", "other.py"),
        ("c:/Users/alice/other.py", "other.py"),
        ("\\\\server\\alice\\other.py", "other.py"),
        ("\\\\?\\C:\\Users\\alice\\other.py", "other.py"),
        ("../../alice/other.py", "other.py"),
        ("~alice/other.py", "other.py"),
        ("./layers/other.py", "layers/other.py"),
        ("/home/alice/envs/torch/lib/python3.11/site-packages/timm/models/vit.py", "timm/models/vit.py"),
        ("C:\\Users\\alice\\.venv\\Lib\\site-packages\\timm\\vit.py", "timm/vit.py"),
        ("/usr/lib/python3/dist-packages/src/net.py", "src/net.py"),
    ],
)
def test_a_recorded_file_is_shown_within_the_checkout_or_its_library_or_by_name(exporter, recorded, shown):
    line = source_line(traced(exporter, recorded), Checkout())
    assert (line.file, line.line, line.installed) == (shown, 42, "-packages" in recorded)


def test_a_path_in_the_line_of_code_loses_its_folders():
    node = onnx.NodeProto(doc_string=traceback("a.py", "x / load('/home/alice/w.pt') / f(r'C:\\alice\\b', 'h / w')"))
    assert source_line(node, Checkout()) == SourceLine("a.py", 42, "x / load('.../w.pt') / f(r'.../b', 'h / w')")


def test_a_working_folder_above_the_homes_is_no_checkout(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "alice"))
    monkeypatch.chdir(tmp_path)
    assert Checkout().source_file(str(tmp_path / "alice/project/src/net.py")) == "net.py"


@pytest.mark.parametrize("recorded", ["/home/alice/x/other.py", "C:\\Users\\alice\\Lib\\site-packages\\lib\\other.py"])
@pytest.mark.parametrize("model", ["m.onnx", "../m.onnx", "linked/m.onnx"])
def test_no_format_of_a_scan_holds_a_private_path(capsys, recorded, model):
    Path("../cache").mkdir()
    Path("linked").symlink_to("../cache")
    tiles(model, {"/a/Tile": 10}, trace=traceback(recorded))
    reports = [cli(capsys, model, "--format", name).out for name in ("json", "github", "sarif", "markdown")]
    reports += [cli(capsys, model, "--html", "r.html").out, Path("r.html").read_text(encoding="utf-8")]
    assert all("other.py" in report for report in reports)
    reports += [cli(capsys, model, "--write-baseline", "base.json").out, Path("base.json").read_text()]
    assert [report for report in reports if "alice" in report] == []


@pytest.mark.parametrize("output_format", ["text", "json"])
def test_the_report_of_a_fix_holds_no_private_path(output_format):
    tiles("m.onnx", {"/a/Tile": 10}, trace=traceback("/home/alice/x/other.py"))
    run = run_cli("fix", "m.onnx", "-o", "fixed.onnx", "--format", output_format, "--html", "r.html")
    reports = run.stdout + run.stderr + Path("r.html").read_text(encoding="utf-8")
    assert (run.returncode, "other.py" in reports, "alice" in reports) == (0, True, False)


def save_one_node(op_type, **details):
    node = helper.make_node(op_type, ["x"], ["y"], doc_string=traceback("/home/alice/x/other.py"), **details)
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 8]) for name in "xy")
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("custom", 1)]
    model = helper.make_model(helper.make_graph([node], "g", [x], [y]), opset_imports=opsets, ir_version=10)
    onnx.save(model, "m.onnx")


def test_a_failed_verification_and_its_reproducer_hold_no_private_path():
    save_one_node("Hardmax")
    run = run_cli("verify", "m.onnx", "--repro", "repro", "--html", "r.html")
    assert (run.returncode, "other.py" in run.stdout, "alice" in run.stdout + run.stderr) == (1, True, False)
    assert all(b"alice" not in Path(file).read_bytes() for file in ("repro/repro.onnx", "r.html"))


def test_a_runtimes_own_message_names_the_model_as_it_was_typed():
    save_one_node("Mystery", domain="custom")
    run = run_cli("verify", "m.onnx")
    assert "from m.onnx failed" in run.stdout + run.stderr


def test_a_data_file_is_named_as_its_model_was():
    tensor = onnx.TensorProto(data_location="EXTERNAL", external_data=[{"key": "location", "value": "./w.bin"}])
    assert external_file(tensor, "src/m.onnx") == Path("src/w.bin")


def test_a_model_forgets_where_it_came_from_in_its_bodies_too():
    body = helper.make_graph([traced("script", "/home/alice/a.py")], "body", [], [], doc_string="alice")
    nodes = [helper.make_node("If", ["c"], ["y"], then_branch=body), traced("dynamo", "/home/alice/a.py")]
    model = helper.make_model(helper.make_graph(nodes, "graph", [], []))
    forget_provenance(model)
    assert b"alice" not in model.SerializeToString()
    assert len(model.graph.node[0].attribute[0].g.node) == 1
