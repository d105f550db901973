"""`--inputs`: settle the shapes that depend on data with one real run."""

import os

from mobilediag.analysis import Model
from mobilediag.base.files import PathArg
from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError
from mobilediag.formats.mnn.model import MnnModel
from mobilediag.formats.mnn.shapes.dispatch import SIZED_BY_DATA
from mobilediag.formats.onnx.shapes import DATA_DEPENDENT, shape_inputs
from mobilediag.formats.onnx.weights import missing_data_files
from mobilediag.ir.sizes import Sizes
from mobilediag.ir.source import SourceModel
from mobilediag.operations.loading import Observed, read_model, sized_by
from mobilediag.runtime.child import mnn_calls
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import MnnRunError
from mobilediag.runtime.inputs import load_inputs, seeded_inputs
from mobilediag.runtime.mnn_weights import require_weights
from mobilediag.runtime.runs import Array, Feeds


def observe(
    path: PathArg, sizes: Sizes, inputs: PathArg, *, timeout: float, progress: Progress = silent
) -> tuple[Sizes, Observed]:
    """The input sizes that an input file implies, and the tensors that the reader needs from a run on it."""
    given = load_inputs(inputs)
    with sized_by(given, sizes) as sizes:
        model = read_model(path, sizes)
    return sizes, observed_in(model, sizes, given, timeout, progress)


def observed_in(model: Model, sizes: Sizes, given: Feeds, timeout: float, progress: Progress) -> Observed:
    """Empty, and nothing runs, if no shape depends on data."""
    feeds = seeded_inputs(model, given=given)
    observed: dict[str, Array] = {}
    asked: set[str] = set()
    with Engine(timeout) as engine:
        # Knowing one shape can uncover the next place where inference ends.
        while wanted := [name for name in _unsettled(model) if name not in asked]:
            progress("running the model on the given inputs")
            asked.update(wanted)
            observed |= _run(engine, model, feeds, wanted)
            model = read_model(model.path, sizes, observed)
    return observed


def _unsettled(model: Model) -> list[str]:
    """The tensors of the main graph at which inference ends, or may end once their inputs are known."""
    if isinstance(model, MnnModel):
        starts = [op for op in model.graph.ops if op.type in SIZED_BY_DATA or (op.unknown and op.bodies)]
        outputs = [tensor.name for op in starts for tensor in op.outputs if tensor.shape is None]
        return outputs + [tensor.name for tensor in model.needed_values]
    names = []
    for node in model.graph.nodes:
        open_operands = [value for value in shape_inputs(node) if not value.constant]
        if node.live and (node.unknown or open_operands or node.op_type in DATA_DEPENDENT):
            shapeless = [value for value in node.outputs if value.shape is None and value.items is None]
            names += [value.name for value in (*shapeless, *open_operands) if value.name]
    return list(dict.fromkeys(names))


def _run(engine: Engine, model: Model, feeds: Feeds, names: list[str]) -> dict[str, Array]:
    results = {name: feeds[name] for name in names if name in feeds}
    inner = [name for name in dict.fromkeys(names) if name not in feeds]
    if inner and isinstance(model, SourceModel):
        for file in missing_data_files(model.proto, model.path):
            raise MobilediagError(
                f"--inputs has to run the model, and its weights are missing: {file.name}", model.path
            )
        results |= engine.run_onnx(model.path, feeds, inner, optimise=False).outputs
    elif inner:
        require_weights(model.path)
        results |= engine.call(
            MnnRunError, model.path, mnn_calls.inner_tensors, os.path.abspath(model.path), feeds, inner
        )
    # onnxruntime gives a sequence as a list.
    return {name: results[name] for name in names if hasattr(results.get(name), "shape")}
