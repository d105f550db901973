"""The proof's first half: the original and the result give the same outputs in onnxruntime."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from mobilediag.base.phrases import listed, shape_text
from mobilediag.base.progress import Progress
from mobilediag.errors import MobilediagError
from mobilediag.fix_results import Check, ProofRun
from mobilediag.ir.source import SourceModel
from mobilediag.operations.fix.amplified_proof import AmplifiedProof
from mobilediag.operations.fix.difference import HALF_TOLERANCE, LATER_TOLERANCE, difference, tolerance_at
from mobilediag.operations.fix.model_pair import ModelPair, model_pair
from mobilediag.operations.fix.quantised_proof import QuantisedProof
from mobilediag.rewrites.engine.draft import RESHAPES
from mobilediag.rewrites.engine.repair import Revision
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import OnnxRunError
from mobilediag.runtime.inputs import seeded_inputs
from mobilediag.runtime.runs import Array, Feeds, Run

_HALVES = ("float16", "bfloat16")
_MOST_INNER = 64  # results of rewrites that are compared beside the outputs, which may hide them behind an ArgMax
_MOST_INNER_ELEMENTS = 1 << 25
_MOST_SECOND_ELEMENTS = 1 << 30  # in any tensor; a second size past this is only there to tell free sizes from fixed


class Proof:
    def __init__(
        self, engine: Engine, start: Revision, end: Revision, result: str, seed: int, progress: Progress
    ) -> None:
        self.engine, self.model, self.result, self.seed, self.progress = engine, start.model, result, seed, progress
        self.notices: list[str] = []
        self.references: list[tuple[Feeds, Run]] = []  # the result's first two runs, against which MNN is held
        # onnxruntime computes half precision in single, and rounds where a tensor is moved, so any rewrite shows.
        self._halves = any(value.dtype in _HALVES for item in end.applied for value in item.origin.outputs)
        rounded = {item.origin for item in end.applied} if self._halves else end.rounded
        self._tolerances: dict[str, float] = {}
        for node in self.model.graph.nodes:
            inside = [inner for body in node.bodies for inner in body.walk()]
            for value in node.outputs:
                if node in rounded or not rounded.isdisjoint(inside) or value.name in self._tolerances:
                    here = self._tolerances.setdefault(value.name, tolerance_at(node))
                    for reader in value.consumers:
                        later = here if reader.op_type in RESHAPES else LATER_TOLERANCE
                        self._tolerances |= {result.name: later for result in reader.outputs}
        self.quantised = QuantisedProof(self.model, end.applied)
        self.amplified = AmplifiedProof(self.model, end)
        self._is_amplified = False
        self._inner = list(self._rewritten_tensors(end))
        sizing = (item.choice.draft for item in end.applied if not item.choice.draft.any_shape)
        self._sized = {value.name for draft in sizing for value in draft.results.values()}.intersection(self._inner)

    def _rewritten_tensors(self, end: Revision) -> Iterator[str]:
        made = {value.name for node in end.model.graph.nodes if node.live for value in node.outputs}
        made &= {value.name for node in self.model.graph.nodes for value in node.outputs}
        made -= {value.name for item in end.applied for value in item.choice.draft.altered}
        results = {v.name: v for item in end.applied for v in item.choice.draft.results.values() if v.name in made}
        room = _MOST_INNER_ELEMENTS
        for name, value in list(results.items())[:_MOST_INNER]:
            if prod(value.shape or ()) <= room:
                room -= prod(value.shape or ())
                yield name

    def runs(self, given: Feeds, others: Sequence[SourceModel] | None) -> list[ProofRun]:
        """At the given sizes, and then at others until every free axis has had a second size. None for --static."""
        with model_pair(self.engine, self.model, self.result, self._inner, self.seed) as pair:
            runs = self._runs(pair, given, others)
        if self._is_amplified:
            self.notices.append(
                "The model amplifies rounding: noise as small as the rewrites' own moves its outputs by up to "
                f"{self.amplified.noise.largest:.2%} of their largest value. The result's are held to twice that, and "
                "each rewrite to its old nodes."
            )
        return runs

    def _runs(self, pair: ModelPair, given: Feeds, others: Sequence[SourceModel] | None) -> list[ProofRun]:
        try:
            runs = [self._run(pair, self.model, given)]
        except OnnxRunError as error:
            hint = "see --no-proof"
            if error.stage.startswith("running") and not given:
                assumed = [f"{axis.name}={axis.size}" for axis in self.model.free_axes if axis.assumed]
                hint = "give real inputs with --inputs"
                hint += f", or other sizes than {listed(assumed)} with --dim" if assumed else ""
            raise self._impossible(f"{error.cause}; {hint}") from None
        if others is None:
            return runs
        unproved, failures = {axis.name for axis in self.model.free_axes}, dict[str, str]()
        inner_proved: set[tuple[str, int]] = set()
        for other in others:
            moved = {
                new.name for old, new in zip(self.model.free_axes, other.free_axes, strict=True) if old.size != new.size
            }
            unfit = _is_huge(other) or any(axis.size == 0 for axis in other.free_axes if axis.name in moved)
            # One pixel more seldom makes one patch more, and then shows nothing of the sizes that a rewrite works out.
            inner = self._resized_in(other) - inner_proved if _is_modest(other, self.model) else set()
            if unfit or not (inner or unproved & moved) or not all(check.passed for check in runs[-1].checks):
                continue
            try:
                runs.append(self._run(pair, other, {}))
                unproved -= moved
                inner_proved |= inner
            except OnnxRunError as error:
                failures |= dict.fromkeys(moved, error.cause)
        if all(check.passed for check in runs[-1].checks):
            for name in sorted(unproved & failures.keys()):
                raise self._impossible(f"at a second size of {name}, {failures[name]}; --static fixes the sizes")
            if unproved:
                self.notices.append(
                    f"The model took no second size for {listed(sorted(unproved))}, so the proof has one."
                )
        return runs

    def _resized_in(self, other: SourceModel) -> set[tuple[str, int]]:
        """The axes with another length there, of the results of rewrites that use sizes."""
        old, new = (
            {value.name: value.shape or () for node in model.graph.nodes for value in node.outputs}
            for model in (self.model, other)
        )
        lengths = ((name, enumerate(zip(old[name], new[name], strict=False))) for name in self._sized)
        return {(name, axis) for name, pairs in lengths for axis, (before, after) in pairs if before != after}

    def _impossible(self, cause: str) -> MobilediagError:
        return MobilediagError(f"nothing was written, since the proof can't be run: {cause}", self.model.path)

    def _run(self, pair: ModelPair, model: SourceModel, given: Feeds) -> ProofRun:
        feeds = seeded_inputs(model, self.seed, given)
        shapes = {name: array.shape for name, array in feeds.items()}
        self.progress(f"Proving the result on {listed([shape_text(shape) for shape in shapes.values()], 3)}")
        finish_result = pair.start_result(feeds)
        wanted = pair.run_original(feeds).outputs
        try:
            run = finish_result()
            got, self.references = run.outputs, [*self.references, (feeds, run)][:2]
        except OnnxRunError as error:
            if error.failure == "hung":
                raise
            self.notices.append(f"The rewritten model doesn't run: {error.cause}")
            got = {}
        outputs = {value.name for value in model.graph.outputs}
        if any(_nans(wanted[name]).any() for name in outputs):
            # The original too loses these inputs, so it is no harm that the NaN sets in earlier.
            got = {name: new if name in outputs else _mended(new, wanted[name]) for name, new in got.items()}
        checks = [self._check(name, name in outputs, want, got.get(name)) for name, want in wanted.items()]
        if self.quantised and got:
            checks = [
                *self.quantised.within_noise(pair, checks, wanted, got, feeds),
                *self.quantised.checks(pair, feeds),
            ]
        if all(_nans(value).all() for value in wanted.values()):
            raise self._impossible("the original gives only NaN on these inputs; give real ones with --inputs")
        if got and not all(check.passed for check in checks):
            rerun = pair.run_original(feeds).outputs
            if any(difference(want, rerun[name]) != 0 for name, want in wanted.items()):
                raise self._impossible("the original gives other outputs on each run")
            if not self.quantised and (excused := self.amplified.excused(pair, checks, wanted, got, feeds)):
                checks, self._is_amplified = excused, True
        return ProofRun(shapes, not given, checks)

    def _check(self, name: str, is_output: bool, want: Any, got: Any) -> Check:
        error = difference(want, got)
        if name not in self._tolerances or not isinstance(want, np.ndarray | list):
            return Check(name, is_output, 0, error, error == 0 and _bits(want) == _bits(got))
        whole = isinstance(want, np.ndarray) and want.dtype.kind != "f"
        half = self._halves or (isinstance(want, np.ndarray) and want.dtype == np.float16)
        tolerance = 0 if whole else HALF_TOLERANCE if half else self._tolerances[name]
        return Check(name, is_output, tolerance, error, error is not None and error <= tolerance)


def _is_modest(other: SourceModel, given: SourceModel) -> bool:
    return all(new.size <= 2 * old.size + 1 for old, new in zip(given.free_axes, other.free_axes, strict=True))


def _is_huge(model: SourceModel) -> bool:
    return any(prod(v.shape or ()) > _MOST_SECOND_ELEMENTS for node in model.graph.nodes for v in node.outputs)


def _nans(value: Any) -> Array:
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size
    return np.isnan(value) if is_float else np.array(False)


def _mended(got: Any, want: Any) -> Any:
    lost = _nans(got)
    return np.where(lost, want, got) if lost.any() and got.shape == want.shape else got


def _bits(value: Any) -> object:
    if isinstance(value, list):
        return list(map(_bits, value))
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return value[~np.isnan(value)].tobytes() if is_float else None  # a NaN's sign and payload mean nothing
