"""Seeded chains of the layers that MNN's converter fuses, folds or removes.

Every tensor is [1,8,8,8], so that a constant of 8 values fits any axis, and a fusion can take the wrong one.
"""

import random
import re

from onnx import numpy_helper

from testkit.converter_graphs import build

CONV = "Conv <kernel_shape=[3,3], pads=[1,1,1,1]>"
VOLUME = "{o}v = Unsqueeze ({a}, I2) {o}c = Conv <kernel_shape=[1,1,1]> ({o}v, W8x8x1x1x1)"
LINE = "{o}v = Reshape ({a}, I8_8_8) {o}c = Conv <kernel_shape=[3], pads=[1,1]> ({o}v, W8x8x3)"
# `a` is the previous result, `b` any earlier one, and `o` this one.
LAYERS = [
    *["{o} = " + CONV + " ({a}, W8x8x3x3)"] * 4,
    *["{o} = Relu ({a})"] * 3,
    "{o} = Conv <kernel_shape=[1,1], group=4> ({a}, W8x2x1x1)",
    "{o} = Conv <kernel_shape=[1,1], group=2> ({a}, W8x4x1x1, W8)",
    "{o} = Conv <kernel_shape=[1,1], group=8> ({a}, W8x1x1x1, W8)",
    "{o} = ConvTranspose <kernel_shape=[1,1]> ({a}, W8x8x1x1)",
    "{o}p = Pad ({a}, I0_0_1_1_0_0_1_1) {o} = Conv <kernel_shape=[3,3]> ({o}p, W8x8x3x3)",
    VOLUME + " {o}r = Relu ({o}c) {o} = Squeeze ({o}r, I2)",
    LINE + " {o}r = Relu ({o}c) {o} = Unsqueeze ({o}r, I0)",
    "{o} = BatchNormalization ({a}, W8, W8, W8, W8)",
    "{o} = InstanceNormalization ({a}, W8, W8)",
    "{o} = LayerNormalization <axis=-1> ({a}, W8, W8)",
    "{o} = Clip ({a}, F0, F6)",
    "{o} = Sigmoid ({a})",
    "{o} = LeakyRelu ({a})",
    "{o} = HardSigmoid ({a})",
    "{o} = PRelu ({a}, W8x1x1)",
    "{o} = PRelu ({a}, W1x8x1x1)",
    "{o} = Softmax <axis=1> ({a})",
    *(f"{{o}} = {op} ({{a}}, {{b}})" for op in ("Add", "Add", "Mul", "Sub", "MatMul")),
    *(f"{{o}} = Add ({{a}}, {constant})" for constant in ("W1x8x1x1", "W8x1x1", "W8x1", "W8", "F0")),
    *(f"{{o}} = {op} ({constant}, {{a}})" for op, constant in (("Add", "W8x1x1"), ("Add", "W8"), ("Mul", "W1x8x1x1"))),
    "{o} = Mul ({a}, F1)",
    "{o} = Div ({a}, F3)",
    "{o} = Pow ({a}, F2)",
    "{o} = Cast <to=1> ({a})",
    "{o} = Identity ({a})",
    "{o} = Dropout ({a})",
    "{o} = Reshape ({a}, I1_8_8_8)",
    "{o}s = Shape ({b}) {o} = Reshape ({a}, {o}s)",
    "{o} = Transpose <perm=[0,2,3,1]> ({a})",
    *["{o} = MatMul ({a}, W8x8)"] * 2,
    "{o} = MaxPool <kernel_shape=[3,3], pads=[1,1,1,1], strides=[1,1]> ({a})",
    "{o}g = GlobalAveragePool ({a}) {o} = Mul ({b}, {o}g)",
    "{o}g = ReduceMean <axes=[1]> ({a}) {o} = Sub ({b}, {o}g)",
    "{o}c = Concat <axis=1> ({a}, {b}) {o} = Slice ({o}c, I2, I10, I1)",
    "{o}u, {o}v = Split <axis=1> ({a}, I4_4) {o} = Concat <axis=1> ({o}v, {o}u)",
]


def layer_text(seed):
    rng, names, lines = random.Random(seed), ["x"], []
    for index in range(rng.randint(2, 7)):
        lines.append(rng.choice(LAYERS).format(o=f"t{index}", a=names[-1], b=rng.choice(names)))
        names.append(f"t{index}")
    return re.sub(rf"\b{names[-1]}\b", "y", "\n".join(lines))


def layer_model(seed):
    model = build("float[1,8,8,8] x", layer_text(seed))
    for tensor in model.graph.initializer:
        if len(tensor.dims) > 1:  # centred on zero, or the values grow until a misplaced bias is within the tolerance
            values = numpy_helper.to_array(tensor)
            tensor.CopyFrom(numpy_helper.from_array(values - 1, tensor.name))
    return model
