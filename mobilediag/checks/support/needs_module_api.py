"""Models that only MNN's Module API can run: control flow, and shapes that depend on data."""

from collections.abc import Iterator, Sequence

from mobilediag.analysis import Analysis
from mobilediag.convert import converter_traits
from mobilediag.formats.mnn.model import MnnModel
from mobilediag.formats.onnx.fold import SHAPE_READERS
from mobilediag.formats.onnx.shapes import DATA_DEPENDENT, shape_inputs
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.nodes import AnyNode
from mobilediag.ir.source import Value
from mobilediag.results import Finding, Suggestion
from mobilediag.target.releases import limit

RULE = "needs-module-api"
USE_MODULE = "Load the model with Express::Module::load."
_FINDS_ITS_OWN_SIZE = ("Where", "Unique", "Segment", "SetDiff1D")  # MNN's Where is ONNX's NonZero
_PADS_ITS_RESULT = "NonMaxSuppression"  # so that a Session can run it, which is the fault `padded-boxes`
# Without this input the converter takes the sequence's length for it, which MNN reads from the sequence's contents.
_POSITION = {"SequenceInsert": 2, "SequenceErase": 1}


def check(analysis: Analysis) -> Iterator[Finding]:
    for op in analysis.shared_by(analysis.graph, RULE, lambda: list(filter(_is_control_flow, analysis.graph.ops))):
        yield _control_flow(analysis, op)
    refuses = limit("session_refuses", analysis.target.mnn)
    for node, detail in analysis.per_model(RULE, lambda: list(_data_dependent(analysis))):
        yield Finding(
            RULE,
            "warning",
            "A shape depends on the values of a tensor, which MNN's Session API can't follow.",
            [analysis.place(node, detail=detail)],
            cost="createSession fails." if refuses else "A session is created all the same, and may crash.",
            releases=analysis.target.judged_releases,
            suggestion=Suggestion(
                f"{USE_MODULE} Or keep the shape fixed: mask in place of selecting, or take a TopK of constant k.",
                "y = Where(mask, x, 0)",
                "y = torch.where(mask, x, 0)  # not x[mask]",
                owner="app",
            ),
        )


def _is_control_flow(op: Op) -> bool:
    return op.type == "If" or (op.type == "While" and "loopNumber" not in op.params)


def _control_flow(analysis: Analysis, op: Op) -> Finding:
    place, hit = analysis.place(op), analysis.target.judged_releases
    if place.op_type in ("LSTM", "GRU"):
        hit = tuple(
            release
            for release in hit
            if place.op_type in converter_traits(analysis.target.on_release(release)).recurrent_while
        )
        message = "MNN's converter writes this recurrent layer as a loop, which the Session API can't run."
        suggestion = Suggestion(f"{USE_MODULE} Or convert with --useOriginRNNImpl.", owner="app")
    else:
        message = "The model has control flow, which MNN's Session API can't run."
        suggestion = Suggestion(
            f"{USE_MODULE} Or export with fixed shapes, so that branches and loops are traced.", owner="app"
        )
    return Finding(RULE, "warning", message, [place], cost="resizeSession fails.", releases=hit, suggestion=suggestion)


def _data_dependent(analysis: Analysis) -> Iterator[tuple[AnyNode, str]]:
    model = analysis.model
    if isinstance(model, MnnModel):
        needed = {*model.needed_values, *_counted_positions(model.graph.ops)}
        for op in model.graph.ops:
            pads_result = op.type == "Where" and not op.params  # in old files, to every element
            if op.type in _FINDS_ITS_OWN_SIZE and not pads_result and not op.inputs[0].constant:
                yield op, "the size of its result"
            elif op.type not in ("If", "While") and (names := [each.name for each in op.inputs if each in needed]):
                yield op, f"it reads {names[0]}"
        return
    for node in model.graph.nodes:
        if not node.live or node.op_type == _PADS_ITS_RESULT or all(output.constant for output in node.outputs):
            continue
        if node.op_type in DATA_DEPENDENT:
            if any(value and not value.constant for value in node.inputs[node.op_type == "Compress" :]):
                yield node, "the size of its result"
        elif node.op_type in _POSITION and not node.input(_POSITION[node.op_type]):
            if _holds_data(node.input(0)):
                yield node, "it has no position, so it counts the members of its sequence"
        elif node.unknown or node.outputs[0].shape is not None:
            for value in shape_inputs(node):
                if not value.constant and not _follows_unknown_shape(value):
                    yield node, f"it reads {value.name}"
                    break


def _counted_positions(ops: Sequence[Op]) -> Iterator[Tensor]:
    """In a .mnn file, the positions that follow from the length of a sequence that is not new."""
    new, counted = set[Tensor](), set[Tensor]()
    for op in ops:
        if op.type == "TensorArray":
            new.update(op.outputs)
        elif op.type in ("TensorArrayInsert", "TensorArrayErase"):
            yield from counted.intersection(op.inputs[1:2])
        elif (op.type == "TensorArraySize" and new.isdisjoint(op.inputs)) or not counted.isdisjoint(op.inputs):
            counted.update(op.outputs)


def _holds_data(sequence: Value | None) -> bool:
    while sequence and sequence.producer and sequence.producer.op_type in _POSITION:
        added = sequence.producer.input(1) if sequence.producer.op_type == "SequenceInsert" else None
        if added and not added.constant:
            return True
        sequence = sequence.producer.input(0)
    maker = sequence.producer if sequence else None
    return maker is None or not all(value.constant for value in maker.inputs if value)


def _follows_unknown_shape(value: Value) -> bool:
    """Whether a value is arithmetic on shapes alone. It is not constant only because one of them is unknown."""
    pending, seen = [value], {value}
    while pending:
        node = pending.pop().producer
        if node is None:
            return False
        sources = [] if node.op_type in SHAPE_READERS else [each for each in node.inputs if each and not each.constant]
        pending += [each for each in sources if each not in seen]
        seen.update(sources)
    return True
