"""Random graphs, as ONNX and once converted, against the installed MNN. benchmarks/accuracy.py is the long run."""

import pytest

from mobilediag.formats.onnx.writer import with_weights
from mobilediag.ir.sizes import parse_sizes
from testkit.differential import compare, compare_file
from testkit.random_graphs import random_model
from testkit.support import MODELS, recorded


def test_random_graphs(engine):
    compared = {seed: result for seed in range(300) if (result := compare(engine, random_model(seed)))}
    assert len(compared) > 280
    assert sum(max(result.measured, default=0) >= 8 for result in compared.values()) > 60
    wrong_lists = [seed for seed, result in compared.items() if result.from_mnn != result.measured]
    wrong_totals = [seed for seed, result in compared.items() if not result.onnx_total_is_exact]
    assert len(wrong_lists) <= 0.01 * len(compared), wrong_lists
    assert len(wrong_totals) <= 0.03 * len(compared), wrong_totals


# The other two, vit_base and rtdetr, take too long to convert for a test.
@pytest.mark.parametrize(
    "name", ["affine_warp", "flow_upsample", "llama_gqa", "mobilenet_v2", "repeat_upsample", "segformer_b0", "swin_t"]
)
def test_exported_models_once_converted(engine, name):
    (shapes,) = [row["shapes"] for row in recorded("models/regions.jsonl") if row["id"] == name]
    path = with_weights(MODELS / f"{name}.onnx", engine.folder / "filled.onnx")
    result = compare_file(engine, path, parse_sizes(shapes))
    assert result.from_mnn == result.measured
