"""`verify`: does the converted model compute what the ONNX model does, on the target?"""

import os
from collections.abc import Sequence

from mobilediag.base import defaults
from mobilediag.base.files import PathArg
from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import DimsArg, ShapesArg, parse_sizes
from mobilediag.operations.loading import is_mnn
from mobilediag.operations.outputs import guard_outputs
from mobilediag.operations.prepared import InputsArg, given_inputs
from mobilediag.operations.verify.blame import repro_files
from mobilediag.operations.verify.one_target import verify_target
from mobilediag.operations.verify.request import Request, mode_of, texts
from mobilediag.run_results import VerifyResult
from mobilediag.runtime.engine import Engine
from mobilediag.target import ConverterArg, parse_target

ONNX_FIRST = "verify takes the ONNX model first, and then, if you have it, its .mnn file"


def verify(
    path: PathArg,
    mnn_path: PathArg | None = None,
    *,
    backend: str | None = None,
    mnn: str | None = None,
    precision: str | None = None,
    memory: str | None = None,
    converter: ConverterArg = None,
    emulate: bool = False,
    tools: PathArg | None = None,
    device: str | None = None,
    shapes: ShapesArg = None,
    dims: DimsArg = None,
    inputs: InputsArg = None,
    seed: int = defaults.SEED,
    tolerance: float = defaults.TOLERANCE,
    repro: PathArg | None = None,
    fp16: bool = False,
    batch: int | None = None,
    pad: Sequence[str] = (),
    mask: Sequence[str] = (),
    pad_by: int = defaults.PAD_BY,
    pad_value: float | None = None,
    timeout: float = defaults.TIMEOUT,
    progress: Progress = silent,
) -> VerifyResult:
    """Run an ONNX model on onnxruntime and on MNN, and name the node where they part. It reads no configuration.

    `mnn_path` is a file converted earlier; without it the installed MNN converts the model. A named `backend` runs the
    model, unless `emulate` is set; without one the default target is emulated. `inputs` is a .npz or .npy file, or a
    mapping of arrays. The other arguments are the command's options. A crash of MNN is a result with the verdict
    "fail". Raises MobilediagError if a file or an option is at fault, if the engine lacks the backend, if onnxruntime
    can't run the model, or if no inputs move its outputs.
    """
    if is_mnn(path) or (mnn_path is not None and not is_mnn(mnn_path)):
        raise MobilediagError(ONNX_FIRST)
    request = Request(
        mode=mode_of(backend, emulate, tools, device), tools=tools, device=device, seed=seed, tolerance=tolerance,
        repro=repro, fp16=fp16, batch=batch, pad=texts(pad), mask=texts(mask), pad_by=pad_by, pad_value=pad_value,
    )  # fmt: skip
    if backend is None and request.mode == "run":
        backend = "cpu"  # the one backend that every build has
    target, notices = parse_target(backend, mnn, precision, memory, converter)
    if repro is not None:
        files = [file for pair in repro_files(repro) for file in pair]
        guard_outputs(models=[path, mnn_path], reads=[inputs], unnamed=files)
    sizes, given = parse_sizes(shapes, dims), given_inputs(inputs)
    with Engine(timeout) as host:
        result = verify_target(host, os.fspath(path), target, sizes, given, request, mnn_path, progress)
    result.notices += notices
    return result
