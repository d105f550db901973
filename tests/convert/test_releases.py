"""What differs between converters. Each expectation was read from a file that the named release wrote."""

import pytest

from mobilediag.convert import convert, converter_traits
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.geometry import geometry_traits, lower
from mobilediag.ir.sizes import parse_sizes
from mobilediag.target import Target
from mobilediag.target.releases import known
from testkit.converter_graphs import GRAPHS, write
from testkit.support import MODELS, recorded


def kinds(graph):
    return " ".join(op.params["opType"] if op.type in ("UnaryOp", "BinaryOp") else op.type for op in graph.ops)


@pytest.mark.parametrize(
    ("name", "release", "expected"),
    [
        ("depthwise", "2.8.2", "ConvolutionDepthwise"),
        ("depthwise", "3.0.0", "ConvertTensor ConvolutionDepthwise ConvertTensor"),
        ("copy", "3.2.0", ""),
        ("copy", "3.4.0", "Identity"),
        ("silu", "2.8.2", "Convolution Sigmoid MUL"),
        ("silu", "3.0.0", "ConvertTensor Convolution SIGMOID MUL ConvertTensor"),
        ("silu", "3.2.0", "ConvertTensor Convolution SILU ConvertTensor"),
        ("gelu", "2.8.2", "GELU_STANDARD"),
        ("gelu", "3.0.0", "GELU"),
        ("layer-norm", "3.0.0", "Reduction SUB SQUARE Reduction ADD RSQRT MUL MUL ADD"),
        ("layer-norm", "3.2.0", "LayerNorm"),
        ("rms-norm", "2.8.2", "SQUARE Reduction ADD RSQRT MUL MUL"),
        ("rms-norm", "3.0.0", "LayerNorm MUL"),
        ("rms-norm", "3.2.0", "LayerNorm"),
        ("pad-conv", "3.2.0", "Padding ConvertTensor Convolution ConvertTensor"),
        ("pad-conv", "3.4.0", "ConvertTensor Convolution ConvertTensor"),
        ("runtime-groups", "2.8.2", "Convolution"),
        ("conv-3d-flat", "3.0.0", "ConvertTensor Convolution3D ConvertTensor"),
        ("einsum-columns", "3.0.0", "Unsqueeze MatMul Squeeze"),
    ],
)
def test_ops(tmp_path, name, release, expected):
    assert kinds(convert(read_onnx(write(tmp_path, *GRAPHS[name])), converter_traits(Target(mnn=release)))) == expected


@pytest.mark.parametrize("record", recorded("models/regions.jsonl"), ids=lambda record: record["id"])
def test_recorded_models(record):
    model = read_onnx(str(MODELS / f"{record['id']}.onnx"), parse_sizes(record["shapes"]))
    for release, measured in record["mnn"].items():
        plan = lower(convert(model, converter_traits(Target(mnn=release))), geometry_traits(Target("cpu", release)))
        assert [raster.regions for raster in plan.rasters] == measured["rasters"], release


def test_releases_that_convert_alike_share_their_traits():
    assert (
        converter_traits(Target(mnn="2.8.2"))
        == converter_traits(Target(mnn="2.8.3"))
        != converter_traits(Target(mnn="3.6.1"))
    )
    assert len({converter_traits(Target(mnn=release)) for release in known()}) < len(known())
