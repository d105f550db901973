"""`scan`: predict how MNN lowers one model, and judge it."""

from typing import Literal

from mobilediag.analysis import Thresholds
from mobilediag.base.files import PathArg
from mobilediag.base.progress import Progress, silent
from mobilediag.checks import run_checks
from mobilediag.ir.sizes import DimsArg, ShapesArg, parse_sizes
from mobilediag.operations.loading import analyse, collector_paused
from mobilediag.operations.scan.matrix import cost_matrix
from mobilediag.operations.scan.summary import summarise
from mobilediag.results import Finding, ModelResult
from mobilediag.rewrites import advise
from mobilediag.target import parse_target

MatrixArg = bool | Literal["if-quick"]
QUICK_MATRIX_NODES = 10_000  # the matrix lowers a model for many releases, which takes several scans


def scan(
    path: PathArg,
    *,
    backend: str = "metal",
    mnn: str | None = None,
    shapes: ShapesArg = None,
    dims: DimsArg = None,
    thresholds: Thresholds | None = None,
    matrix: MatrixArg = False,
    measure: bool = False,
    inputs: PathArg | None = None,
    timeout: float = 600,
    progress: Progress = silent,
) -> ModelResult:
    """Scan a .onnx or .mnn file. Raises MobilediagError if the file or an option is at fault.

    Without `mnn` the target is the newest known release, and `region-explosion` is judged on every release.
    `matrix` adds the cost on every backend and release; "if-quick" leaves it out for a very large model. `measure`
    also converts and traces with the installed MNN, for at most `timeout` seconds a step. `inputs` names a .npz file
    that settles the shapes that depend on data.
    """
    target, notices = parse_target(backend, mnn)
    sizes, observed = parse_sizes(shapes, dims), None
    if inputs is not None:
        from mobilediag.operations.scan.measure import observe

        sizes, observed = observe(path, sizes, inputs, timeout=timeout, progress=progress)
    with collector_paused():
        analysis = analyse(path, target, sizes, thresholds, observed)
    measurement = None
    failures: list[Finding] = []
    if measure:
        from mobilediag.operations.scan.measure import measure as trace

        # Sets `analysis.measured`, and may add to the notices.
        measurement, failures = trace(analysis, notices, inputs=inputs, timeout=timeout, progress=progress)
    with collector_paused():
        findings = failures + run_checks(analysis)
        advise(analysis, findings)
        result = summarise(analysis, findings)
        result.notices, result.measurement = notices, measurement
        if matrix and (matrix != "if-quick" or result.totals.nodes <= QUICK_MATRIX_NODES):
            result.matrix = cost_matrix(analysis)
    return result
