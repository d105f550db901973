"""Every fault's record, held to the scan, to the installed MNN and to `fix`."""

from dataclasses import replace

import onnx
import pytest

from mobilediag import fix, scan
from mobilediag.base.rule_pages import all_rules
from mobilediag.checks.faults import all_faults, fault_findings
from mobilediag.checks.faults.record import CORRUPTS, MAY_CRASH, STRAY
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.loading import analyse
from mobilediag.report.rule_text import explanation, fault_table
from mobilediag.target import BACKENDS, Target, releases
from testkit.fault_examples import affected_targets, example_model
from testkit.fix_trials import keeps_outputs
from testkit.hazard_graphs import judged_by_mnn
from testkit.support import ROOT, run_cli

FAULTS = list(all_faults().values())
INSTALLED = Target(mnn=releases.newest(), precision="high")


def each(faults):
    return pytest.mark.parametrize("fault", faults, ids=lambda fault: fault.kind)


def saved(folder, text, opset):
    onnx.save(example_model(text, opset)[0], folder / "model.onnx")
    return folder / "model.onnx"


def options(target):
    return {"backend": target.backend, "mnn": target.mnn, "precision": target.precision, "converter": target.converter}


def faults_in(path, target):
    return {found.kind: found for found in scan(path, **options(target)).findings if found.kind in all_faults()}


@each(FAULTS)
def test_the_example_is_reported_just_where_the_record_says(fault, tmp_path):
    path = saved(tmp_path, fault.example, fault.opset)
    for target in affected_targets(fault):
        found = faults_in(path, target)[fault.kind]
        assert (found.rule, found.severity) == (fault.rule, fault.severity)
        assert found.evidence == fault.evidence_on(target.backend)
        assert found.suggestion.summary
        spared = [release for release in releases.known() if release not in fault.releases_on(target.backend)]
        for release in {*spared[:1], *spared[-1:]}:
            assert fault.kind not in faults_in(path, target.on_release(release))


@each(FAULTS)
def test_the_near_miss_has_no_fault(fault, tmp_path):
    assert all(old in fault.example for old in fault.near_miss)
    path = saved(tmp_path, fault.near_miss_text, fault.opset)
    found = [all_faults()[kind] for target in affected_targets(fault) for kind in faults_in(path, target)]
    # An op that is rid of this fault may still meet one in the kernel of some other set of GPUs.
    ours = [other for other in found if other.backends in ((), fault.backends) or "cpu" in other.backends]
    assert [other.kind for other in ours] == []


@each([fault for fault in FAULTS if not fault.backends and fault.affects(INSTALLED)])
def test_the_installed_mnn_gets_the_example_wrong_and_the_near_miss_right(fault, engine):
    assert judged_by_mnn(engine, *example_model(fault.near_miss_text, fault.opset)).correct
    case = judged_by_mnn(engine, *example_model(fault.example, fault.opset))
    engine.restart()  # or the next test would get the heap that the example has damaged
    if case is None:
        pytest.skip("onnxruntime doesn't run the example")
    assert not case.correct or fault.effect in (CORRUPTS, MAY_CRASH, STRAY)  # those may leave the values right


@each([fault for fault in FAULTS if fault.rewrites])
def test_the_rewrite_cures_the_example(fault, tmp_path, engine):
    path = saved(tmp_path, fault.example, fault.opset)
    for target in affected_targets(fault):
        result = fix(path, tmp_path / "fixed.onnx", proof=False, **options(target))
        assert {applied.rewrite for applied in result.rewrites} & set(fault.rewrites)
        warned = {found.kind for found in result.before.findings if found.severity == "warning"} - {fault.kind}
        assert {found.kind for found in result.after.findings} & all_faults().keys() <= warned
        assert result.rewrites[0].steps.onnx == faults_in(path, target)[fault.kind].suggestion.onnx
    _, feeds = example_model(fault.example, fault.opset)
    assert keeps_outputs(result, str(path), result.output, feeds)
    assert judged_by_mnn(engine, onnx.load(result.output), feeds).correct


@each(FAULTS)
def test_the_record_names_what_exists(fault):
    assert fault.rule in all_rules()
    assert fault.kind == fault.rule or fault.kind not in all_rules()
    assert {*fault.backends, *fault.ran_on} <= {*BACKENDS, "x86-64"}
    assert fault.source.endswith((".cpp", ".hpp", ".h", ".mm", ".metal", ".cl", ".comp", ".S"))
    assert f"`{fault.kind}`" in explanation(fault.rule)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("infinite-padding", {"r = Reciprocal (a)": "e = Exp (a) r = Div (e, a)"}),  # only one backend's division
        ("moved-constant", {"Xor": "Or"}),  # which only some backends leave to the CPU
    ],
)
def test_backends_that_share_a_graph_each_get_their_own_faults(kind, change, tmp_path):
    fault = all_faults()[kind]
    path = saved(tmp_path, replace(fault, near_miss=change).near_miss_text, fault.opset)
    targets = affected_targets(fault)

    def places(analysis):
        return [finding.nodes for finding in fault_findings(analysis, [fault])]

    alone = [places(analyse(path, target, Sizes())) for target in targets]
    assert any(alone) and not all(alone)
    shared = analyse(path, targets[0], Sizes())
    assert [places(shared.on(target)) for target in targets] == alone


def test_explain_takes_a_kind():
    page = run_cli("explain", "crop_only_pad").stdout
    assert all(part in page for part in ("constant-pad", "3.4.0 to", "GeometryCrop.cpp", "Pad (x, p)", "## Remedy"))
    unknown = run_cli("explain", "crop-only-pads")
    assert (unknown.returncode, "did you mean crop-only-pad?" in unknown.stderr) == (2, True)


def test_the_table_in_the_docs_is_that_of_the_records():
    assert (ROOT / "docs" / "faults.md").read_text(encoding="utf-8") == fault_table(), "run `make docs`"
