"""Writes the sample models for `scan` and `fix` beside this file. Each is small, and runs in onnxruntime and MNN."""

import sys
from pathlib import Path

import numpy as np
import onnx

HEADER = '<ir_version: 8, opset_import: ["" : 17], producer_name: "mobilediag samples">\n'

# Each model's text, and the shapes of its weights.
SAMPLES = {
    # The graph of alibaba/MNN#2814: one 2x2 matrix for each keypoint, repeated over the image and then multiplied.
    "affine_warp": (
        """affine_warp (float[1,64,2,2] jacobian, float[1,64,104,80,2] grid) => (float[1,64,104,80,2] warped)
        <int64[2] image_axes = {2,3}, int64[6] repeats = {1,1,104,80,1,1}, int64[1] last = {5}> {
            ["/warp/Unsqueeze"] matrices = Unsqueeze (jacobian, image_axes)
            ["/warp/Tile"] tiled = Tile (matrices, repeats)
            ["/warp/Unsqueeze_1"] points = Unsqueeze (grid, last)
            ["/warp/MatMul"] moved = MatMul (tiled, points)
            ["/warp/Squeeze"] warped = Squeeze (moved, last)
        }""",
        {},
    ),
    # Nearest upsampling written with `repeat`.
    "repeat_upsample": (
        """repeat_upsample (float[1,3,64,64] image) => (float[1,3,128,128] large)
        <int64[6] split = {1,32,64,1,64,1}, int64[6] repeats = {1,1,1,2,1,2}, int64[4] joined = {1,32,128,128}> {
            ["/head/Conv"] features = Conv <kernel_shape = [3,3], pads = [1,1,1,1]> (image, head)
            ["/up/Reshape"] pixels = Reshape (features, split)
            ["/up/Tile"] repeated = Tile (pixels, repeats)
            ["/up/Reshape_1"] doubled = Reshape (repeated, joined)
            ["/tail/Conv"] large = Conv <kernel_shape = [3,3], pads = [1,1,1,1]> (doubled, tail)
        }""",
        {"head": (32, 3, 3, 3), "tail": (3, 32, 3, 3)},
    ),
    # A scale that is shared along two separate axes.
    "window_gate": (
        """window_gate (float[32,16,24,20,8] x, float[32,1,24,1,8] logits) => (float[32,16,24,20,8] y) {
            ["/gate/Sigmoid"] scale = Sigmoid (logits)
            ["/gate/Mul"] y = Mul (x, scale)
        }""",
        {},
    ),
    # Patches of a video, cut out by one Transpose of high rank.
    "video_patches": (
        """video_patches (float[batch,8,16,64,64] clip) => (float[batch,512,1024] patches)
        <int64[8] split = {-1,8,8,2,8,8,8,8}, int64[3] joined = {-1,512,1024}> {
            ["/patches/Reshape"] blocks = Reshape (clip, split)
            ["/patches/Transpose"] ordered = Transpose <perm = [0,2,4,6,1,3,5,7]> (blocks)
            ["/patches/Reshape_1"] patches = Reshape (ordered, joined)
        }""",
        {},
    ),
    "healthy": (
        """healthy (float[batch,3,32,32] image) => (float[batch,10] scores) {
            ["/stem/Conv"] stem_out = Conv <kernel_shape = [3,3], pads = [1,1,1,1], strides = [2,2]> (image, stem)
            ["/stem/Relu"] features = Relu (stem_out)
            ["/block/Conv"] block_out = Conv <kernel_shape = [3,3], pads = [1,1,1,1]> (features, block)
            ["/block/Add"] summed = Add (features, block_out)
            ["/head/GlobalAveragePool"] pooled = GlobalAveragePool (summed)
            ["/head/Flatten"] flat = Flatten (pooled)
            ["/head/Gemm"] logits = Gemm <transB = 1> (flat, classes)
            ["/head/Softmax"] scores = Softmax (logits)
        }""",
        {"stem": (16, 3, 3, 3), "block": (16, 16, 3, 3), "classes": (10, 16)},
    ),
}


def build(text: str, weights: dict[str, tuple[int, ...]]) -> onnx.ModelProto:
    model = onnx.parser.parse_model(HEADER + text)
    random = np.random.default_rng(0)
    for name, shape in weights.items():
        values = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    onnx.checker.check_model(model, full_check=True)
    return model


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for name, sample in SAMPLES.items():
        onnx.save(build(*sample), folder / f"{name}.onnx")
