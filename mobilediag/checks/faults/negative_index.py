"""Constant negative indices for the ops in which MNN doesn't count them from the end."""

from collections.abc import Iterator

from mobilediag.checks.faults.record import Fault, WrongResults
from mobilediag.checks.nodes import Subject, operand, type_of
from mobilediag.ir.source import Node
from mobilediag.results import Suggestion

_INDEX_INPUT = {"GatherElements": 1, "GatherND": 1, "Scatter": 1, "ScatterElements": 1, "ScatterND": 1, "OneHot": 0}


def _faults(subject: Subject) -> Iterator[Fault]:
    op_type = type_of(subject)
    if op_type == "OneHot" and not isinstance(subject, Node):
        return  # in a .mnn file it may be TensorFlow's, where a negative index means a row of zeros
    indices = operand(subject, _INDEX_INPUT[op_type])
    data = indices.data if indices and indices.constant else None
    if data is not None and data.size and data.min() < 0:
        yield Fault(
            "negative-scatter-nd" if op_type == "ScatterND" else "negative-index",
            f"MNN does not count the negative indices of {op_type} from the end.",
            f"{(data < 0).sum():,} of {data.size:,} indices, down to {data.min():,}",
            Suggestion(
                "Add the axis's length to the negative indices.",
                "indices = Where(Less(indices, 0), Add(indices, length), indices)",
                "index = index % x.size(dim)",
            ),
        )


RULE = WrongResults("negative-index", dict.fromkeys(_INDEX_INPUT, _faults))
check = RULE.check
