"""ONNX's protobuf classes and compiled core, without the rest of the package.

`import onnx` takes longer than a whole scan, nearly all of it in ml_dtypes, which a scan doesn't need.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["DTYPES", "ELEMENT_TYPES", "native", "pb"]


def _load(name: str) -> ModuleType:
    if name not in sys.modules:
        package = find_spec("onnx")
        spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
        if spec is None or spec.loader is None:
            raise ModuleNotFoundError(f"No module named {name!r}")
        # Under its true name, so that a later `import onnx` uses this very module.
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


if TYPE_CHECKING:
    import onnx.onnx_ml_pb2 as pb
else:
    pb = _load("onnx.onnx_ml_pb2")
native = _load("onnx.onnx_cpp2py_export")

_NUMPY_NAMES = {"UNDEFINED": "", "FLOAT": "float32", "DOUBLE": "float64"}
ELEMENT_TYPES: dict[str, int] = {
    _NUMPY_NAMES.get(name, name.lower()): number for name, number in pb.TensorProto.DataType.items()
}
DTYPES = {number: name for name, number in ELEMENT_TYPES.items()}
