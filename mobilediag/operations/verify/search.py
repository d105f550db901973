"""Find the nodes that MNN gets wrong, by converting and running ever smaller subgraphs of the model.

Within a few suspected nodes that is quick. Over the whole model it is the last resort: for a fault that only shows
while MNN fuses tensors, and for a crash or a refusal that names no node.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mobilediag.base.phrases import counted
from mobilediag.ir.source import Node, Value
from mobilediag.operations.verify.attempts import Attempt
from mobilediag.operations.verify.subgraphs import Cutter, Subgraph
from mobilediag.operations.verify.ties import index_output, only_ties_differ
from mobilediag.operations.verify.trial import Trial
from mobilediag.rewrites.engine.draft import SAFE_RANK
from mobilediag.runtime.errors import ConvertError, EngineError, MnnRunError, OnnxRunError
from mobilediag.runtime.runs import Array

FEW_NODES = 12  # a larger failing subgraph means an error that builds up, not one wrong op
_HUGE = {"f": 1e30, "i": 2**31 - 2}


@dataclass
class Culprit:
    node: Node
    nodes: list[Node]  # the smallest subgraph found to fail
    attempt: Attempt  # how it failed
    fold_constants: bool


class Search:
    def __init__(self, cutter: Cutter, trial: Trial, whole: Attempt) -> None:
        self.cutter = cutter
        self.trial = trial
        self.whole = whole  # how the whole model fared
        self.attempts: dict[tuple[tuple[Node, ...], bool], Attempt | None] = {}
        self.ties: dict[Node, None] = {}  # the nodes that picked differently among equal values

    def bisected(self) -> Iterator[Culprit]:
        """In graph order. After each, the search goes on behind it with onnxruntime's values."""
        nodes = self.cutter.cuttable
        upstream = self.cutter.ancestors([output.name for output in self.whole.wrong])
        if self.fails(relevant := [node for node in nodes if node in upstream]):
            nodes = relevant
        # A stretch ends at each pick, so that a tie there doesn't make the nodes after it look wrong.
        ends = [index + 1 for index, node in enumerate(nodes) if index_output(node) and self.whole.wrong]
        for start, stop in pairwise([0, *ends, len(nodes)]):
            rest = nodes[start:stop]
            while self.fails(rest):
                end = self._shortest_failing_start(rest)
                culprit, rest = self._shrink(rest[:end]), rest[end:]
                yield culprit
                if culprit.attempt.kind == "does-not-convert":  # so would the others of its type
                    rest = [node for node in rest if node.op_type != culprit.node.op_type]
                if len(culprit.nodes) > FEW_NODES or culprit.attempt.kind == "hang":
                    return

    def within(self, nodes: list[Node]) -> Culprit | None:
        """The first fault among a few nodes, if they fail on onnxruntime's values."""
        self.cutter.remember_around(nodes)
        return self._shrink(nodes[: self._shortest_failing_start(nodes)]) if self.fails(nodes) else None

    def inherits_from(self, blamed: Collection[Node], nodes: list[Node]) -> bool:
        """Whether they hold a node that is already blamed, or fail only for a constant that such a node computes."""
        if any(node in blamed for node in nodes):
            return True
        return any(node in blamed for node in self.cutter.helpers(nodes)) and not self.fails(nodes, fold_constants=True)

    def blame_constant(self, culprit: Culprit, suspects: Collection[Node]) -> None:
        """A node that is right once its constants are stored only shows the fault of one that computes them."""
        helper = next((node for node in self.cutter.helpers(culprit.nodes) if node in suspects), None)
        if helper and not culprit.fold_constants and culprit.node not in suspects:
            culprit.node, culprit.nodes = helper, [helper, *culprit.nodes]

    def without_heirs(self, culprits: Iterable[Culprit]) -> Iterator[Culprit]:
        """Leaves out a node that only inherits a rank that MNN can't hold, and one more refusal of the same op."""
        too_deep: set[Value | None] = set()
        refused: set[str] = set()
        for culprit in culprits:
            node, is_refused = culprit.node, culprit.attempt.kind == "does-not-convert"
            if too_deep.isdisjoint(node.inputs) and not (is_refused and node.op_type in refused):
                yield culprit
            too_deep.update(value for value in node.outputs if len(value.shape or ()) > SAFE_RANK)
            if is_refused:
                refused.add(node.op_type)

    def _shortest_failing_start(self, nodes: list[Node]) -> int:
        def fails_by(length: int) -> bool:
            # A cut that can't be judged takes the verdict of the next that can.
            attempts = (self._attempt(nodes[:end]) for end in range(length, min(length + FEW_NODES, len(nodes)) + 1))
            return next(filter(None, attempts), Attempt()).failed

        first = bisect_left(range(len(nodes)), True, lo=1, key=fails_by)
        return next(end for end in range(first, len(nodes) + 1) if self.fails(nodes[:end]))

    def _shrink(self, nodes: list[Node]) -> Culprit:
        """`nodes` fails, and would pass without its last node."""
        last = nodes[-1]
        if not self.fails([last]):
            upstream = self.cutter.ancestors(list(last.proto.output))
            if self.fails(relevant := [node for node in nodes if node in upstream]):
                nodes = relevant
        length = 1
        while length < len(nodes) and not self.fails(nodes[-length:]):
            length *= 2
        shorter = range(min(length, len(nodes)))
        nodes = nodes[-bisect_left(shorter, True, length // 2 + 1, key=lambda n: self.fails(nodes[-n:])) :]
        if len(nodes) <= FEW_NODES:
            for node in nodes[::-1]:
                if self.fails(rest := [other for other in nodes if other is not node]):
                    nodes = rest
        folds = not self.cutter.helpers(nodes) or self.fails(nodes, fold_constants=True)
        return Culprit(nodes[-1], nodes, self._attempt(nodes, folds) or self.whole, folds)

    def fails(self, nodes: list[Node], fold_constants: bool = False) -> bool:
        attempt = self._attempt(nodes, fold_constants) if nodes else None
        return attempt is not None and attempt.failed

    def passes(self, nodes: list[Node], fold_constants: bool) -> bool:
        attempt = self._attempt(nodes, fold_constants)
        return attempt is not None and not attempt.failed

    def _attempt(self, nodes: list[Node], fold_constants: bool = False) -> Attempt | None:
        """None if this cut says nothing about the model."""
        key = tuple(nodes), fold_constants and bool(self.cutter.helpers(nodes))
        if key in self.attempts:
            return self.attempts[key]
        self.trial.progress(f"Narrowing down: trying {counted(len(nodes), 'node')} up to {nodes[-1].name}")
        engine = self.cutter.prepared.engine
        kept = set(engine.folder.iterdir())
        try:
            self.attempts[key] = self._judge(nodes, self.cutter.cut(nodes, fold_constants))
        except OnnxRunError:
            self.attempts[key] = None
        except (ConvertError, MnnRunError) as error:
            self.attempts[key] = None if self._caused_by_the_cut(error) else Attempt(error=error)
        if (attempt := self.attempts[key]) and attempt.wrong:
            self.trial.restart()  # a wrong graph may have damaged the heap
        for file in set(engine.folder.iterdir()) - kept:  # each subgraph may be as large as the model
            if {".onnx", ".mnn"}.intersection(file.suffixes):
                file.unlink()
        return self.attempts[key]

    def _caused_by_the_cut(self, error: EngineError) -> bool:
        """A subgraph that MNN refuses, at a stage that the whole model got through."""
        if isinstance(error, ConvertError):
            return not isinstance(self.whole.error, ConvertError)
        return error.failure == "failed" and self.whole.error is None

    def _judge(self, nodes: list[Node], subgraph: Subgraph) -> Attempt:
        engine, last = self.cutter.prepared.engine, nodes[-1]
        run = engine.run_onnx(subgraph.file, subgraph.feeds, optimise=False)
        actual = self.trial.engine.run(self.trial.convert(subgraph.file), subgraph.feeds).outputs_like(run.outputs)
        results = {value.name for value in self.cutter.prepared.source.graph.outputs}
        for name in run.outputs.keys() & actual.keys() - results:
            expected = run.outputs[name]
            # A 1-D convolution keeps a spare axis only where it gives an output, so the cut is what caused that.
            # The shape of an empty tensor harms only through its reader, which a longer cut then shows.
            if actual[name].shape == (*expected.shape, 1) or actual[name].size == expected.size == 0:
                actual[name] = actual[name].reshape(expected.shape)
        wanted, got = _saturated(run.outputs), _saturated(actual)
        outputs = self.trial.judged(self.cutter.prepared, subgraph.file, subgraph.feeds, wanted, got, nodes)
        for output in outputs:
            if (output.rounded or not output.passed) and output.name == index_output(last) and output.name in actual:
                name = last.proto.input[0]
                scores = subgraph.feeds.get(name)
                if scores is None:
                    scores = engine.run_onnx(subgraph.file, subgraph.feeds, [name], optimise=False).outputs[name]
                if output.passed or only_ties_differ(last, scores, run.outputs[output.name], actual[output.name]):
                    output.passed, self.ties[last] = True, None
        return Attempt(outputs)


def _saturated(tensors: dict[str, Array]) -> dict[str, Array]:
    """Inside a graph, -inf and the lowest float mean the same, and so do the largest int64 and int32."""
    wide = {name: array for name, array in tensors.items() if array.dtype.kind in _HUGE and array.itemsize >= 4}
    return tensors | {name: np.clip(a, -_HUGE[a.dtype.kind], _HUGE[a.dtype.kind]) for name, a in wide.items()}
