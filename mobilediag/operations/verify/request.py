"""What `verify` is asked to do, whatever the model and the target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mobilediag.base import defaults
from mobilediag.base.files import PathArg
from mobilediag.errors import MobilediagError
from mobilediag.gate.config import Ignore
from mobilediag.runtime.runs import Feeds, Run

_MOST_ROWS, _MOST_PADDING = 1024, 1 << 20


@dataclass(frozen=True, kw_only=True)
class Request:
    """The fields are the command's options. The default is a plain `verify`."""

    mode: Literal["emulate", "run"] = "emulate"  # on this machine's CPU, or on the target's own backend
    tools: PathArg | None = None
    device: str | None = None
    seed: int = defaults.SEED
    tolerance: float = defaults.TOLERANCE
    repro: PathArg | None = None
    fp16: bool = False
    batch: int | None = None
    pad: Sequence[str] = ()
    mask: Sequence[str] = ()
    pad_by: int = defaults.PAD_BY
    pad_value: float | None = None
    ignores: Sequence[Ignore] = ()  # they accept what only a scan knows of, never what a run shows
    reference: tuple[Feeds, Run] | None = None  # a run of onnxruntime on this model, to use if the inputs are these
    resized: tuple[Feeds, Run] | None = None  # one at other sizes, where MNN must agree too, in floats

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < math.inf:
            raise MobilediagError("--tolerance must be a number from 0")
        if self.batch is not None and not 2 <= self.batch <= _MOST_ROWS:
            raise MobilediagError(f"--batch must be from 2 to {_MOST_ROWS:,}")
        if not 1 <= self.pad_by <= _MOST_PADDING:
            raise MobilediagError(f"--pad-by must be from 1 to {_MOST_PADDING:,}")
        if (self.mask or self.pad_value is not None) and not self.pad:
            raise MobilediagError("--mask and --pad-value need --pad INPUT:AXIS")
        if self.mode == "emulate" and (self.tools is not None or self.device is not None):
            raise MobilediagError("--emulate runs on this machine's CPU, so it can't go with --tools or --device")


def mode_of(backend: str | None, emulate: bool, tools: PathArg | None, device: str | None) -> Literal["emulate", "run"]:
    return "emulate" if emulate or (backend is None and tools is None and device is None) else "run"


def texts(given: Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given
