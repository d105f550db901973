"""A Where whose last operand needs broadcasting, which MNN does only if the middle one needs it too."""

from collections.abc import Iterator
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import Fault, WrongResults
from mobilediag.checks.nodes import Subject, input_shape, output_shape
from mobilediag.results import Suggestion


def _last_operand_is_read_as_is(subject: Subject) -> bool:
    return prod(input_shape(subject, 1)) == prod(output_shape(subject)) and prod(input_shape(subject, 2)) > 1


def _faults(subject: Subject) -> Iterator[Fault]:
    last, result = input_shape(subject, 2), output_shape(subject)
    if _last_operand_is_read_as_is(subject) and prod(last) < prod(result):
        yield Fault(
            "where-broadcast",
            "MNN does not broadcast the last operand of this Where, and reads past its end.",
            f"{prod(result):,} values are read from {shape_text(last)}, which holds {prod(last):,}",
            Suggestion(
                "Negate the condition and swap the operands: MNN does broadcast the middle one.",
                f"y = Where(Not(condition), b, a)  # b is {shape_text(last)}, a is {shape_text(result)}",
                "y = torch.where(~condition, b, a)",
            ),
        )


def _may_start_with_batch(subject: Subject) -> bool:
    last, result = input_shape(subject, 2), output_shape(subject)
    return _last_operand_is_read_as_is(subject) and (1 in last or len(last) < len(result))


RULE = WrongResults("where-broadcast", {"Where": _faults, "Select": _faults}, _may_start_with_batch)
check = RULE.check
