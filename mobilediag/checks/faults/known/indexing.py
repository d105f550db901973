"""Gathers, scatters, splits and searches whose indices or attributes MNN misreads."""

from dataclasses import replace
from functools import partial
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.ranges import range_of
from mobilediag.checks.faults.record import BACKEND, GEOMETRY, IMPORTER, ON_ARM, ONNX_PASS, SHAPES, Fault
from mobilediag.checks.faults.triggers import Detail, InFile, OnNode
from mobilediag.ir.nodes import AnyNode, input_shape, integers, is_float, operand, output_shape, type_of
from mobilediag.ir.source import Node

_ignored = partial(Fault, rule="ignored-attribute", ran_on=ON_ARM)


def _changes_nothing(node: AnyNode) -> bool:
    """MNN skips an update before the start. PyTorch's index_copy has one that puts a length back into its shape."""
    source, result = operand(node, 0), node.outputs[0]
    if type_of(node) != "ScatterElements" or len(input_shape(node)) != 1 or not (source and result.constant):
        return False
    return source.data is not None and result.data is not None and bool((source.data == result.data).all())


def _has_negative_indices(node: AnyNode) -> Detail:
    if type_of(node) == "OneHot" and not isinstance(node, Node):
        return None  # in a .mnn file it may be TensorFlow's, where a negative index means a row of zeros
    indices = operand(node, 0 if type_of(node) == "OneHot" else 1)
    data = indices.data if indices and indices.constant else None
    if data is None or not data.size or data.min() >= 0:
        return None
    if _changes_nothing(node):
        return None
    return f"{(data < 0).sum():,} of {data.size:,} indices, down to {data.min():,}"


NEGATIVE_INDEX = Fault(
    kind="negative-index",
    rule="negative-index",
    message="MNN does not count the negative indices of {op} from the end.",
    trigger=InFile(("GatherElements", "GatherND", "Scatter", "ScatterElements", "OneHot"), _has_negative_indices),
    remedy="positive-indices",
    source=GEOMETRY + "GeometryGather.cpp",
    ran_on=ON_ARM,
    example="g (float[2,4] x) => (y) <int64[2,1] indices = {-1,-2}> { y = GatherElements <axis = 1> (x, indices) }",
    near_miss={"-1,-2": "3,2"},
)

NEGATIVE_SCATTER_ND = replace(
    NEGATIVE_INDEX,
    kind="negative-scatter-nd",
    trigger=OnNode("ScatterND", _has_negative_indices),
    fixed_in="3.0.3",
    source=ONNX_PASS + "OnnxScatterND.cpp",
    example="g (float[3,2] x, float[1,2] new) => (y) <int64[1,1] indices = {-1}> { y = ScatterND (x, indices, new) }",
    near_miss={"-1": "2"},
)


def _first_attribute(node: Node) -> str:
    """Of ScatterElements' two attributes the converter reads whichever comes first."""
    return next((name for name in node.attrs if name in ("axis", "reduction")), "")


def _loses_reduction(node: Node) -> Detail:
    reduction = node.attrs.get("reduction", "none")
    kept = node.op_type == "ScatterElements" and _first_attribute(node) != "axis" and reduction in ("add", "mul")
    return reduction != "none" and not kept and f"updates overwrite, not {reduction}"


SCATTER_REDUCTION = _ignored(
    kind="scatter-reduction",
    message="MNN ignores the reduction of {op}.",
    trigger=OnNode(("ScatterND", "ScatterElements"), _loses_reduction),
    remedy="plain-scatter",
    source=ONNX_PASS + "OnnxScatterND.cpp",
    example="""g (float[3,2] x, float[1,2] new) => (y) <int64[1,1] indices = {1}> {
        y = ScatterND <reduction = "add"> (x, indices, new) }""",
    near_miss={'<reduction = "add"> ': ""},
)

SCATTER_AXIS = _ignored(
    kind="scatter-axis",
    message="MNN ignores the axis of ScatterElements.",
    trigger=OnNode(
        "ScatterElements",
        lambda n: (
            _first_attribute(n) == "reduction" and bool(n.attrs.get("axis")) and f"axis {n.attrs['axis']} becomes 0"
        ),
    ),
    remedy="plain-scatter",
    source=ONNX_PASS + "OnnxScatterND.cpp",
    example="""g (float[3,3] x, float[3,1] new) => (y) <int64[3,1] indices = {1,2,0}> {
        y = ScatterElements <reduction = "add", axis = 1> (x, indices, new) }""",
    near_miss={", axis = 1": ""},
)


def _gathers_in_batches(node: Node) -> Detail:
    batch = input_shape(node)[: node.attrs.get("batch_dims", 0)]
    return prod(batch) > 1 and prod(input_shape(node, 1)[-1:]) > 1 and f"batch axes {shape_text(batch)}"


BATCH_DIMS = _ignored(
    kind="batch-dims",
    message="MNN misapplies the batch_dims of a GatherND whose indices address several axes.",
    trigger=OnNode("GatherND", _gathers_in_batches, hidden_by_batch=lambda node: node.attrs.get("batch_dims")),
    remedy="gather-rows",
    source=GEOMETRY + "GeometryGather.cpp",
    example="g (float[2,4,4] x) => (y) <int64[2,1,2] at = {1,0,1,3}> { y = GatherND <batch_dims = 1> (x, at) }",
    near_miss={"batch_dims = 1": "batch_dims = 0"},
)

LAST_INDEX = _ignored(
    kind="last-index",
    message="MNN ignores the select_last_index of {op}.",
    trigger=OnNode(
        ("ArgMax", "ArgMin"), lambda n: bool(n.attrs.get("select_last_index")) and "ties give the first index"
    ),
    severity="warning",
    remedy="last-index",
    source=IMPORTER + "ArgMaxOnnx.cpp",
    example="g (float[4,16] x) => (y) { s = Sign (x) y = ArgMax <axis = 1, select_last_index = 1> (s) }",
    near_miss={", select_last_index = 1": ""},
)

_unique = partial(
    _ignored,
    message="MNN ignores the sorted of Unique.",
    remedy="rank-rows",
    source=BACKEND + "cpu/CPUUnique.cpp",
    example="g (int64[32] x) => (y) { y = Unique <sorted = 1> (x) }",
    near_miss={"sorted = 1": "sorted = 0"},
)

UNIQUE_UNSORTED = _unique(
    kind="unique-unsorted",
    trigger=OnNode(
        "Unique", lambda n: bool(n.attrs.get("sorted", 1)) and "values come in order of appearance", needs_shapes=False
    ),
    since="3.0.0",
    fixed_in="3.6.0",
)

UNIQUE_SORTED = _unique(
    kind="unique-sorted",
    trigger=OnNode("Unique", lambda node: not node.attrs.get("sorted", 1) and "values come sorted", needs_shapes=False),
    since="3.6.0",
    example="g (int64[32] x) => (y) { y = Unique <sorted = 0> (x) }",
    near_miss={"sorted = 0": "sorted = 1"},
)


def _sorts_signed_floats(node: Node) -> Detail:
    signed = is_float(node.input(0)) and range_of(node.input(0))[0] < 0
    return signed and bool(node.attrs.get("sorted", 1)) and "negative values come in falling order"


UNIQUE_FLOATS = _unique(
    kind="unique-floats",
    rule="mistranslated-op",
    message="MNN's Unique sorts floats by their bits, as if they were integers.",
    trigger=OnNode("Unique", _sorts_signed_floats, needs_shapes=False),
    since="3.6.0",
    example="g (float[32] x) => (y) { y = Unique (x) }",
    near_miss={"y = Unique (x)": "a = Abs (x) y = Unique (a)"},
)

UNIQUE_INDICES = _unique(
    kind="unique-indices",
    rule="mistranslated-op",
    message="If a Unique has just two outputs, MNN's second is not the index of each first occurrence.",
    trigger=OnNode("Unique", lambda node: len(node.proto.output) == 2, needs_shapes=False),
    since="3.0.0",
    example="g (int64[32] x) => (y, first) { y, first = Unique (x) }",
    near_miss={"first = ": "first, inverse = "},
)

UNIQUE_AXIS = _unique(
    kind="unique-axis",
    message="MNN ignores the axis of Unique.",
    trigger=OnNode("Unique", lambda n: "axis" in n.attrs and f"axis is {n.attrs['axis']}", needs_shapes=False),
    source=IMPORTER + "UniqueOnnx.cpp",
    example="g (int64[8,2] x) => (y) { y = Unique <axis = 0> (x) }",
    near_miss={"<axis = 0> ": "", "[8,2]": "[16]"},
)


def _splits_unevenly(node: Node) -> Detail:
    parts, axis = node.attrs.get("num_outputs"), node.attrs.get("axis", 0)
    if not parts or node.input(1) or not input_shape(node)[axis] % parts:
        return None
    return f"the sizes should be {shape_text([(part.shape or input_shape(node))[axis] for part in node.outputs])}"


UNEVEN_SPLIT = _ignored(
    kind="uneven-split",
    message="MNN ignores the uneven parts of Split.",
    trigger=OnNode("Split", _splits_unevenly),
    remedy="slice-parts",
    source=SHAPES + "ShapeSlice.cpp",
    example="g (float[7,4] x) => (a, b) { a, b = Split <num_outputs = 2> (x) }",
    near_miss={"[7,4]": "[8,4]"},
    opset=18,
)

BLOCK_ORDER = _ignored(
    kind="block-order",
    message="MNN ignores the mode of SpaceToDepth.",
    trigger=OnNode("SpaceToDepth", lambda n: n.attrs.get("mode") == "CRD" and input_shape(n)[1] > 1 and "mode is CRD"),
    remedy="plain-blocks",
    source=IMPORTER + "SpaceToDepthOnnx.cpp",
    example='g (float[1,2,4,6] x) => (y) { y = SpaceToDepth <blocksize = 2, mode = "CRD"> (x) }',
    near_miss={"CRD": "DCR"},
    opset=28,
)


def _reads_only_order(reader: Node) -> bool:
    """A Reshape to stated sizes, or the Shape of which PyTorch's flatten takes no entry."""
    if reader.op_type == "Shape":
        return all(output_shape(user) == (0,) for user in reader.outputs[0].consumers)
    return reader.op_type == "Reshape" and 0 not in (integers(reader, 1) or (0,))


def _lacks_axis(node: Node) -> Detail:
    """The values of a single index are in one order either way, as in PyTorch's repeat_interleave."""
    readers = node.outputs[0].consumers
    is_same = prod(input_shape(node)) == 1 and bool(readers) and all(map(_reads_only_order, readers))
    return "axis" not in node.attrs and bool(input_shape(node)) and not is_same and "no axis attribute"


ONE_HOT_AXIS = _ignored(
    kind="one-hot-axis",
    message="MNN's converter puts the new axis of a OneHot first by default, where ONNX puts it last.",
    trigger=OnNode("OneHot", _lacks_axis),
    remedy="explicit-default",
    source=ONNX_PASS + "OnnxOneHot.cpp",
    example="g (int64[8] x) => (y) <int64 depth = {5}, float[2] values = {0,1}> { y = OneHot (x, depth, values) }",
    near_miss={"OneHot": "OneHot <axis = -1>"},
)
