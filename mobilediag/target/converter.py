"""The options of MNN's converter, read as the converter reads them."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from mobilediag.errors import MobilediagError

Option = tuple[str, ...]  # a name and its value, if it has one

MODELLED = (
    "--fp16", "--weightQuantBits", "--weightQuantBlock", "--weightQuantAsymmetric", "--hqq", "--keepInputFormat",
    "--transformerFuse", "--optimizeLevel", "--convertMatmulToConv", "--useGeluApproximation", "--saveExternalData",
    "--useOriginRNNImpl",
)  # fmt: skip
_SET_BY_US = frozenset({"-f", "--framework", "--modelFile", "--MNNModel"})  # a pasted command line has them
_LEADING_NUMBER = re.compile(r"-?\d{1,9}", re.ASCII)
_FEWEST_BITS, _MOST_BITS = 2, 8


class Conversion(NamedTuple):
    """What the options ask for. The defaults are the converter's."""

    fp16: bool = False
    weight_bits: int = 0  # 0 for no quantisation, which --fp16 also rules out
    asked_bits: int = 0
    weight_block: int = 0  # input channels that share a scale; 0 for one scale to each output channel
    asymmetric: bool = False
    keep_input_format: bool | None = None  # None if it is not given
    transformer_fuse: bool = False
    optimize_level: int = 1
    matmul_to_convolution: bool = True
    approximate_gelu: bool = True
    recurrent_kernels: bool = False  # an LSTM or GRU stays one op, and becomes no loop
    unmodelled: tuple[str, ...] = ()  # the names of the other options


def split_options(words: Sequence[str]) -> list[Option]:
    options: list[Option] = []
    for word in words:
        if options and (not word.startswith("-") or word[1:2].isdigit()):
            options[-1] += (word,)
        else:
            options.append((word,))
    return [option for option in options if option[0].partition("=")[0] not in _SET_BY_US]


@cache
def parse_conversion(words: tuple[str, ...]) -> Conversion:
    """Raises MobilediagError for a number that is none."""
    given = {option[0].partition("=")[0]: option for option in split_options(words)}  # the last one counts

    def number(name: str, default: int) -> int:
        if name not in given:
            return default
        text = given[name][0].partition("=")[2] or " ".join(given[name][1:])
        if not _LEADING_NUMBER.fullmatch(text):
            raise MobilediagError(f"the converter's option {name} takes a whole number, not {text!r}")
        return int(text)

    def switch(name: str) -> bool:
        """The converter reads a number after `=`. It takes all else for 0: `=true`, ` 1` and the bare option too."""
        found = _LEADING_NUMBER.match(given[name][0].partition("=")[2]) if name in given else None
        return bool(found and int(found[0]))

    bits, fp16 = number("--weightQuantBits", 0), "--fp16" in given
    return Conversion(
        fp16=fp16,
        weight_bits=0 if fp16 or not bits else _MOST_BITS if bits < 0 else min(max(bits, _FEWEST_BITS), _MOST_BITS),
        asked_bits=bits,
        weight_block=max(number("--weightQuantBlock", 0), 0),
        asymmetric=switch("--weightQuantAsymmetric"),
        keep_input_format=switch("--keepInputFormat") if "--keepInputFormat" in given else None,
        transformer_fuse="--transformerFuse" in given,
        optimize_level=number("--optimizeLevel", 1),
        matmul_to_convolution=bool(number("--convertMatmulToConv", 1)),
        approximate_gelu=bool(number("--useGeluApproximation", 1)),
        recurrent_kernels="--useOriginRNNImpl" in given,
        unmodelled=tuple(name for name in given if name not in MODELLED),
    )


def conversion_notices(words: tuple[str, ...]) -> list[str]:
    """Where the prediction may not follow the options, or the converter won't do what they seem to say."""
    conversion, notices = parse_conversion(words), []
    for name in conversion.unmodelled:
        notices.append(
            f"The converter's option {name} is not modelled: the prediction is made without it, and it is passed on "
            "when the real converter runs."
        )
    if conversion.fp16 and any(word.startswith("--weightQuantBits") for word in words):
        notices.append("With --fp16, MNN's converter ignores --weightQuantBits and stores the weights in half.")
    elif conversion.weight_bits and conversion.weight_bits != conversion.asked_bits:
        notices.append(
            f"MNN's converter quantises to between {_FEWEST_BITS} and {_MOST_BITS} bits, so it takes "
            f"--weightQuantBits {conversion.asked_bits} for {conversion.weight_bits}."
        )
    return notices
