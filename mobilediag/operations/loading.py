"""A file and the user's options as an Analysis."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from numpy.typing import NDArray

from mobilediag.analysis import Analysis, Model, Thresholds
from mobilediag.base.files import PathArg
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.ir.sizes import ShapesDontFitError, SizeError, Sizes
from mobilediag.ir.source import SourceModel
from mobilediag.target import Target

Observed = Mapping[str, NDArray[Any]]


def is_mnn(path: PathArg) -> bool:
    return os.fspath(path).lower().endswith(".mnn")


def read_model(path: PathArg, sizes: Sizes, observed: Observed | None = None) -> Model:
    if is_mnn(path):
        from mobilediag.formats.mnn.file import read_mnn

        return read_mnn(os.fspath(path), sizes, observed=observed)
    return read_onnx(os.fspath(path), sizes, observed=observed)


def analyse(
    path: PathArg, target: Target, sizes: Sizes, thresholds: Thresholds | None = None, observed: Observed | None = None
) -> Analysis:
    model = read_model(path, sizes, observed)
    if isinstance(model, SourceModel):  # at other sizes, the file needn't be parsed again
        return Analysis(model, target, partial(read_onnx, model.path, proto=model.proto), thresholds or {})
    return Analysis(model, target, partial(read_model, path), thresholds or {})


@contextmanager
def sized_by(arrays: Observed, sizes: Sizes) -> Iterator[Sizes]:
    """The sizes with those of the arrays from `--inputs`, which is then the option that an error about them names."""
    try:
        yield Sizes({name: array.shape for name, array in arrays.items()} | dict(sizes.shapes), sizes.dims)
    except SizeError as error:
        if error.option != "--shape" or error.name in sizes.shapes:
            raise
        cause, path = f"--inputs {error.problem}", os.fspath(error.path or "")
        raise (ShapesDontFitError(cause, path) if error.kind == "misfit" else MobilediagError(cause, path)) from None


@contextmanager
def collector_paused() -> Iterator[None]:
    """An analysis builds many long-lived objects and no garbage, so collecting only makes it slower than linear."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
