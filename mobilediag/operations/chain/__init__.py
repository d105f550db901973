"""`chain`: one model's outputs as the next one's inputs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mobilediag.base import defaults
from mobilediag.base.files import PathArg, destination, staging
from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import DimsArg, ShapesArg, parse_sizes
from mobilediag.operations.chain.calls import hand_over_code
from mobilediag.operations.chain.merged_file import write_merged
from mobilediag.operations.chain.pairing import pair
from mobilediag.operations.chain.sides import Side, check_names, converted_side, link_sources, prepare_second
from mobilediag.operations.converter_options import converter_words
from mobilediag.operations.loading import is_mnn
from mobilediag.operations.outputs import guard_outputs
from mobilediag.operations.prepared import InputsArg, PreparedModel, check_repeats, given_inputs
from mobilediag.run_results import ChainResult
from mobilediag.runtime.child import chain_calls
from mobilediag.runtime.compare import compare_all
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import MnnRunError
from mobilediag.runtime.inputs import named_inputs
from mobilediag.runtime.opening import open_engine
from mobilediag.runtime.protocol import TargetEngine
from mobilediag.runtime.runs import Stage
from mobilediag.target import ConverterArg, parse_target

_AGREEMENT, _AGREEMENT_IN_HALF = 1e-3, defaults.TOLERANCE  # the same kernels, though a GPU may tune them apart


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
        sides = [converted_side(engine, os.fspath(path), seed, progress) for path in (first, second)]
        given = named_inputs(given, [port.name for port in sides[0].inputs], sides[0].path)
        check_names(sides, sizes, given)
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
        tail = prepare_second(sides[1], head, values, sizes, given, seed, result) if runnable else None
        if tail:
            progress("Timing both hand-overs")
            _time_hand_overs(engine, sides, head, tail, warmup, runs, result)
            if all(compared.passed for compared in result.outputs) and not any(link.mismatches for link in found):
                result.verdict = "pass"
        if output is not None and tail and result.verdict == "pass":
            progress("Merging, and proving the result")
            with staging(output) as draft:
                write_merged(head, tail, draft, output, result)
        if output is not None and not result.merged:
            result.notices.append(f"{os.fspath(output)} was not written.")
    return result


def _time_hand_overs(
    engine: TargetEngine,
    sides: Sequence[Side],
    head: PreparedModel,
    tail: PreparedModel,
    warmup: int,
    runs: int,
    result: ChainResult,
) -> None:
    stages = Stage(sides[0].file, head.feeds), Stage(sides[1].file, tail.feeds)
    if ways := engine.time_hand_overs(*stages, link_sources(result), warmup, runs):
        (copied, expected), (shared, actual) = ways
        agreement = _AGREEMENT_IN_HALF if engine.ran.half else _AGREEMENT
        result.hand_overs, result.outputs = [copied, shared], compare_all(expected, actual, agreement)
    else:
        result.ran.unchecked.append("the hand-over itself, since ModuleBasic.out runs one model at a time")
    outputs = [tensor.name for tensor in tail.analysis.model.graph.outputs]
    names = [[port.name for port in side.inputs] for side in sides]
    result.cpp, result.python = hand_over_code([head.path, tail.path], names, outputs, result.links, engine.device)
