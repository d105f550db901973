"""Where in the model's own code a node came from, as far as the exporter recorded it."""

import re
from dataclasses import replace

from google.protobuf.message import Message

from mobilediag.base.checkout import Checkout, within_library
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.proto import text
from mobilediag.results import SourceLine

# torch.export records a Python traceback, innermost frame last; TorchScript records `file(line): function`,
# innermost first.
_TRACEBACK_FRAME = re.compile(r'^ *File "([^"\n]+)", line (\d{1,9}), in .*(?:\n +(?!File ")(\S.*))?', re.MULTILINE)
_SCRIPT_FRAME = re.compile(r"^([^\n]+\.py)\((\d{1,9})\): ()", re.MULTILINE)
_FRAMEWORK = re.compile(r"(^|[/\\])(torch|onnxscript|einops)[/\\]|^<")
_QUOTED_FOLDERS = re.compile(r"""(?<=["'])(?:/|~|[A-Za-z]:[/\\]|\\\\\w)[^"']*[/\\]""")


def _recorded(node: "pb.NodeProto", key: str) -> str:
    return next((text(entry.value) for entry in node.metadata_props if entry.key == key), "")


def source_line(node: "pb.NodeProto", checkout: Checkout) -> SourceLine | None:
    """The innermost frame outside PyTorch, which is the layer's own. In a library, it comes with the user's call."""
    trace = _recorded(node, "pkg.torch.onnx.stack_trace") or text(node.doc_string)
    frames = _TRACEBACK_FRAME.findall(trace)[::-1] or _SCRIPT_FRAME.findall(trace)
    # An environment is often named `torch` too, so only the library's own part of a path counts.
    frames = [frame for frame in frames if not _FRAMEWORK.search(within_library(frame[0]) or frame[0])]
    if not frames:
        return None
    own = next((frame for frame in frames if not within_library(frame[0])), None)
    layer = _line(frames[0], checkout)
    return replace(layer, caller=_line(own, checkout)) if own and layer.installed else layer


def _line(frame: tuple[str, str, str], checkout: Checkout) -> SourceLine:
    file, line, code = frame
    code = _QUOTED_FOLDERS.sub(".../", code.strip())
    return SourceLine(checkout.source_file(file.strip()), int(line), code, bool(within_library(file)))


def forget_provenance(message: Message) -> None:
    """Clear the doc strings and metadata of a model and all its parts, where exporters record their own paths."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                forget_provenance(part)


def module_of(name: str, node: "pb.NodeProto | None" = None) -> str:
    """The dotted path of the module that holds a node, such as `encoder.layer.0.attention`."""
    scopes = re.findall(r"'([^']*)'", _recorded(node, "pkg.torch.onnx.name_scopes")) if node else []
    if scopes:
        return str(scopes[-2]) if len(scopes) > 1 else ""
    path = ""
    for part in filter(None, name.split("/")[:-1]):
        # TorchScript repeats a container's name in its members: /features/features.1/conv.
        head, dot, index = part.rpartition(".")
        repeats = bool(dot) and (path == head or path.endswith(f".{head}"))
        path = f"{path}.{index if repeats else part}" if path else part
    return path
