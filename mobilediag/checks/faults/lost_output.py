"""Outputs of the model that MNN's converter drops, renames or reshapes."""

from mobilediag.checks.faults.record import FAILS, NO_OUTPUT, Fault, WrongResults
from mobilediag.results import Suggestion

RULE = WrongResults(
    "lost-output",
    {},
    slips=(
        Fault(
            "renamed-output",
            "MNN's converter loses the name of an output while it rewrites this node.",
            "",
            Suggestion("End the model with a Reshape to the same shape.", "y = Reshape(t, Shape(t))"),
            NO_OUTPUT,
        ),
        Fault(
            "kept-dropout",
            "MNN's converter can't remove a Dropout from an input or output to an output, and has no op for it.",
            "",
            Suggestion("Use an Identity.", "y = Identity(x)"),
            FAILS,
        ),
        Fault(
            "extra-axis",
            "The output that this 1-D convolution gives keeps a fourth axis of length 1 in MNN.",
            "",
            Suggestion("Expect that axis in the app, or end the model with an Identity.", "y = Identity(t)"),
            "The right values in another shape.",
            "warning",
        ),
    ),
)
check = RULE.check
