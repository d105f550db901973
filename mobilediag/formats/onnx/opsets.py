"""The version of ONNX's own ops that a model uses."""

from mobilediag.formats.onnx.core import native, pb
from mobilediag.formats.onnx.proto import domain_of

_USUAL = 17  # for a model that has only ops of other domains


def standard_opset(model: "pb.ModelProto") -> int:
    return next((min(entry.version, 999) for entry in model.opset_import if not domain_of(entry.domain)), _USUAL)


def upgraded(model: "pb.ModelProto", opset: int) -> "pb.ModelProto | None":
    """The same model in a later opset. None where ONNX can't convert it."""
    try:
        return pb.ModelProto.FromString(native.version_converter.convert_version(model.SerializeToString(), opset))
    except (RuntimeError, ValueError, native.version_converter.ConvertError, native.shape_inference.InferenceError):
        return None
