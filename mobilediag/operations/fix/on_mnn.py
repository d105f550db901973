"""The proof's second half: convert the result, and run it as `verify` would for each target."""

from collections.abc import Iterator, Sequence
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
from mobilediag.rewrites.engine.samples import near_size
from mobilediag.run_results import VerifyResult
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.inputs import seeded_inputs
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

    def runs(
        self, file: str, revision: Revision, references: Sequence[tuple[Feeds, Run]], notices: list[str]
    ) -> Iterator[VerifyResult]:
        """On each target but those whose scan shows a wrong result already.

        `references` are the proof's runs of it in onnxruntime, at the given sizes and at a second. A copy has none.
        """
        first, second, *_ = (*references, None, None)
        resized = second if first else self._resized_run(file, revision, notices)
        request = Request(seed=self.seed, reference=first, resized=resized)
        for scan in revision.scans:
            if not scan.places(lambda finding: finding.severity == "error" and not is_about_cost(finding.rule)):
                yield self._run(file, scan.analysis.target, request)

    def _resized_run(self, file: str, revision: Revision, notices: list[str]) -> tuple[Feeds, Run] | None:
        if (other := near_size(revision.analysis)) is None:
            return None
        try:
            feeds = seeded_inputs(other.model, self.seed, {})
            return feeds, self.engine.run_onnx(file, feeds, optimise=False)
        except MobilediagError:
            notices.append("onnxruntime refuses seeded inputs of a second size, so MNN ran at one size.")
            return None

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
