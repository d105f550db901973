"""Rewrites: each is described once, as steps, and both `scan`'s advice and `fix`'s new nodes come from those."""

from collections.abc import Sequence

from mobilediag.analysis import Analysis
from mobilediag.results import Finding

COST_RULES = ("region-explosion", "broadcast-loop", "high-rank-matmul")
CORRECTNESS_RULES = (
    "rank-limit", "where-broadcast", "reverse-slice", "slice-bounds", "mirror-pad", "constant-pad", "matmul-operands",
    "conv-transpose-output-shape", "sliding-window", "negative-index", "ignored-attribute", "grid-sample-5d",
    "layer-norm-axis", "unsafe-fusion", "merged-copy",
)  # fmt: skip


def actionable(findings: Sequence[Finding]) -> list[Finding]:
    """The errors and warnings that rewrites exist for, wrong results first. A note needs no action."""
    wanted = [f for f in findings if f.severity != "note" and f.rule in (*COST_RULES, *CORRECTNESS_RULES)]
    return sorted(wanted, key=lambda finding: finding.rule in COST_RULES)


def advise(analysis: Analysis, findings: Sequence[Finding]) -> None:
    """Give each place its count after `fix`, and each finding the rewrite that `fix` would choose."""
    if wanted := actionable(findings):
        from mobilediag.rewrites.engine.advice import (
            give_advice,  # a healthy model doesn't pay for importing the rewrites
        )

        give_advice(analysis, wanted)
