"""The proof comes to the same whether the result runs in a second process or not."""

import pytest

from mobilediag.operations.fix import model_pair
from mobilediag.rewrites import compare_non_finite
from mobilediag.rewrites.engine.tensors import given
from testkit.fix_trials import fixed
from testkit.support import parse

GUARDED = "g (float[n,8] x) => (float[n,8] y) { b = IsNaN (x) t = Tanh (x) y = Where (b, x, t) }"


@pytest.mark.parametrize("outcome", ["fixed", "disproved"])
def test_both_ways_give_the_same_proof(tmp_path, monkeypatch, outcome):
    if outcome == "disproved":
        wrong = compare_non_finite.REWRITE._replace(write=lambda draft: (given(draft) > 0).output())
        monkeypatch.setattr(compare_non_finite, "REWRITE", wrong)
    alone, _, _ = fixed(parse(GUARDED), tmp_path, proof=True)
    monkeypatch.setattr(model_pair, "_WORTH_A_PROCESS", 0)
    beside, _, _ = fixed(parse(GUARDED), tmp_path, proof=True)
    assert (beside.outcome, beside.proof) == (outcome, alone.proof)
    assert len(beside.proof) == (2 if outcome == "fixed" else 1)
