"""Write a result and prove it, in onnxruntime and then on MNN. What half precision loses there is repaired."""

import shutil
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from mobilediag.base.files import data_path
from mobilediag.errors import MobilediagError
from mobilediag.fix_results import Check, ProofRun
from mobilediag.formats.onnx.proto import inline_functions
from mobilediag.formats.onnx.weights import data_files
from mobilediag.formats.onnx.writer import write_model
from mobilediag.ir.source import SourceModel
from mobilediag.operations.fix.half_repair import half_problems, repaired
from mobilediag.operations.fix.in_onnxruntime import Proof
from mobilediag.operations.fix.large_values import large_value_checks
from mobilediag.operations.fix.noisy_proof import Noise
from mobilediag.operations.fix.on_mnn import MnnCheck
from mobilediag.operations.fix.rewriting import INLINED
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.repair import Repair, Revision
from mobilediag.rewrites.engine.samples import other_sizes
from mobilediag.run_results import VerifyResult
from mobilediag.target import Target

_MOST_REPAIRS, _MOST_AT_ONE_NODE = 16, 2
# Fewer bits would round 4-bit weights a second time, on another grid. Without blocks, one large weight coarsens a row.
REQUANTISING = ("--weightQuantBits", "8", "--weightQuantBlock", "64")
_REQUANTISED_TOLERANCES = 0.05, 0.25  # between these, the weights' rounding may add what the activations' did


@dataclass
class Proved:
    revision: Revision
    proof: list[ProofRun] = field(default_factory=list)
    large_values: list[Check] = field(default_factory=list)
    on_mnn: list[VerifyResult] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    noise: Noise | None = None  # of a dequantised original
    requantised: set[Target] = field(default_factory=set)  # those that passed with their weights quantised again
    obstacle: str = ""  # why what half precision loses was left

    @property
    def is_equal(self) -> bool:
        groups = (self.large_values, *(run.checks for run in self.proof))
        return all(check.passed for checks in groups for check in checks)


def write_result(original: SourceModel, revision: Revision, staged: Path) -> None:
    data_path(staged).unlink(missing_ok=True)
    if revision.model.proto is not original.proto or data_files(original.proto, original.path):
        write_model(revision.model.proto, original.path, staged)
    else:
        shutil.copyfile(original.path, staged)


@dataclass
class Prover:
    original: SourceModel
    repair: Repair
    check: MnnCheck
    staged: Path

    def settled(self, end: Revision) -> Proved:
        proved = self._in_floats(end)
        if proved.noise is not None and proved.is_equal:
            self._requantise(proved, proved.noise)
        return proved

    def _requantise(self, proved: Proved, noise: Noise) -> None:
        """The option is given only where the file that it makes has passed too."""
        if noise.largest:
            proved.notices.append(
                "Activations are no longer rounded. When the original rounds in another way, its outputs move by "
                f"{noise.mean:.2%} of their largest value on average and by up to {noise.largest:.2%}, so the result's "
                "are held to twice that."
            )
        least, most = _REQUANTISED_TOLERANCES
        tolerance, option = min(max(noise.largest, least), most), " ".join(REQUANTISING)
        passed = [run for run in proved.on_mnn if run.verdict == "pass"]
        for run in self.check.with_options(str(self.staged), passed, REQUANTISING, tolerance):
            if run.verdict == "pass":
                proved.on_mnn.append(run)
                proved.requantised.add(replace(run.target, converter=run.target.converter[: -len(REQUANTISING)]))
                notice = f"{option} makes the file small again. With it, MNN's outputs were held to {tolerance:.0%}."
            else:
                notice = f"With {option}, MNN's outputs are not within {tolerance:.0%}, so the command leaves it out."
            proved.notices += [] if notice in proved.notices else [notice]

    def _in_floats(self, end: Revision) -> Proved:
        """Leaves the model that it returns in the staged file. Repairs that don't add up to a pass are dropped."""
        first = self._proved(end)
        if not half_problems(first.on_mnn):
            return first
        try:
            return self._repaired(first)
        except (DeclinedError, MobilediagError) as error:
            write_result(self.original, end, self.staged)
            return replace(first, obstacle=error.cause if isinstance(error, MobilediagError) else str(error))

    def _proved(self, revision: Revision) -> Proved:
        check, start, file = self.check, self.repair.start, str(self.staged)
        check.progress("Writing the model")
        write_result(self.original, revision, self.staged)
        proved, references = Proved(revision), []
        if revision.applied or start.model is not self.original:
            proof = Proof(check.engine, start, revision, file, check.seed, check.progress)
            proved.proof = proof.runs(check.given, None if self.repair.static else other_sizes(start.analysis))
            check.progress("Trying the new arithmetic on large values")
            proved.large_values = list(large_value_checks(check.engine, revision.applied, check.seed, proved.notices))
            proved.notices += proof.notices
            references, proved.noise = proof.references, proof.quantised.noise if proof.quantised else None
        if proved.is_equal:
            proved.on_mnn = list(check.runs(file, revision, references, proved.notices))
        return proved

    def _repaired(self, first: Proved) -> Proved:
        proved, revision, notices, tries = first, first.revision, [], Counter[str]()
        if revision.model.proto.functions:
            revision = self.repair.scanner.scan(inline_functions(revision.model.proto, self.original.path)[0])
            self.repair.start, notices = revision, [INLINED]
            write_result(self.original, revision, self.staged)
        while found := half_problems(proved.on_mnn):
            tries.update(found[0].problem.nodes[:1])
            if tries.total() > _MOST_REPAIRS or max(tries.values(), default=0) > _MOST_AT_ONE_NODE:
                raise DeclinedError("the values are lost after a rewrite too")
            revision = repaired(self.repair, revision, found[0], partial(self.check.magnitudes, str(self.staged)))
            if not (proved := self._proved(revision)).is_equal:
                raise DeclinedError("its rewrite would change the results")
        if _passes(proved) <= _passes(first):
            raise DeclinedError("its rewrite fails on MNN in another way")
        return replace(proved, notices=notices + proved.notices)


def _passes(proved: Proved) -> int:
    return sum(run.verdict == "pass" for run in proved.on_mnn)
