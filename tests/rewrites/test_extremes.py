"""Every rewrite on huge, tiny and non-finite values and on empty axes, against the original in onnxruntime."""

import itertools
from pathlib import Path
from pkgutil import iter_modules
from zlib import crc32

import numpy as np
import pytest

from mobilediag import rewrites
from mobilediag.operations.fix.large_values import Trial
from mobilediag.rewrites.engine.draft import qualified_type
from mobilediag.rewrites.engine.edit import edited
from mobilediag.rewrites.engine.lookup import find_rewrite
from mobilediag.rewrites.parts import merged_forms
from testkit.fix_trials import feeds_for, session
from testkit.rewrite_cases import SIZES, built, drafts, load_cases

NAMES = [found.name.replace("_", "-") for found in iter_modules(rewrites.__path__) if not found.ispkg]
BY_NAME = {name: find_rewrite(name) for name in NAMES}
CASES = load_cases(Path(__file__).parent / "cases")
EVERY = [pytest.param(*case, id=f"{case[0]}-{crc32(repr(case).encode()):x}-opset{case[3]}") for case in CASES]
VALUES = ("ordinary", "large", "huge", "tiny", "non-finite")
# Where a rewrite is known to differ from onnxruntime, and why. "empty" stands for an axis of length 0.
DIFFERENCES = {
    "a weight of 0 meets an infinity": (
        ["non-finite"],
        "grow-layer spread-kernel fold-columns fourier-matrix gather-pixels sample-cubic sample-offsets "
        "resize-by-axis resize-in-turns unroll-recurrence loop-steps all-bags",
    ),
    "onnxruntime's LSTM loses a NaN where it adds a bias": (["non-finite"], "whole-recurrence"),
    "ONNX doesn't say how NaN is ordered": (
        ["non-finite"],
        "plain-scatter unfold-pool rank-rows top-in-pieces dequantise masked-reduction",
    ),
    "attention's scores are taken as finite": (["huge", "non-finite"], "guard-softmax plain-attention finite-mask"),
    "a square or a product overflows, in the original or not": (
        ["huge"],
        "plain-norm scaled-norm affine-apart plain-rotary sample-offsets",
    ),
    "a recurrence with large gates diverges, to NaN or to Inf": (
        ["large", "huge", "non-finite"],
        "unroll-attention loop-steps",
    ),
    "the extremes of an integer overflow when squared": (["large", "huge", "tiny", "non-finite"], "wider-type"),
    "values that half precision can't hold stay unrounded": (["tiny"], "round-bfloat"),
    "the mean of nothing is undefined": (["empty"], "stepped-mean batch-moments"),
    "onnxruntime aborts on the original": (
        ["empty"],
        "plain-attention plain-recurrence unroll-recurrence whole-recurrence spare-step unroll-scan plain-einsum "
        "loop-steps carry-steps",
    ),
}
EXCUSED = {(name, kind) for kinds, names in DIFFERENCES.values() for name in names.split() for kind in kinds}


def rewritten(model, name):
    """The result of each variant that holds, whatever it would cost, and whether it claims to be exact."""
    return {edited(draft.samples.model, [draft])[0].SerializeToString(): draft.exact for draft in drafts(model, name)}


def extremes(feeds, kind, seed):
    rng = np.random.default_rng(seed)

    def changed(array):
        if kind == "ordinary":
            return array
        if array.dtype.kind in "iu":
            limits = np.iinfo(array.dtype)
            return rng.choice([limits.min, limits.max, 0, -5 if limits.min else 5], array.shape)
        half = array.dtype == np.float16
        if kind == "non-finite":
            special = rng.choice([np.inf, -np.inf, np.nan], array.shape)
            return np.where(rng.random(array.shape) < (0.02, 0.2, 0.9)[seed % 3], special, np.round(array * 2) / 2)
        scales = {"large": 100, "huge": 3e3 if half else 1e30, "tiny": 1e-4 if half else 1e-30}
        return array * scales[kind]

    # A grid holds positions, and no runtime says what it samples at an infinite one.
    return {k: v if k == "grid" or v.dtype == bool else np.asarray(changed(v), v.dtype) for k, v in feeds.items()}


def assert_same(want, got, exact):
    assert (want.shape, want.dtype) == (got.shape, got.dtype)
    scale = float(np.abs(want[np.isfinite(want)].astype(float)).max(initial=0))
    tolerance = 0 if exact else 2e-3 if want.dtype == np.float16 else 1e-5
    np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=0, atol=tolerance * scale)


@pytest.mark.parametrize(("name", "inputs", "nodes", "opset"), EVERY)
def test_extreme_values_give_the_same_results(name, inputs, nodes, opset):
    model = built(inputs, nodes, opset)
    original = session(model.SerializeToString())
    for result, exact in rewritten(model, name).items():
        running = session(result)
        kinds = [kind for kind in VALUES if (name, kind) not in EXCUSED]
        for kind, seed in itertools.product(kinds, range(6)):
            feeds = extremes(feeds_for(model, SIZES, seed), kind, seed)
            if name == "multiply-sum" and kind == "huge":  # once its terms overflow, a sum's order decides
                feeds["m"] /= 1e24
            if "ceil_mode" in nodes:  # onnxruntime's kernels for a plain MaxPool differ among themselves on these
                feeds["x"] = np.nan_to_num(feeds["x"], posinf=np.inf)
            for want, got in zip(original.run(None, feeds), running.run(None, feeds), strict=True):
                assert_same(want, got, exact)


@pytest.mark.parametrize(("name", "inputs", "nodes", "opset"), EVERY)
def test_empty_axes_give_the_same_results(name, inputs, nodes, opset):
    model = built(inputs, nodes, opset)
    original = session(model.SerializeToString())
    for result, exact in rewritten(model, name).items():
        running = session(result)
        for n, h in (2, 7), (1, 1), *(() if (name, "empty") in EXCUSED else ((0, 4), (3, 0), (0, 0))):
            feeds = feeds_for(model, {"n": n, "h": h})
            try:
                wanted = original.run(None, feeds)
            except Exception:  # the original doesn't take these sizes either
                assert 0 in (n, h)
                continue
            for want, got in zip(wanted, running.run(None, feeds), strict=True):
                assert_same(want, got, exact)


@pytest.mark.parametrize(("name", "inputs", "nodes", "opset"), EVERY)
def test_the_proof_on_large_values_accepts_it(name, inputs, nodes, opset, engine):
    trials = [Trial(draft) for draft in drafts(built(inputs, nodes, opset), name) if not draft.altered]
    checks = [check for trial in trials for seed in range(3) for check in trial.checks(engine, seed)]
    assert [check for check in checks if not check.passed] == []


def test_every_rewrite_has_a_case():
    assert {name for name, *_ in CASES} == BY_NAME.keys() >= {name for name, _ in EXCUSED}


def nodes_tried(rewrite):
    return [node for name, *case in CASES if name == rewrite for node in built(*case).graph.node]


@pytest.mark.parametrize(
    "name",
    [
        "reduce-with-sum",
        "drop-reduction",
        "flat-softmax",
        "last-index",
        "plain-pool",
        "unfused-constant",
        "plain-attention",
        "bit-arithmetic",
    ],
)
def test_every_op_with_a_form_of_its_own_has_a_case(name):
    assert set(map(qualified_type, nodes_tried(name))) >= BY_NAME[name].op_types


def test_every_form_of_lower_rank_has_a_case():
    assert {merged_forms._FORMS[node.op_type] for node in nodes_tried("lower-rank")} == set(
        merged_forms._FORMS.values()
    )
