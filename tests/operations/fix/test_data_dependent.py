"""Real inputs settle the shapes that depend on data for `fix`, as they do for `scan`."""

import numpy as np
import pytest

from mobilediag import fix, scan
from testkit.fix_trials import run, same
from testkit.support import save

KEPT = """g (float[n] scores, float[n,4] boxes) => (float[4,?] y) <float half = {0.5}, int64[1] first = {0}> {
    keep = Greater (scores, half)  found = NonZero (keep)  rows = Squeeze (found, first)  kept = Gather (boxes, rows)
    flaw = IsNaN (kept)  small = Tanh (kept)  clean = Where (flaw, half, small)  y = Transpose (clean) }"""


def inputs(count):
    rng = np.random.default_rng(count)
    return {"scores": rng.random(count, np.float32), "boxes": rng.standard_normal((count, 4), np.float32)}


@pytest.fixture
def model(tmp_path):
    return save(tmp_path, KEPT)


def test_without_inputs_the_rest_stays_unknown(model, tmp_path):
    result = fix(model, tmp_path / "fixed.onnx")
    assert [left.rule for left in result.left if left.severity == "error"] == ["unanalysed-ops"]


def test_with_inputs_it_passes_and_takes_other_counts(model, tmp_path):
    result = fix(model, tmp_path / "fixed.onnx", inputs=inputs(20))
    assert (result.verdict, [each.api for each in result.on_mnn]) == ("pass", ["Module"])
    assert [item.rewrite for item in result.rewrites] == ["compare-non-finite"]
    assert same(run(model, inputs(7)), run(result.output, inputs(7)), 0)


def test_a_comparison_of_what_the_data_selects_is_repaired(tmp_path):
    text = KEPT[: KEPT.index("flaw =")] + "other = Gather (scores, rows)  upright = Unsqueeze (other, second)"
    text += "  y = Less (upright, other) }"
    model = save(tmp_path, text.replace("float[4,?] y", "y").replace("{0}>", "{0}, int64[1] second = {1}>"))
    result = fix(model, tmp_path / "fixed.onnx", inputs=inputs(20))
    assert (result.verdict, [item.rewrite for item in result.rewrites]) == ("pass", ["expand-comparison"])


def test_the_apps_remedy_stays_where_fix_leaves_some_places(tmp_path):
    text = """g (float[8] x) => (y, z) <float zero = {0}> { c = Greater (x, zero)  i = NonZero (c)  z = NonZero (x)
        at = Transpose (i)  old = GatherND (x, at)  new = Neg (old)  y = ScatterND (x, at, new) }"""
    (finding,) = (each for each in scan(save(tmp_path, text)).findings if each.rule == "needs-module-api")
    assert [each.owner for each in finding.suggestion.choices] == ["model", "app"]


def test_a_plan_needs_no_run(tmp_path):
    unrunnable = save(tmp_path, KEPT.replace("Greater (scores, half)", "custom.Above (scores)"))
    result = fix(unrunnable, dry_run=True, inputs=inputs(20))
    assert result.outcome == "planned" and "stay unknown" in result.notices[0]
