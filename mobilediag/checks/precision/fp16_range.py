"""Values that half precision, every GPU backend's default, can't hold: huge constants, large indices and long sums."""

from collections.abc import Iterator

from mobilediag.analysis import Analysis
from mobilediag.checks.precision.constants import constant_findings
from mobilediag.checks.precision.indices import index_findings
from mobilediag.checks.precision.sums import sum_findings
from mobilediag.results import Finding


def check(analysis: Analysis) -> Iterator[Finding]:
    if analysis.target.stores_half:
        yield from constant_findings(analysis)
        yield from index_findings(analysis)
        yield from sum_findings(analysis)
