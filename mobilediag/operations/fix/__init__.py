"""`fix`: apply the rewrites, prove the result, and write it."""

import os

from mobilediag.analysis import Thresholds
from mobilediag.base import defaults
from mobilediag.base.files import PathArg, destination, publish, staging
from mobilediag.base.phrases import listed
from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError
from mobilediag.fix_results import FixResult
from mobilediag.formats.onnx.weights import check_data_files, data_files, missing_data_files
from mobilediag.ir.sizes import DimsArg, ShapesArg
from mobilediag.ir.source import SourceModel
from mobilediag.operations.fix.configured import configured
from mobilediag.operations.fix.on_mnn import MnnCheck
from mobilediag.operations.fix.proving import Proved, Prover, write_result
from mobilediag.operations.fix.rewriting import DOUBTFUL, rewritten
from mobilediag.operations.fix.summary import add_proof, fix_result, name_output
from mobilediag.operations.loading import collector_paused, is_mnn
from mobilediag.operations.options import parse_options
from mobilediag.operations.outputs import guard_outputs
from mobilediag.operations.prepared import InputsArg, given_inputs
from mobilediag.runtime.engine import Engine
from mobilediag.target import ConverterArg


@collector_paused()
def fix(
    path: PathArg,
    output: PathArg | None = None,
    *,
    backend: str | None = None,
    mnn: str | None = None,
    precision: str | None = None,
    memory: str | None = None,
    converter: ConverterArg = None,
    shapes: ShapesArg = None,
    dims: DimsArg = None,
    thresholds: Thresholds | None = None,
    config: PathArg | bool = False,
    static: bool = False,
    dry_run: bool = False,
    proof: bool = True,
    inputs: InputsArg = None,
    seed: int = defaults.SEED,
    timeout: float = defaults.TIMEOUT,
    progress: Progress = silent,
) -> FixResult:
    """Rewrite an ONNX model for the target, and write it to `output` once it is proved and has run on MNN.

    Raises MobilediagError if a file or an option is at fault, or the proof can't be run. A proof that fails is a
    result, and so is a run on MNN that fails or can't be made. `static` fixes the free axes at their given sizes.
    `inputs` is a .npz file or a mapping of arrays. `config` is a configuration file, or True for the nearest: it gives
    the targets and sizes that no argument does.
    """
    path = os.fspath(path)
    if is_mnn(path):
        raise MobilediagError("only an ONNX model can be rewritten; give the file that this was converted from", path)
    if output is None and not dry_run:
        raise MobilediagError("say where to write the result with -o OUT.onnx, or only show the plan with --dry-run")
    options = parse_options(
        config,
        shapes,
        dims,
        thresholds,
        backend=backend,
        mnn=mnn,
        precision=precision,
        memory=memory,
        converter=converter,
    )
    if inputs is None:
        inputs = options.for_model(path).inputs
    given = given_inputs(inputs)
    progress("Scanning the model")
    scanner, original, notices = configured(path, options, given, timeout, progress)
    has_data = bool(data_files(original.proto, path))
    if output is not None:
        output = destination(output, os.path.basename(path))
        if is_mnn(output):
            raise MobilediagError("the result is an ONNX model, so don't name it .mnn", output)
        guard_outputs(models=[path], reads=[inputs], config=options.project, model=output, with_data=has_data)
    if not dry_run:
        _check_weights(original)
    before = scanner.scan(original.proto, original)
    repair, end, said = rewritten(scanner, before, static, progress)
    if output is None or dry_run:
        return fix_result(before, end, notices + said, "planned")
    with staging(output) as staged:
        if proof:
            with Engine(timeout) as engine:
                check = MnnCheck(engine, repair.scanner.sizes, given, seed, progress)
                proved = Prover(original, repair, check, staged).settled(end)
                if not proved.is_equal and any(item.choice.rewrite in DOUBTFUL for item in end.applied):
                    repair, end, said = rewritten(scanner, before, static, progress, DOUBTFUL)
                    proved = Prover(original, repair, check, staged).settled(end)
        else:
            progress("Writing the model")
            write_result(original, end, staged)
            proved = Proved(end)
        result = fix_result(before, proved.revision, notices + said, "fixed")
        add_proof(result, proved)
        if proved.is_equal:
            publish(staged, output)
            name_output(result, output, proved.requantised)
    return result


def _check_weights(model: SourceModel) -> None:
    if missing := listed([file.name for file in missing_data_files(model.proto, model.path)]):
        cause = f"nothing was written, since the weights are missing ({missing}); --dry-run shows the plan"
        raise MobilediagError(cause, model.path)
    check_data_files(model.proto, model.path)
