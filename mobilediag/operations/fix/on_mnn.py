"""The proof's second half: convert the result, and run it as `verify` would for each target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from mobilediag.base.progress import Progress
from mobilediag.checks import is_about_cost
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.prepared import prepare
from mobilediag.operations.verify.one_target import verify_target
from mobilediag.operations.verify.ranges import measure_ranges
from mobilediag.operations.verify.request import Request
from mobilediag.rewrites.engine.repair import Revision
from mobilediag.run_results import VerifyResult
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.runs import Feeds, Run
from mobilediag.target import Target
from mobilediag.target.converter import parse_conversion


@dataclass(frozen=True)
class MnnCheck:
    engine: Engine
    sizes: Sizes
    given: Feeds
    seed: int
    progress: Progress

    def runs(self, file: str, revision: Revision, reference: tuple[Feeds, Run] | None) -> Iterator[VerifyResult]:
        """On each target but those whose scan shows a wrong result already. `reference` is onnxruntime's run of it."""
        request = Request(seed=self.seed, reference=reference)
        for scan in revision.scans:
            if not scan.places(lambda finding: finding.severity == "error" and not is_about_cost(finding.rule)):
                yield self._run(file, scan.analysis.target, request)

    def with_options(
        self, file: str, runs: list[VerifyResult], options: tuple[str, ...], tolerance: float
    ) -> list[VerifyResult]:
        """The same runs with more options for the converter, but for targets that say how to store the weights."""
        request = Request(seed=self.seed, tolerance=tolerance)
        targets = [run.target for run in runs if not parse_conversion(run.target.converter).weight_bits]
        targets = [target for target in targets if not parse_conversion(target.converter).fp16]
        return [self._run(file, replace(target, converter=target.converter + options), request) for target in targets]

    def _run(self, file: str, target: Target, request: Request) -> VerifyResult:
        try:
            return verify_target(self.engine, file, target, self.sizes, self.given, request, progress=self.progress)
        except MobilediagError as error:
            return VerifyResult(file, "error", "", "", request.tolerance, [], [], [], target=target, error=error.cause)

    def magnitudes(self, file: str) -> dict[str, float]:
        ranges = measure_ranges(prepare(self.engine, file, self.sizes, self.given, self.seed), self.progress)
        return {each.name: max(-(each.min or 0), each.max or 0) for each in ranges}
