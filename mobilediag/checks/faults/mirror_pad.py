"""An edge or reflect Pad that MNN fills wrongly."""

from collections.abc import Iterator

from mobilediag.checks.faults.pads import pad_faults, pad_mode
from mobilediag.checks.faults.record import Fault, WrongResults
from mobilediag.checks.nodes import Subject


def _faults(subject: Subject) -> Iterator[Fault]:
    if pad_mode(subject) in ("edge", "reflect", "symmetric"):
        yield from pad_faults(subject)


RULE = WrongResults("mirror-pad", {"Pad": _faults, "Padding": _faults})
check = RULE.check
