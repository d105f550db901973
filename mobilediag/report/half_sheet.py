"""What the report of `verify` says about an emulation of half precision."""

from mobilediag.report.sheet import Facts, Table, mark, name, number
from mobilediag.run_results import Emulation


def half_facts(emulation: Emulation) -> Facts:
    return [("caveat", f"In half precision: {sentence}") for sentence in emulation.unchecked]


def half_claim(emulation: Emulation) -> str:
    """A clause for the headline of a run without errors."""
    if not emulation.outputs:
        return "half precision was not checked"
    drift = max(output.drift for output in emulation.outputs)
    return f"emulated half precision moves the outputs by {drift:.2%}" + (
        " as far as checked" if emulation.unchecked else ""
    )


def half_table(emulation: Emulation) -> Table:
    rows = [
        (
            name(output.name), mark(output.passed),
            *(number(None if output.broken else each, ".2%") for each in (output.drift, output.peak_drift)),
            number(output.broken), number(output.limit, ".1%"),
        )
        for output in sorted(emulation.outputs, key=lambda output: (output.passed, -output.drift))
    ]  # fmt: skip
    note = (
        "Broken values are NaN, infinite or another integer. The limit is on the drift; one value may go twice as far."
    )
    header = "output", "result", "drift", "worst value", "broken", "limit"
    return Table("Emulated half precision against floats", header, rows, note)
