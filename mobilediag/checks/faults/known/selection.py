"""Ops whose result has as many rows as the data decides."""

from mobilediag.checks.faults.record import ON_ARM, SHAPES, Fault
from mobilediag.checks.faults.triggers import InFile
from mobilediag.ir.nodes import is_constant
from mobilediag.results import Suggestion

PADDED_BOXES = Fault(
    kind="padded-boxes",
    rule="needs-module-api",
    message="A Session pads the result of NonMaxSuppression to the most boxes, with indices of -1.",
    trigger=InFile(
        ("NonMaxSuppression", "NonMaxSuppressionV2"),
        lambda node: not (is_constant(node, 0) and is_constant(node, 1)),
        needs_shapes=False,
    ),
    effect="Later ops and the app take each -1 for a box. Only the Module API gives the true number.",
    remedy=Suggestion(
        "Load the model with Express::Module::load, and ignore this kind. Or return the boxes and scores, and select "
        "in the app."
    ),
    why_no_rewrite="The number of boxes depends on the data, and a Session fixes every shape beforehand.",
    source=SHAPES + "ShapeNonMaxSuppressionV2.cpp",
    ran_on=ON_ARM,
    example="""g (float[1,20,4] boxes, float[1,1,20] scores) => (y)
        <int64[1] most = {10}, float[1] overlap = {0.5}, float[1] least = {0.9}> {
        y = NonMaxSuppression (boxes, scores, most, overlap, least) }""",
    near_miss={"y = NonMaxSuppression (boxes, scores, most, overlap, least)": "y, order = TopK (scores, most)"},
)
