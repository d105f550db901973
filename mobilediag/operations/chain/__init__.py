"""`chain`: one model's outputs as the next one's inputs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mobilediag.base import defaults
from mobilediag.base.files import PathArg, data_path, destination, publish, staging
from mobilediag.base.phrases import listed
from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.shapes import declared_type
from mobilediag.formats.onnx.wire import load_without_weights
from mobilediag.formats.onnx.writer import save_joined, with_weights
from mobilediag.ir.sizes import DimsArg, ShapesArg, Sizes, parse_sizes
from mobilediag.operations.chain.calls import hand_over_code
from mobilediag.operations.chain.merging import merge
from mobilediag.operations.chain.pairing import fits, pair
from mobilediag.operations.converter_options import converter_words
from mobilediag.operations.loading import is_mnn
from mobilediag.operations.outputs import guard_outputs
from mobilediag.operations.prepared import InputsArg, PreparedModel, check_repeats, given_inputs, prepare
from mobilediag.run_results import ChainResult, Mismatch
from mobilediag.runtime.child import chain_calls
from mobilediag.runtime.compare import compare_all
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import MnnRunError
from mobilediag.runtime.inputs import named_inputs
from mobilediag.runtime.opening import open_engine
from mobilediag.runtime.protocol import TargetEngine
from mobilediag.runtime.runs import Feeds, Port, Stage
from mobilediag.target import ConverterArg, parse_target

_AGREEMENT, _AGREEMENT_IN_HALF = 1e-3, defaults.TOLERANCE  # the same kernels, though a GPU may tune them apart
_PROOF = 1e-5  # leaves room only for an op that a newer opset computes another way


@dataclass
class _Side:
    """One of the two models, converted."""

    path: str
    file: str
    inputs: list[Port]  # with the free axes of the user's file
    names: set[str]  # of all its inputs, also those that the converter dropped as unused

    @property
    def axes(self) -> set[str]:
        named = {axis for port in self.inputs for axis in port.shape if isinstance(axis, str)}
        return named | {f"{p.name}[{index}]" for p in self.inputs for index, axis in enumerate(p.shape) if axis == ""}

    def prepare(self, engine: Engine, sizes: Sizes, given: Feeds, seed: int) -> PreparedModel:
        """With those of the user's sizes and arrays that are this model's."""
        shapes = {name: shape for name, shape in sizes.shapes.items() if name in self.names or not name}
        dims = {name: size for name, size in sizes.dims.items() if name in self.axes}
        return prepare(
            engine, self.path, Sizes(shapes, dims), {n: a for n, a in given.items() if n in self.names}, seed
        )


def chain(
    first: PathArg,
    second: PathArg,
    *,
    links: Mapping[str, str] | Sequence[str] = (),
    output: PathArg | None = None,
    backend: str = defaults.TIMED_BACKEND,
    mnn: str | None = None,
    precision: str | None = None,
    memory: str | None = None,
    converter: ConverterArg = None,
    tools: PathArg | None = None,
    device: str | None = None,
    shapes: ShapesArg = None,
    dims: DimsArg = None,
    inputs: InputsArg = None,
    seed: int = defaults.SEED,
    threads: int | None = None,
    warmup: int = defaults.WARMUP,
    runs: int = defaults.RUNS,
    timeout: float = defaults.TIMEOUT,
    progress: Progress = silent,
) -> ChainResult:
    """Check and time the hand-over from one .onnx or .mnn file to the next.

    `links` maps outputs to inputs, or holds the strings that `--link` takes. `output` is where to write the two ONNX
    models as one; nothing is written unless the verdict is "pass". Raises MobilediagError if a file or an option is at
    fault, or a model doesn't run.
    """
    check_repeats(warmup, runs)
    asked = [f"{a}={b}" for a, b in links.items()] if isinstance(links, Mapping) else links
    if output is not None:
        output = destination(output, "merged.onnx")
        if is_mnn(first) or is_mnn(second) or is_mnn(output):
            raise MobilediagError("-o joins two ONNX models into an ONNX model; it can't take a .mnn file")
        guard_outputs(models=[first, second], reads=[inputs], model=output)
    sizes, given = parse_sizes(shapes, dims), given_inputs(inputs)
    target, notices = parse_target(backend, mnn, precision, memory, converter)
    target = replace(target, converter=tuple(converter_words(target.converter)))
    with Engine(timeout) as host, open_engine(host, target, tools=tools, device=device, threads=threads) as engine:
        sides = [_convert(engine, os.fspath(path), seed, progress) for path in (first, second)]
        given = named_inputs(given, [port.name for port in sides[0].inputs], sides[0].path)
        _check_names(sides, sizes, given)
        progress("Running the first model")
        head = sides[0].prepare(host, sizes, given, seed)
        ports, values = host.call(MnnRunError, first, chain_calls.run_for_ports, Stage(sides[0].file, head.feeds))
        found = pair(ports, sides[1].inputs, [asked] if isinstance(asked, str) else asked)
        crossing = sum({link.output.name: link.bytes for link in found}.values())
        result = ChainResult(
            sides[0].path, sides[1].path, "fail", engine.ran.mnn, target.backend, found, crossing,
            list(head.analysis.model.free_axes), notices + head.notices, engine.ran,
        )  # fmt: skip
        # MNN can bridge a difference in packing, and no other.
        runnable = all(
            link.output.shape == link.input.shape
            and link.output.dtype == link.input.dtype
            and not (link.mismatches and "NHWC" in (link.output.layout, link.input.layout))
            for link in found
        )
        tail = _prepare_second(sides[1], head, values, sizes, given, seed, result) if runnable else None
        if tail:
            progress("Timing both hand-overs")
            _time_hand_overs(engine, sides, head, tail, warmup, runs, result)
            if all(compared.passed for compared in result.outputs) and not any(link.mismatches for link in found):
                result.verdict = "pass"
        if output is not None and tail and result.verdict == "pass":
            progress("Merging, and proving the result")
            with staging(output) as draft:
                _write_merged(head, tail, draft, output, result)
        if output is not None and not result.merged:
            result.notices.append(f"{os.fspath(output)} was not written.")
    return result


def _convert(engine: TargetEngine, path: str, seed: int, progress: Progress) -> _Side:
    host = engine.host
    if is_mnn(path):
        # MNN shows a free first axis as 1. If it is really fixed, reading the file at the linked shape says so.
        ports = [replace(p, shape=("batch", *p.shape[1:])) if p.shape[:1] == (1,) else p for p in host.ports(path)]
        return _Side(path, os.path.abspath(path), ports, {port.name for port in ports})
    progress(f"Converting {path}")
    declared = {info.name: declared_type(info)[1] for info in load_without_weights(path).graph.input}
    file = engine.convert(with_weights(path, host.scratch(".onnx", standing_for=path), seed))
    ports = host.ports(file)
    if (declared and not ports) or any(port.name not in declared for port in ports):
        cause = f"the converter of MNN {host.version} loses an input of this model, as up to 3.2.2 at an Identity"
        raise MobilediagError(f"{cause}; remove that node, or convert with a later release", path)
    return _Side(path, file, [replace(p, shape=declared.get(p.name) or p.shape) for p in ports], set(declared))


def _check_names(sides: Sequence[_Side], sizes: Sizes, given: Feeds) -> None:
    names, axes = sides[0].names | sides[1].names, sides[0].axes | sides[1].axes
    options = ("--shape", sizes.shapes.keys() - {""}, names), ("--inputs", given, names), ("--dim", sizes.dims, axes)
    for option, typed, known in options:
        for name in typed:
            if name not in known:
                choices = listed([repr(choice) for choice in sorted(known - {""})]) or "none"
                raise MobilediagError(f"{option} names {name!r}, which neither model has; they have {choices}")


def _sources(result: ChainResult) -> dict[str, str]:
    return {link.input.name: link.output.name for link in result.links}


def _shared_inputs(head: PreparedModel, second: _Side, result: ChainResult) -> list[str]:
    """Inputs that both models take under one name, such as a mask, get the same values."""
    return [
        port.name
        for port in second.inputs
        if port.name in head.feeds and port.name not in _sources(result) and fits(head.feeds[port.name].shape, port)
    ]


def _prepare_second(
    side: _Side, head: PreparedModel, values: Feeds, sizes: Sizes, given: Feeds, seed: int, result: ChainResult
) -> PreparedModel | None:
    """None, with a mismatch on the links, where its free axes can't take the sizes that it gets."""
    linked = {name: np.zeros_like(values[source]) for name, source in _sources(result).items()}
    shared = {name: head.feeds[name] for name in _shared_inputs(head, side, result)}
    settled = {axis for port in side.inputs if port.name in linked for axis in port.shape}
    own = Sizes(
        {name: shape for name, shape in sizes.shapes.items() if name and name not in (*linked, *head.feeds)},
        {name: size for name, size in sizes.dims.items() if name not in settled},
    )
    own_arrays = {name: array for name, array in given.items() if name not in head.feeds}
    try:
        tail = side.prepare(head.engine, own, own_arrays | shared | linked, seed)
    except MobilediagError as error:
        if own.shapes or own_arrays or "fit" not in error.cause:
            raise
        cause = error.cause.removeprefix("--inputs ")
        result.links[0].mismatches.append(Mismatch("shape", f"{side.path} can't take what it gets: {cause}"))
        return None
    result.notices += [notice for notice in tail.notices if not notice.startswith("--inputs")]
    result.free_axes += [axis for axis in tail.analysis.model.free_axes if axis.assumed]
    if shared:
        result.notices.append(f"Both models get the same {listed(list(shared))}.")
    if unfed := [port.name for port in side.inputs if port.name not in (*linked, *shared, *given)]:
        result.notices.append(f"No output feeds {listed(unfed)}, so seeded values stand in.")
    return tail


def _time_hand_overs(
    engine: TargetEngine,
    sides: Sequence[_Side],
    head: PreparedModel,
    tail: PreparedModel,
    warmup: int,
    runs: int,
    result: ChainResult,
) -> None:
    stages = Stage(sides[0].file, head.feeds), Stage(sides[1].file, tail.feeds)
    if ways := engine.time_hand_overs(*stages, _sources(result), warmup, runs):
        (copied, expected), (shared, actual) = ways
        agreement = _AGREEMENT_IN_HALF if engine.ran.half else _AGREEMENT
        result.hand_overs, result.outputs = [copied, shared], compare_all(expected, actual, agreement)
    else:
        result.ran.unchecked.append("the hand-over itself, since ModuleBasic.out runs one model at a time")
    outputs = [tensor.name for tensor in tail.analysis.model.graph.outputs]
    names = [[port.name for port in side.inputs] for side in sides]
    result.cpp, result.python = hand_over_code([head.path, tail.path], names, outputs, result.links, engine.device)


def _write_merged(head: PreparedModel, tail: PreparedModel, draft: Path, output: PathArg, result: ChainResult) -> None:
    for prepared in (head, tail):
        if prepared.file != prepared.path:
            raise MobilediagError("its data file is missing, so it can't be merged", prepared.path)
    engine, sources = head.engine, _sources(result)
    shared = [
        n for n, a in tail.feeds.items() if n in head.feeds and n not in sources and np.array_equal(a, head.feeds[n])
    ]
    renamed: dict[str, str] = {}

    def join(first: "pb.ModelProto", second: "pb.ModelProto") -> "pb.ModelProto":
        merged, names = merge(first, second, sources, shared)
        renamed.update(names)
        return merged

    save_joined([(head.source.proto, head.path), (tail.source.proto, tail.path)], join, draft)
    between = engine.run_onnx(head.file, head.feeds, optimise=False).outputs
    handed = {name: between[source].astype(tail.feeds[name].dtype) for name, source in sources.items()}
    final = engine.run_onnx(tail.file, tail.feeds | handed, optimise=False).outputs
    expected = {renamed.get(name, name): array for name, array in final.items()}
    expected |= {name: array for name, array in between.items() if name not in sources.values()}
    own = {renamed.get(name, name): array for name, array in tail.feeds.items() if name not in sources}
    actual = engine.run_onnx(draft, own | head.feeds, optimise=False).outputs
    result.merged_outputs = compare_all(expected, actual, _PROOF)
    if all(compared.passed for compared in result.merged_outputs):
        guard_outputs(models=[head.path, tail.path], model=output, with_data=data_path(draft).exists())
        publish(draft, output)
        result.merged = os.fspath(output)
    else:
        result.verdict = "fail"
    if clashes := [
        f"{name} to {renamed[name]}" for name in (*tail.feeds, *final) if renamed.get(name, "").startswith("second/")
    ]:
        result.notices.append(f"Both models use some names, so the merged one renames {listed(clashes)}.")
