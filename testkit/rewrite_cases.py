"""The graphs on which each rewrite is tested. Each file of tests/rewrites/cases holds those of one family.

Its CASES lists, by rewrite: the inputs, the nodes and perhaps the opsets. The node that gives `a` is rewritten, or else
the last. The outputs are `y` and any of `y1` to `y3`. A list of integers stands for a constant, and `w[2,3]` for
a weight.
"""

import re
from contextlib import suppress
from pathlib import Path
from runpy import run_path

import numpy as np
import onnx

from mobilediag.analysis import Analysis
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.ir.sizes import Sizes
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.lookup import find_rewrite
from mobilediag.rewrites.engine.samples import Samples, other_sizes
from mobilediag.target import parse_target
from testkit.support import parse

SIZES = {"n": 3, "h": 4}
X = "float[n,h,5] x"
IMAGE, VOLUME = "float[n,2,7,6] x", "float[n,2,4,5,5] x"


def load_cases(folder: Path):
    """Every case as (rewrite, inputs, nodes, opset)."""
    families = [run_path(str(path)) for path in sorted(folder.glob("*.py"))]
    return [
        (name, inputs, nodes, opset)
        for family in families
        for name, listed in family["CASES"].items()
        for inputs, nodes, *opsets in listed
        for opset in opsets or (11, 17)
    ]


def built(inputs, nodes, opset):
    stored, rng = [], np.random.default_rng(0)

    def constant(match):
        numbers = list(map(int, match[2].split(",")))
        array = rng.uniform(0.5, 1.5, numbers).astype(np.float32) if match[1] else np.array(numbers)
        stored.append(onnx.numpy_helper.from_array(array, f"k{len(stored)}"))
        return stored[-1].name

    nodes = re.sub(r"(?<!= )(?<!\w)(w?)\[([-\d,]+)\]", constant, nodes)
    outputs = ", ".join(["y", *re.findall(r"\by[123]\b", nodes)])
    model = parse(f"g ({inputs}) => ({outputs}) {{ {nodes} }}", opset)
    if "com.microsoft" in nodes:
        model.opset_import.add(domain="com.microsoft", version=1)
    model.graph.initializer.extend(stored)
    return model


def drafts(model, name):
    """Of each variant of the rewrite that holds, whatever it would cost."""

    def read(sizes):
        return read_onnx("model.onnx", sizes, proto=model)

    axes = {dim.dim_param for info in model.graph.input for dim in info.type.tensor_type.shape.dim}
    source = read(Sizes(dims={axis: size for axis, size in SIZES.items() if axis in axes}))
    samples = Samples(source, other_sizes(Analysis(source, parse_target()[0], read)))
    node = next((node for node in source.graph.nodes if node.outputs[0].name == "a"), source.graph.nodes[-1])
    rewrite, found = find_rewrite(name), []
    for variant in rewrite.variants:
        with suppress(DeclinedError):
            found.append(rewrite.drafted(samples, node, variant))
    assert found
    return found
