"""How a call into MNN or onnxruntime can go wrong."""

from typing import Literal

from mobilediag.errors import MobilediagError

Failure = Literal["failed", "crashed", "hung"]


class EngineError(MobilediagError):
    """`cause` is the whole story in one line; the other fields hold its parts."""

    def __init__(
        self, cause: str, path: str | None = None, failure: Failure = "failed", stage: str = "", message: str = ""
    ) -> None:
        super().__init__(cause, path)
        self.failure = failure
        self.stage = stage  # what it was doing, such as "resizing the session"
        self.message = message  # the runtime's own words


class ConvertError(EngineError):
    """MNN's converter refused the model, crashed or hung."""


class MnnRunError(EngineError):
    """MNN could not load, resize or run a converted model."""


class NeedsModuleError(MnnRunError):
    """Only the Module API can run the model, and that API doesn't show its commands."""


class OnnxRunError(EngineError):
    """onnxruntime could not load or run the model."""
