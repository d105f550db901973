"""Every error that a phone's CPU has is cured by a rewrite, or its record says why none can."""

from mobilediag.checks.faults import all_faults
from mobilediag.report.rule_text import explanation

# ONNX can express a cure for these, but no rewrite writes it yet.
UNWRITTEN = {
    "cast-types", "computed-upsample", "omitted-inner-input", "oversized-window", "roi-opset-10", "shared-branch-name",
    "unique-axis", "unique-sorted", "unique-unsorted", "unrolled-gru", "unrolled-lstm", "fused-head-count",
}  # fmt: skip


def test_every_error_has_a_rewrite_or_a_reason():
    errors = [fault for fault in all_faults().values() if fault.severity == "error" and fault.releases_on("cpu")]
    assert {fault.kind for fault in errors if not fault.rewrites and not fault.why_no_rewrite} == UNWRITTEN


def test_the_pages_list_the_exceptions():
    exceptions = [fault for fault in all_faults().values() if fault.why_no_rewrite]
    assert exceptions
    for fault in exceptions:
        assert not fault.rewrites
        assert fault.why_no_rewrite in explanation(fault.rule)
        assert fault.why_no_rewrite in explanation(fault.kind)
