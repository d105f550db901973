"""The original and the result in onnxruntime. Loading is most of the work, so each stays in a process of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial

from mobilediag.base.files import data_path
from mobilediag.formats.onnx.proto import RANDOM_OPS
from mobilediag.ir.source import SourceModel
from mobilediag.runtime.child import onnx_calls
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import OnnxRunError
from mobilediag.runtime.runs import Feeds, Run
from mobilediag.runtime.side_process import TOO_LARGE_TO_HOLD_TWICE, SideProcess, size_of

_WORTH_A_PROCESS = 10_000_000  # bytes; a smaller model loads faster than another process starts


@dataclass(frozen=True)
class ModelPair:
    engine: Engine
    side: SideProcess | None
    original: str
    result: str
    inner: Sequence[str]  # tensors to give beside the outputs
    seed: int | None  # for its random ops, if it has any

    def run_original(self, feeds: Feeds) -> Run:
        return self._run(self.original, feeds, self.engine)

    def start_result(self, feeds: Feeds) -> Callable[[], Run]:
        """Call what it returns to get the run. Both kinds of run raise OnnxRunError."""
        work = partial(self._run, self.result, feeds)
        return self.side.submit(work).result if self.side else partial(work, self.engine)

    def _run(self, path: str, feeds: Feeds, engine: Engine) -> Run:
        if self.seed is not None:
            return engine.run_onnx_seeded(path, feeds, self.inner, self.seed)
        return engine.run_onnx(path, feeds, self.inner, optimise=False)


@contextmanager
def model_pair(
    engine: Engine, original: SourceModel, result: str, inner: Sequence[str], seed: int
) -> Iterator[ModelPair]:
    draws_by = seed if any(node.op_type in RANDOM_OPS for node in original.graph.walk()) else None
    if not _WORTH_A_PROCESS <= size_of(result, data_path(result)) < TOO_LARGE_TO_HOLD_TWICE:
        yield ModelPair(engine, None, original.path, result, inner, draws_by)
        return
    engine.start()
    with closing(SideProcess(engine)) as side, engine.keeping_onnx_loaded():
        side.submit(lambda other: other.call(OnnxRunError, None, onnx_calls.keep_last_session, True))
        yield ModelPair(engine, side, original.path, result, inner, draws_by)
