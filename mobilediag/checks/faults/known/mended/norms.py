"""Normalisations that the converter turns into a LayerNorm which computes something else."""

from functools import partial
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import GEOMETRY, MERGE_PASS, ON_ARM, ON_X86, ONNX_PASS, Fault
from mobilediag.checks.faults.triggers import ByConverter, Detail, OnNode, OnOp
from mobilediag.ir.graph import Op
from mobilediag.ir.nodes import input_shape
from mobilediag.ir.source import Node

_WRITTEN_OUT = """g (float[2,8,16,32] x{}) => (y) <float epsilon = {{0.00001}}, float two = {{2}}> {{
        mean = ReduceMean <axes = {axes}> (x) centred = Sub (x, mean) squares = Pow (centred, two)
        variance = ReduceMean <axes = {axes}> (squares) safe = Add (variance, epsilon) deviation = Sqrt (safe)
        {} }}"""
_fusion = partial(Fault, rule="unsafe-fusion", remedy="unfuse-norm", ran_on=ON_ARM)


def _axes(norm: Op) -> list[int]:
    rank = len(input_shape(norm))
    return [axis % rank for axis in norm.params.get("axis") or () if rank]


def _misplaces_gamma(norm: Op) -> Detail:
    """MNN reads one value of gamma for each element that is normalised together with the others."""
    shape, axes = input_shape(norm), _axes(norm)
    if not axes or norm.params.get("group", 1) > 1:
        return None
    needed = [size if axis in axes else 1 for axis, size in enumerate(shape)]
    if (given := norm.params.get("gamma_shape")) is not None:
        fits = [*[1] * len(shape), *given][-len(shape) :] == needed
        return not fits and f"a scale of {shape_text(given)} is read as {shape_text(needed)}"
    stored = norm.params.get("gamma_count")  # a .mnn file has only the number of values
    return bool(stored) and stored != prod(needed) and f"a scale of {stored:,} values is read as {shape_text(needed)}"


NORM_GAMMA = _fusion(
    kind="norm-gamma",
    message="MNN's converter takes the constant after this normalisation for a LayerNorm's scale, on other axes.",
    trigger=OnOp("LayerNorm", _misplaces_gamma),
    source=MERGE_PASS + "FuseLayerNorm.cpp",
    example=_WRITTEN_OUT.format(
        ", float[8,1,1] S, float[8,1,1] B", "n = Div (centred, deviation) s = Mul (n, S) y = Add (s, B)", axes="[2,3]"
    ),
    near_miss={"[8,1,1]": "[16,32]"},
)


def _has_scattered_axes(norm: Op) -> Detail:
    shape, axes = input_shape(norm), _axes(norm)
    if not axes or axes == list(range(axes[0], axes[-1] + 1)):
        return None
    asked, taken = ({axis for axis in each if shape[axis] > 1} for each in (axes, range(len(shape))[-len(axes) :]))
    return asked != taken and f"axes {shape_text(axes)} of {shape_text(shape)}"


SCATTERED_NORM_AXES = _fusion(
    kind="scattered-norm-axes",
    rule="layer-norm-axis",
    message="MNN fuses this normalisation into a LayerNorm, which takes only neighbouring axes in rising order.",
    trigger=OnOp("LayerNorm", _has_scattered_axes),
    source=GEOMETRY + "GeometryLayernorm.cpp",
    example=_WRITTEN_OUT.format("", "y = Div (centred, deviation)", axes="[1,3]"),
    near_miss={"[1,3]": "[2,3]"},
)

FALSE_RMS_NORM = _fusion(
    kind="false-rms-norm",
    message="MNN's converter replaces these nodes with an RMS norm, which they only resemble.",
    trigger=ByConverter(),
    since="2.8.4",
    fixed_in="3.0.1",
    source=MERGE_PASS + "FuseLayerNormRMS.cpp",
    commit="809bff1b3",
    ran_on=ON_X86,
    example="""g (float[4,8] x) => (y) <float epsilon = {0.00001}, float two = {2}, float gain = {3}> {
        squares = Pow (x, two) mean = ReduceMean <axes = [-1]> (squares) safe = Add (mean, epsilon)
        root = Sqrt (safe) factor = Div (gain, root) y = Mul (x, factor) }""",
    near_miss={"{3}": "{1}"},
)


def _normalises_several_axes(node: Node) -> Detail:
    axis = node.attrs.get("axis", -1)
    return axis not in (-1, 0) and len(node.outputs) == 1 and prod(input_shape(node)[axis + 1 :]) > 1 and f"axis {axis}"


NORM_SEVERAL_AXES = Fault(
    kind="norm-several-axes",
    rule="layer-norm-axis",
    message="MNN normalises along the axis of this LayerNormalization alone, and not along those after it.",
    trigger=OnNode("LayerNormalization", _normalises_several_axes),
    remedy="affine-apart",
    since="3.0.4",
    fixed_in="3.1.3",
    source=ONNX_PASS + "OnnxBatchNormMerge.cpp",
    commit="0769b81b5",
    ran_on=ON_X86,
    example="g (float[2,5,8] x, float[5,8] S, float[5,8] B) => (y) { y = LayerNormalization <axis = -2> (x, S, B) }",
    near_miss={"-2": "-1", "[5,8] ": "[8] "},
)
