"""`--converter` as the words that MNN's real converter gets."""

import os
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from mobilediag.errors import MobilediagError

Option = tuple[str, ...]  # a name and its value, if it has one

_SET_BY_US = frozenset({"-f", "--framework", "--modelFile", "--MNNModel"})  # a pasted command line has them
_OTHER_JOBS = frozenset({"-h", "--help", "-v", "--version", "--info", "--OP", "--JsonFile", "--testdir"})
_NAME_A_FILE = ("--compressionParamsFile", "--inputConfigFile")
_CHANGE_THE_MODEL = (
    "--fp16", "--weightQuantBits", "--weightQuantBlock", "--weightQuantAsymmetric", "--weightQuantScaleBit", "--hqq",
    "--transformerFuse", "--transformerFuseC4", "--keepInputFormat", "--optimizeLevel", "--optimizePrefer",
    "--saveStaticModel", "--saveExternalData", "--convertMatmulToConv", "--useGeluApproximation", "--groupConvNative",
    "--useOriginRNNImpl", *_NAME_A_FILE,
)  # fmt: skip
_TYPO = 0.8


def split_options(words: Sequence[str]) -> list[Option]:
    options: list[Option] = []
    for word in words:
        if options and (not word.startswith("-") or word[1:2].isdigit()):
            options[-1] += (word,)
        else:
            options.append((word,))
    return [option for option in options if option[0].partition("=")[0] not in _SET_BY_US]


def converter_words(words: Sequence[str]) -> list[str]:
    """Raises MobilediagError for what the converter would pass over in silence, or take for another job."""
    return [word for option in split_options(words) for word in _checked(option)]


def _checked(option: Option) -> Iterator[str]:
    name, joined, value = option[0].partition("=")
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
