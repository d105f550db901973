"""Writes the sample models for `verify`, `profile` and `chain` into `runtime/` beside this file."""

import sys
from pathlib import Path

import onnx
from make_samples import build

from mobilediag.runtime.engine import Engine


def pooling(name, pool):
    """A speech encoder in miniature: a layer over each frame, and then the mean over time."""
    text = f"""{name} (float[batch,frames,16] features, float[batch,frames] mask) => (float[batch,4] embedding)
    <int64[1] time = {{1}}, int64[1] last = {{2}}> {{
        ["/frame/MatMul"] projected = MatMul (features, frame)
        ["/frame/Sigmoid"] hidden = Sigmoid (projected)
        ["/pool/Unsqueeze"] weights = Unsqueeze (mask, last)
        ["/pool/Mul"] masked = Mul (hidden, weights)
        {pool}
        ["/head/MatMul"] embedding = MatMul (pooled, head)
    }}"""
    return text, {"frame": (16, 8), "head": (8, 4)}


def decoder(name, shape, first_node='["/decoder/Relu"] planes = Relu (features)'):
    text = f"""{name} (float[{shape}] features) => (float[1,2,H,W] segments) {{
        {first_node}
        ["/decoder/Conv"] scores = Conv <kernel_shape = [1,1]> (planes, classes)
        ["/decoder/Sigmoid"] segments = Sigmoid (scores)
    }}"""
    return text, {"classes": (2, 6, 1, 1)}


SAMPLES = {
    # MNN doesn't broadcast the last operand of this Where.
    "wrong_where": (
        """wrong_where (float[2,4,6] x) => (float[2,4,3] y) <float zero = {0}> {
            ["/in/MatMul"] hidden = MatMul (x, inner)
            ["/gate/Greater"] open = Greater (hidden, zero)
            ["/gate/Tanh"] squashed = Tanh (hidden)
            ["/gate/Where"] gated = Where (open, squashed, fallback)
            ["/out/MatMul"] y = MatMul (gated, outer)
        }""",
        {"inner": (6, 6), "fallback": (6,), "outer": (6, 3)},
    ),
    # A norm written out by hand: the result is small, the squares on the way are not.
    "fp16_overflow": (
        """fp16_overflow (float[1,64] x) => (float[1,64] y) <float gain = {200}> {
            ["/norm/Mul"] scaled = Mul (x, gain)
            ["/norm/Mul_1"] squares = Mul (scaled, scaled)
            ["/norm/ReduceMean"] mean = ReduceMean <axes = [1]> (squares)
            ["/norm/Sqrt"] rms = Sqrt (mean)
            ["/norm/Div"] y = Div (scaled, rms)
        }""",
        {},
    ),
    "masked_mean": pooling(
        "masked_mean",
        """["/pool/ReduceSum"] total = ReduceSum <keepdims = 0> (masked, time)
        ["/pool/ReduceSum_1"] count = ReduceSum <keepdims = 0> (weights, time)
        ["/pool/Div"] pooled = Div (total, count)""",
    ),
    # The padded frames are zeroed, but still counted.
    "unmasked_mean": pooling(
        "unmasked_mean", '["/pool/ReduceMean"] pooled = ReduceMean <axes = [1], keepdims = 0> (masked)'
    ),
    "encoder": (
        """encoder (float[1,3,128,128] image) => (float[1,6,64,64] features) {
            ["/encoder/Conv"] edges = Conv <kernel_shape = [3,3], pads = [1,1,1,1], strides = [2,2]> (image, filters)
            ["/encoder/Relu"] features = Relu (edges)
        }""",
        {"filters": (6, 3, 3, 3)},
    ),
    "decoder": decoder("decoder", "1,6,64,64"),
    "decoder_small": decoder("decoder_small", "1,6,32,32"),
    "decoder_nhwc": decoder(
        "decoder_nhwc", "1,64,64,6", '["/decoder/Transpose"] planes = Transpose <perm = [0,3,1,2]> (features)'
    ),
}


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "runtime"
    folder.mkdir(exist_ok=True)
    for name, sample in SAMPLES.items():
        onnx.save(build(*sample), folder / f"{name}.onnx")
    with Engine() as engine:
        # Its input stays in the packed layout of the convolution that reads it.
        engine.convert(folder / "decoder.onnx", folder / "decoder_packed.mnn", ["--keepInputFormat=0"])
