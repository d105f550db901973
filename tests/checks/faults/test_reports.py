"""Graphs from public reports, MNN's own fixes and sweeps, on the releases that get them wrong and right."""

import numpy as np
import onnx
import pytest

from mobilediag import scan
from mobilediag.checks import is_about_cost
from testkit.support import recorded


@pytest.mark.parametrize("case", recorded("reports.jsonl"), ids=lambda case: case["id"])
def test_a_reported_graph_is_flagged_where_it_is_wrong_and_passes_where_it_is_right(case, tmp_path):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {case["opset"]}]>\n{case["onnx"]}')
    rng = np.random.default_rng(0)
    for name, shape in case.get("weights", {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(rng.random(shape, np.float32), name))
    onnx.save(model, path := tmp_path / "model.onnx")

    def severities(release):
        findings = scan(path, backend=case["backend"], mnn=release).findings
        return {finding.severity for finding in findings if not is_about_cost(finding.rule)}

    assert not case["wrong_on"] or severities(case["wrong_on"]) & {"error", "warning"}
    assert not case["right_on"] or "error" not in severities(case["right_on"])
