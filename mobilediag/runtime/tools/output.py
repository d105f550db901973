"""Readers of what ModuleBasic.out prints and writes. Each copes with text that is cut short or garbled."""

import re
from math import prod

import numpy as np

from mobilediag.base.limits import is_possible
from mobilediag.formats.mnn.wire import CorruptError
from mobilediag.ir.sizes import Shape
from mobilediag.run_results import ToolTiming
from mobilediag.runtime.process import telling_lines
from mobilediag.runtime.runs import Array, TracedCommand

_NUMBER = r"([0-9]{1,12}\.[0-9]{1,12})"
_SIZES = r"((?:[0-9]{1,10},? ?)*+)"
_REPEAT = re.compile(r"^Run for [0-9]+ time$", re.MULTILINE)
_TENSOR = re.compile(rf"^(?:(\w+)(?: \[[^]]*\])? )?\[(Input|Output)\] (.*)_([0-9]+), .*Max: .*\[{_SIZES}\]$", re.M)
_OP_TIME = re.compile(rf"^(.*) \[(\w+)(?: \[[^]]*\])?\] : {_NUMBER} ms, .*COUNT: ([1-9][0-9]{{0,9}}),", re.MULTILINE)
# What it prints when all is well.
_ROUTINE = re.compile(
    r"^(Test .* from input info|Use input\.mnn|Has input\.mnn|Use extra forward|cpuIds:|\w+=.* in main, |Skip check "
    r"|Can't open file:(tuning\.cache|\./[0-9]+\.txt)|Load Cache file error|main, .*cost time|Run for "
    r"|Write .* output to |Update cache"
    r"|before compare |For .*, max = |TESTERROR .* value error|[0-9]+ run Error for output|Avg= ).*",
    re.MULTILINE,
)


def failed_stage(printed: str) -> str | None:
    """The tool exits with 0 whatever happens."""
    if re.search(r"^Error in forward$", printed, re.MULTILINE):
        return "running the module"
    return "loading the module" if re.search(r"^(Error: can't load module|Invalid json)$", printed, re.M) else None


def last_words(printed: str) -> str:
    return telling_lines(_ROUTINE.sub("", printed))


def forward_type(printed: str) -> int | None:
    """The backend that it runs on: it takes the one that it announces, unless it says that it can't find that."""
    found = re.findall(r"^(?:Use extra forward type: |Can't Find type=[0-9]+ backend, use )([0-9]{1,4})", printed, re.M)
    return int(found[-1]) if found else None


def repeats(printed: str) -> int:
    """How many runs came before the timed ones."""
    return len(_REPEAT.findall(printed))


def timing(printed: str) -> ToolTiming | None:
    found = re.search(rf"^Avg= {_NUMBER} ms, min= {_NUMBER} ms, max= {_NUMBER} ms", printed, re.MULTILINE)
    return ToolTiming(*map(float, found.groups())) if found else None


def load_ms(printed: str) -> float | None:
    found = re.search(rf"^main, [0-9]+, cost time: {_NUMBER} ms", printed, re.MULTILINE)
    return float(found[1]) if found else None


def commands(printed: str) -> list[TracedCommand]:
    """From the statistics that it prints for each tensor of each command, in the first run."""
    found, operands = [], 0
    for kind, side, name, index, sizes in _TENSOR.findall("".join(_REPEAT.split(printed)[1:2])):
        if side == "Input":
            operands += 1  # a Raster has one for each region
        elif index == "0":
            found.append(TracedCommand(name, kind, _shape(sizes), operands if kind == "Raster" else 0))
            operands = 0
    return found


def command_times(printed: str) -> dict[tuple[str, str], float]:
    """Mean milliseconds by name and type."""
    table = printed.partition("Per Op Trace")[2].partition("Per Type Trace")[0]
    return {(name, kind): float(ms) / int(count) for name, kind, ms, count in _OP_TIME.findall(table)}


def text_tensor(printed: str, name: str, text: bytes) -> Array:
    """An output from its text file, in the shape that the tool printed. Raises CorruptError."""
    if not text and f"zero content tensor {name}\n" in printed:
        return np.zeros(0, np.float32)
    found = re.search(rf"^before compare {re.escape(name)}: \({_SIZES}\)", printed, re.MULTILINE)
    if not found or not is_possible(shape := _shape(found[1])):
        raise CorruptError(f"the shape of {name!r} was not printed")
    try:
        with np.errstate(over="ignore"):
            values = np.array([float(word.partition(b"(")[0]) for word in text.split()], np.float32)  # or nan(ind)
    except ValueError:
        raise CorruptError(f"{name!r} holds something that is no number") from None
    if values.size != prod(shape) or text[-1:] not in b"\n":
        raise CorruptError(f"the values of {name!r} don't fill its shape")
    return values.reshape(shape)


def _shape(sizes: str) -> Shape:
    return tuple(map(int, re.findall(r"[0-9]{1,10}", sizes)))
