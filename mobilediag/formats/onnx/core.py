"""ONNX's protobuf classes and compiled core, which are all that a scan needs of the package."""

from typing import TYPE_CHECKING

from mobilediag.formats.onnx.partial_import import import_from_onnx

__all__ = ["DTYPES", "ELEMENT_TYPES", "native", "pb"]

if TYPE_CHECKING:
    import onnx.onnx_ml_pb2 as pb
else:
    pb = import_from_onnx("onnx.onnx_ml_pb2")
native = import_from_onnx("onnx.onnx_cpp2py_export")

_NUMPY_NAMES = {"UNDEFINED": "", "FLOAT": "float32", "DOUBLE": "float64"}
ELEMENT_TYPES: dict[str, int] = {
    _NUMPY_NAMES.get(name, name.lower()): number for name, number in pb.TensorProto.DataType.items()
}
DTYPES = {number: name for name, number in ELEMENT_TYPES.items()}
