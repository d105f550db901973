"""Ops that the random graphs don't hold, as .mnn files, against the commands that the installed MNN really makes."""

import pytest

from mobilediag.ir.plan import Loop, Raster
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.loading import analyse
from mobilediag.target import Target
from testkit.support import save

CONSTANTS = """int64 one = {1}, int64 two = {2}, int64[1] three = {3}, int64[3] parts = {1,1,4}"""
SEQUENCE = "s = SplitToSequence <axis = 1> (x, parts)"
GRAPHS = {
    "sequence-at": ("float[4,6,5] x", f"{SEQUENCE} a = SequenceAt (s, two) y = Relu (a)"),
    "sequence-even": ("float[4,6,5] x", "s = SplitToSequence <axis = 1> (x, two) a = SequenceAt (s, one) y = Relu (a)"),
    "sequence-concat": ("float[4,6,5] x", f"{SEQUENCE} y = ConcatFromSequence <axis = 1> (s)"),
    "sequence-erase": (
        "float[4,6,5] x",
        f"{SEQUENCE} e = SequenceErase (s, one) y = ConcatFromSequence <axis = 1> (e)",
    ),
    "sequence-insert": (
        "float[4,6,5] x",
        f"{SEQUENCE} r = Relu (x) i = SequenceInsert (s, r, one) y = ConcatFromSequence <axis = 1> (i)",
    ),
    "sequence-stack": (
        "float[4,6] x, float[4,6] z",
        "s = SequenceConstruct (x, z, x) y = ConcatFromSequence <axis = 1, new_axis = 1> (s)",
    ),
    "eye": ("float[4,6] x", "y = EyeLike <k = 1> (x)"),
    "lrn": ("float[1,8,5,5] x", "y = LRN <size = 3> (x)"),
    "elu": ("float[4,6] x", "e = Elu (x) y = Selu (e)"),
    "cumsum": ("float[4,6,5] x", "y = CumSum (x, one)"),
    "top-k": ("float[4,6,5] x", "y, i = TopK <axis = 1> (x, three)"),
    "gather-elements": ("float[4,6] x, int64[4,2] i", "y = GatherElements <axis = 1> (x, i)"),
    "gather-nd": ("float[4,6,5] x, int64[3,2] i", "y = GatherND (x, i)"),
    "scatter-nd": ("float[4,6] x, int64[2,1] i, float[2,6] u", "y = ScatterND (x, i, u)"),
    "scatter-elements": ("float[4,6] x, int64[2,6] i, float[2,6] u", "y = ScatterElements (x, i, u)"),
    "determinant": ("float[2,3,3] x", "y = Det (x)"),
    "rnn": (
        "float[5,2,3] x, float[2,4,3] w, float[2,4,4] r, float[2,8] b",
        'y, h = RNN <hidden_size = 4, direction = "bidirectional"> (x, w, r, b)',
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_the_same_commands_in_the_same_order(engine, tmp_path, name):
    inputs, body = GRAPHS[name]
    converted = engine.convert(save(tmp_path, f"g ({inputs}) => (y) <{CONSTANTS}> {{ {body} }}"))
    plan = (
        analyse(converted, Target("metal", engine.version), Sizes()).on_release(engine.version).on_backend("cpu").plan
    )
    predicted = [
        ("Raster", command.regions)
        if isinstance(command, Raster)
        else ("While" if isinstance(command, Loop) else command.type, 0)
        for command in plan.commands
    ]
    assert plan.skipped == []
    assert predicted == [(command.type, command.regions) for command in engine.trace(converted)]
