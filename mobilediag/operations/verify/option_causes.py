"""Which option of the converter spoils a model that converts rightly without any."""

import mmap
from collections.abc import Sequence

from mobilediag.base.phrases import command_line, listed
from mobilediag.formats.mnn.graph import type_name
from mobilediag.formats.mnn.wire import Decoder
from mobilediag.formats.opening import open_model
from mobilediag.ir.ops import HALF_WEIGHTS
from mobilediag.operations.prepared import PreparedModel
from mobilediag.operations.verify.trial import Trial
from mobilediag.runtime.runs import Feeds
from mobilediag.target.converter import Option, split_options

_FUSED = frozenset({"Attention", "FmhaV2", "Fmhca", "SeqLen2Spatial", "SplitGeLU", "GroupNorm", "RoPE"})
_LEAVES_NO_SIGN = ("--optimizeLevel", "2")
_EFFECTS = {
    "--transformerFuse": "It replaces attention and normalisation with fused ops that expect one exact pattern.",
    "--fp16": "It stores the weights in half precision.",
    "--weightQuantBits": "It quantises the weights; more bits, --weightQuantBlock 32 or --hqq lose less.",
    "--keepInputFormat": "Off, it leaves inputs and outputs packed as NC4HW4.",
    "--saveStaticModel": "It fixes the shapes that the model was converted at.",
    "--optimizeLevel": "Level 2 allows rewrites that are not right for every model.",
}


def options_shown_by(path: str) -> list[str]:
    """The options that a .mnn file bears the signs of. The file must be known to be whole."""
    found: dict[Option, None] = {}
    with open_model(path) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        decoder = Decoder(data)
        net = decoder.root("Net")
        for op in decoder.tables(net.get("oplists")):
            kind, parameters = type_name(op), op.get("main") or {}
            packed = parameters.get("quanParameter") or {}
            if kind in _FUSED:
                found["--transformerFuse",] = None
            elif kind == "Input" and parameters.get("dformat") == "NC4HW4":
                found["--keepInputFormat=0",] = None
            elif packed.get("type") == HALF_WEIGHTS or parameters.get("dataType") == "DT_HALF":
                found["--fp16",] = None
            elif packed and "symmetricQuan" not in parameters:
                found["--weightQuantBits", str(packed["aMaxOrBits"] or 8)] = None
        if net["usage"] == "INFERENCE_STATIC":
            found["--saveStaticModel",] = None
    return [word for option in found for word in option]


def option_advice(prepared: PreparedModel, trial: Trial, expected: Feeds) -> tuple[str, str]:
    """An option as it is typed, or "this file", and the advice. The plain conversion agrees, and `trial` doesn't."""
    options = _together(split_options(trial.options))
    kept = trial.fresh().options
    options = [option for option in options if option[0] not in kept]
    start = (
        f"A fresh conversion {f'with only {command_line(kept)}' if kept else 'without options'} agrees with onnxruntime"
    )
    if len(options) == 1 and not trial.given_file:
        return _cause(options[0], f"{start}, so the cause is")
    for option in options or [_LEAVES_NO_SIGN]:
        trial.progress(f"Converting with {command_line(option)} alone")
        if trial.fresh(option).attempt(prepared, expected).failed:
            return _cause(option, f"{start}, and fails too with")
    if not trial.given_file:
        return command_line(trial.options), f"{start}, as it does with each of them alone: they fail only together."
    advice = f"{start}, so the cause is in this .mnn file: other weights, another graph, or the converter's release"
    signs = listed([command_line(option) for option in options])
    ending = f". The file shows signs of {signs}, with which a fresh one agrees too." if signs else "."
    return "this file", advice + ending


def _together(options: Sequence[Option]) -> list[Option]:
    """The settings of weight quantisation do nothing without each other."""
    quantising = [option for option in options if option[0].startswith(("--weightQuant", "--hqq"))]
    quantising.sort(key=lambda option: option[0] not in _EFFECTS)
    joined = tuple(word for option in quantising for word in option)
    return [option for option in options if option not in quantising] + ([joined] if joined else [])


def _cause(option: Option, start: str) -> tuple[str, str]:
    effect = _EFFECTS.get(option[0].partition("=")[0], "")
    return command_line(option), f"{start} {command_line(option)}. {effect}".rstrip()
