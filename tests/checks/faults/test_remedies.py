"""Every error is cured by `fix`, or its record says why no graph can avoid it."""

import onnx
import pytest

from mobilediag import fix, scan
from mobilediag.checks.faults import all_faults
from mobilediag.operations.fix.whole_model import CURES
from mobilediag.report.rule_text import explanation
from testkit.fault_examples import affected_targets, example_model
from testkit.hazard_graphs import judged_by_mnn


def test_every_error_has_a_cure_or_a_reason():
    errors = [fault for fault in all_faults().values() if fault.severity == "error"]
    assert [fault.kind for fault in errors if not (fault.rewrites or fault.cured_whole or fault.why_no_rewrite)] == []
    assert {fault.kind for fault in all_faults().values() if fault.cured_whole} == CURES.keys()


@pytest.mark.parametrize("kind", CURES)
def test_a_change_to_the_whole_model_cures_the_example(kind, tmp_path, engine):
    fault = all_faults()[kind]
    model, feeds = example_model(fault.example, fault.opset)
    onnx.save(model, tmp_path / "model.onnx")
    options = {"backend": "cpu", "mnn": affected_targets(fault)[0].mnn}
    result = fix(tmp_path / "model.onnx", tmp_path / "fixed.onnx", inputs=feeds, **options)
    assert kind in [finding.kind for finding in scan(tmp_path / "model.onnx", **options).findings if finding.fixable]
    assert (result.outcome, result.verdict, CURES[kind].notice in result.notices) == ("fixed", "pass", True)
    assert judged_by_mnn(engine, onnx.load(result.output), feeds).correct
    assert fix(result.output, dry_run=True, **options).outcome == "unchanged"


def test_the_pages_list_the_exceptions():
    exceptions = [fault for fault in all_faults().values() if fault.why_no_rewrite]
    assert exceptions
    for fault in exceptions:
        assert not fault.rewrites
        assert fault.why_no_rewrite in explanation(fault.rule)
        assert fault.why_no_rewrite in explanation(fault.kind)
