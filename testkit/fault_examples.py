"""A fault's example and near miss as models with inputs."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mobilediag.target import BACKENDS, PRECISIONS, Target

_OPEN_SIZE = 3


def example_model(text, opset):
    """Inputs that start with a capital become weights. Floats are standard normal, and integers from 0 to 4."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]>\n{text}')
    rng, feeds = np.random.default_rng(0), {}
    for info in list(model.graph.input):
        dtype = helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        shape = [_OPEN_SIZE if dim.dim_param else dim.dim_value for dim in info.type.tensor_type.shape.dim]
        drawn = (
            rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 2 if dtype.kind == "b" else 5, shape)
        )
        if info.name[0].isupper():
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(drawn, dtype), info.name))
            model.graph.input.remove(info)
        else:
            feeds[info.name] = np.asarray(drawn, dtype)
    return onnx.shape_inference.infer_shapes(model), feeds


def affected_targets(fault):
    """For each backend that has the fault, the newest release that does."""
    precision = (fault.precisions or PRECISIONS)[0]
    is_recurrent = "LSTM <" in fault.example or "GRU <" in fault.example  # whose loops every GPU gets wrong as well
    backends = fault.backends or (["cpu"] if is_recurrent else list(BACKENDS)[:1])
    modes = {"precision": precision, "converter": fault.converter}
    return [Target(backend, fault.releases_on(backend)[-1], **modes) for backend in backends]
