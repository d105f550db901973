"""`--converter` as the words that MNN's real converter gets."""

import os
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from mobilediag.errors import MobilediagError
from mobilediag.target.converter import MODELLED, Option, split_options

_OTHER_JOBS = frozenset({"-h", "--help", "-v", "--version", "--info", "--OP", "--JsonFile", "--testdir"})
_NAME_A_FILE = ("--compressionParamsFile", "--inputConfigFile")
_CHANGE_THE_MODEL = (
    *MODELLED, "--weightQuantScaleBit", "--transformerFuseC4", "--optimizePrefer", "--saveStaticModel",
    "--groupConvNative", *_NAME_A_FILE,
)  # fmt: skip
_TYPO = 0.8


def converter_words(words: Sequence[str]) -> list[str]:
    """Raises MobilediagError for what the converter would pass over in silence, or take for another job."""
    return [word for option in split_options(words) for word in _checked(option)]


def _checked(option: Option) -> Iterator[str]:
    name, joined, value = option[0].partition("=")
    if not all(word.isprintable() for word in option):
        raise MobilediagError(f"--converter holds a control character: {' '.join(option)!r}")
    if name in _OTHER_JOBS or not name.startswith("--"):
        raise MobilediagError(f"--converter takes the options that change the converted model, and {name!r} is none")
    if name not in _CHANGE_THE_MODEL and (near := get_close_matches(name, _CHANGE_THE_MODEL, 1, _TYPO)):
        raise MobilediagError(f"MNN's converter has no option {name}, and would ignore it; did you mean {near[0]}?")
    if name not in _NAME_A_FILE:
        yield from option
    elif os.path.isfile(file := value if joined else " ".join(option[1:])):
        yield from (name, os.path.abspath(file))  # the converter runs in another folder
    else:
        raise MobilediagError(f"the converter's option {name} names no file: {file!r}")
