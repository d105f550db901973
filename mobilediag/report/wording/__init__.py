"""The sentences that several formats share, so that they all say the same."""

from mobilediag.report.wording.caveats import accepted_text, compared_totals, comparison_text, improvements, remarks
from mobilediag.report.wording.conclusions import conclusion_lines, conclusion_rows
from mobilediag.report.wording.costs import (
    NO_MODULE,
    QUANTITIES,
    heaviest,
    measured_rows,
    measured_text,
    memory_text,
    peak_text,
    startup_text,
    totals_release,
    totals_text,
    unmeasured,
)
from mobilediag.report.wording.findings import (
    after_fix,
    amount,
    annotation,
    callers,
    growth_sentences,
    other_release,
    place_size,
    signature,
    source_text,
    title,
    upgrade_text,
)
from mobilediag.report.wording.verdicts import (
    LEVELS,
    assumed,
    assumed_facts,
    exact_target,
    gate_text,
    run_standing,
    run_tally,
    short_target,
    standing,
    tally,
    target_text,
)

__all__ = [
    "LEVELS", "NO_MODULE",
    "QUANTITIES", "accepted_text", "after_fix", "amount", "annotation", "assumed", "assumed_facts",
    "callers", "compared_totals", "comparison_text", "conclusion_lines", "conclusion_rows", "exact_target",
    "gate_text", "growth_sentences", "heaviest", "improvements", "measured_rows", "measured_text", "memory_text",
    "other_release", "peak_text", "place_size", "remarks", "run_standing", "run_tally", "short_target", "signature",
    "source_text", "standing", "startup_text", "tally", "target_text", "title", "totals_release", "totals_text",
    "unmeasured", "upgrade_text",
]  # fmt: skip
