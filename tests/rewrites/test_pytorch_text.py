"""The PyTorch that `scan` shows for a rewrite is code, says something, and computes what the new nodes do."""

import ast
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from mobilediag.ir.source import Value
from mobilediag.rewrites.engine.describe import suggestion
from mobilediag.rewrites.engine.edit import edited
from testkit.fix_trials import feeds_for, session
from testkit.rewrite_cases import SIZES, built, drafts, load_cases

CASES = load_cases(Path(__file__).parent / "cases")


@pytest.fixture(scope="module")
def shown():
    models = ((name, built(*case)) for name, *case in CASES)
    found = ((name, model, draft) for name, model in models for draft in drafts(model, name))
    return [(name, model, draft, text) for name, model, draft in found if (text := suggestion(draft).pytorch)]


def test_it_works_on_a_tensor(shown):
    assert len(shown) > 200
    for name, _, _, text in shown:
        tree = ast.parse(text)
        assert not all(isinstance(line.value, ast.Name | ast.Constant) for line in tree.body), name
        owners = [node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute | ast.Subscript)]
        assert not any(isinstance(owner, ast.Constant) for owner in owners), name


def tensors_of(model, values, feeds):
    probed = onnx.ModelProto.FromString(model.SerializeToString())
    del probed.graph.output[:]
    probed.graph.output.extend(onnx.ValueInfoProto(name=value.name) for value in values)
    return session(probed.SerializeToString()).run(None, feeds)


def test_it_gives_the_results_of_the_new_nodes(shown):
    torch = pytest.importorskip("torch")
    for name, model, draft, text in shown:
        if text.endswith("more steps"):
            continue
        sources = list(dict.fromkeys(ref for op in draft.ops for ref in op.inputs if isinstance(ref, Value)))
        new, feeds = edited(draft.samples.model, [draft])[0], feeds_for(model, SIZES)
        made = {output for node in new.graph.node for output in node.output}
        labels = ["y"] if len(draft.results) == 1 else [f"y{n + 1}" for n in range(len(draft.results))]
        results = {y: value for y, value in zip(labels, draft.results.values(), strict=True) if value.name in made}
        arrays = tensors_of(new, [*sources, *results.values()], feeds)
        scope = dict(zip(re.findall(r"(\w+) is \[", text), map(torch.tensor, arrays), strict=False))
        exec(text, {"torch": torch, "F": torch.nn.functional}, scope)
        for label, want in zip(results, arrays[len(sources) :], strict=True):
            got = scope[label].numpy()
            assert got.shape == want.shape, (name, text)
            tolerance = 1e-2 if want.dtype == np.float16 else 1e-4
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, err_msg=f"{name}\n{text}")
