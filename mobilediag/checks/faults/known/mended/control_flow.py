"""Branches and loop bodies that older converters put together wrongly."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import in_model
from mobilediag.checks.faults.known.details import CONVOLUTIONS
from mobilediag.checks.faults.record import FAILS, IMPORTER, ON_X86, Fault
from mobilediag.checks.faults.triggers import Blame, Detail, OnNode
from mobilediag.ir.source import Node
from mobilediag.results import Suggestion

_CONTROL_FLOW = ("If", "Loop")
_BRANCHES = """g (float[1,4,6,6] x, bool c) => (y) {} {{ {}y = If <
        then_branch = one () => (a) {{ a = {} }}, else_branch = {} () => (b) {{ b = Neg (x) }}> (c) }}"""
_fault = partial(
    Fault,
    rule="mistranslated-op",
    effect=FAILS,
    fixed_in="3.1.2",
    source=IMPORTER + "onnxOpConverter.cpp",
    commit="e9c329694",
    ran_on=ON_X86,
)


def _inner_nodes(node: Node) -> list[Node]:
    return [inner for body in node.bodies for inner in body.nodes if inner.live]


def _branch_names(node: Node) -> list[str]:
    return [attribute.g.name for attribute in node.proto.attribute if attribute.HasField("g")]


def _repeats_branch_name(node: Node, analysis: Analysis) -> Detail:
    choices = [each for each in analysis.nodes_by_type["If"] if isinstance(each, Node)]
    names = [name for each in choices for name in _branch_names(each)]
    return next((f"several are called {name!r}" for name in _branch_names(node) if names.count(name) > 1), None)


SHARED_BRANCH_NAME = _fault(
    kind="shared-branch-name",
    message="MNN's converter tells branches by their names, and mixes up those that share one.",
    trigger=in_model("If", _repeats_branch_name),
    remedy=Suggestion("Give each branch's graph a name of its own, as `mobilediag fix` does."),
    cured_whole=True,
    example=_BRANCHES.format("", "", "Abs (x)", "one"),
    near_miss={"else_branch = one": "else_branch = other"},
)


def _leaves_out_input(node: Node) -> Detail:
    return next((Blame(inner, f"inside {node.name}") for inner in _inner_nodes(node) if "" in inner.proto.input), None)


OMITTED_INNER_INPUT = _fault(
    kind="omitted-inner-input",
    message="In a branch or a loop, MNN's converter takes an input that {op} leaves out for a tensor without a name.",
    trigger=OnNode(_CONTROL_FLOW, _leaves_out_input, needs_shapes=False),
    remedy=("fill-inputs", "plain-clip", "unroll-recurrence", "loop-steps"),
    example=_BRANCHES.format(
        "<float[4] s = {1,1,1,1}, float[0] roi = {}>", "", 'Resize <mode = "linear"> (x, "", s)', "other"
    ),
    near_miss={'""': "roi"},
)


def _convolves_with_outer_constant(node: Node, analysis: Analysis) -> Detail:
    convolutions = [inner for inner in _inner_nodes(node) if inner.op_type in CONVOLUTIONS]
    outer = analysis.source.proto.graph.node if analysis.source and convolutions else ()
    constants = {name for each in outer if each.op_type == "Constant" for name in each.output}
    found = (inner for inner in convolutions if not constants.isdisjoint(inner.proto.input[1:2]))
    return next((Blame(inner, f"inside {node.name}") for inner in found), None)


OUTER_CONSTANT_WEIGHTS = _fault(
    kind="outer-constant-weights",
    message="In a branch or a loop, MNN's converter doesn't see weights that come from a Constant node outside it.",
    trigger=in_model(_CONTROL_FLOW, _convolves_with_outer_constant),
    remedy="raw-constants",
    fixed_in="3.2.3",
    commit="27d582062",
    example=_BRANCHES.format("", "w = Constant <value = float[1,4,1,1] {1,2,3,4}> () ", "Conv (x, w)", "other"),
    near_miss={"{ w = Constant <value = float[1,4,1,1] {1,2,3,4}> ()": "<float[1,4,1,1] w = {1,2,3,4}> {"},
)
