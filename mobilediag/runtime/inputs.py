"""Inputs for a run: the user's .npz or .npy file, and seeded values that suit the model."""

import os
import re
import zipfile
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from mobilediag.base.files import OWN_MARK, PathArg, replacing
from mobilediag.base.phrases import listed, shape_text
from mobilediag.errors import MobilediagError
from mobilediag.formats.mnn.model import MnnModel
from mobilediag.formats.onnx.tensors import NUMPY_DTYPES
from mobilediag.formats.opening import open_model
from mobilediag.ir.half import HALF_MAX_EXACT_INTEGER
from mobilediag.ir.sizes import Shape
from mobilediag.ir.source import SourceModel
from mobilediag.runtime.input_uses import Operand, Uses, input_uses
from mobilediag.runtime.runs import Array, Feeds

UNNAMED = ""  # as in `Sizes.shapes`, it stands for the only input

_MAX_ELEMENTS = 1 << 30
_LENGTH = re.compile(r"(^|[^a-z])(seq)?len(gth)?s?($|[^a-z])", re.IGNORECASE)
_POSITION = re.compile(r"(^|[^a-z])pos(ition)?s?($|[^a-z])", re.IGNORECASE)
_SAMPLE_RATE = re.compile(r"^sr$|sampl\w*rate", re.IGNORECASE)


def load_inputs(path: PathArg) -> dict[str, Array]:
    """The arrays of a .npz or .npy file, by name; a lone one without a name is under `UNNAMED`. Pickles are refused."""
    how = "write it with numpy.savez(file, input_name=array, ...), or numpy.save for a model with one input"
    with open_model(os.fspath(path), "file of inputs") as file:
        is_npy = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
        try:
            is_known = is_npy or zipfile.is_zipfile(file)
            file.seek(0)
            loaded: Any = np.load(file, allow_pickle=False) if is_known else {}
            arrays = {UNNAMED: loaded} if is_npy else dict(loaded)
        except Exception as error:  # each decompressor has errors of its own, and so has the parser of the header
            raise MobilediagError(f"it is damaged or holds pickled objects; {how}", path) from error
    if not is_known:
        raise MobilediagError(f"this is not a .npz or .npy file; {how}", path)
    if not arrays or not all(isinstance(array, np.ndarray) and array.dtype.kind in "biuf" for array in arrays.values()):
        raise MobilediagError(f"it must hold arrays of numbers and nothing else; {how}", path)
    return {UNNAMED: arrays["arr_0"]} if list(arrays) == ["arr_0"] else arrays


def named_inputs(given: Feeds, names: Sequence[str], path: str) -> dict[str, Array]:
    """`given`, with an unnamed array under the name of the model's only input."""
    if UNNAMED not in given:
        return dict(given)
    if len(names) != 1:
        takes = listed([repr(name) for name in names]) or "none"
        how = "name each with numpy.savez(file, input_name=array, ...)"
        raise MobilediagError(f"--inputs holds one array without a name, but the model takes {takes}; {how}", path)
    return {names[0]: given[UNNAMED]}


def save_inputs(path: PathArg, feeds: Feeds) -> None:
    # numpy.savez takes the names as keywords, and an input may be called "file".
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.comment = OWN_MARK.encode()
        for name, array in feeds.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def is_mask(name: str) -> bool:
    return "mask" in name.lower()


def colour_axis(shape: Shape) -> int | None:
    """The axis of an image's colours, if the shape looks like one."""
    if len(shape) < 3 or sorted(shape)[-2] <= 4:
        return None
    return next((axis for axis in (len(shape) - 3, len(shape) - 1, 1) if shape[axis] in (3, 4)), None)


def seeded_inputs(
    model: SourceModel | MnnModel, seed: int = 0, given: Feeds | None = None, span: tuple[float, float] | None = None
) -> dict[str, Array]:
    """A value for every input. Those in `given` are checked against the model and cast to its types.

    `span` is a range for the floats, in place of the one that the graph seems to expect.
    """
    inputs: Sequence[Operand] = model.graph.inputs
    names = [operand.name for operand in inputs]
    given = named_inputs(given or {}, names, model.path)
    for name in given:
        if name not in names:
            known = listed([repr(name) for name in names])
            raise MobilediagError(
                f"the array {name!r} is not an input of the model; its inputs are {known}", model.path
            )
    if seed < 0:
        raise MobilediagError("the seed must not be negative")
    uses = input_uses(model.graph)
    feeds = {}
    for index, operand in enumerate(inputs):
        if operand.shape is None or operand.dtype not in NUMPY_DTYPES:
            raise MobilediagError(f"input {operand.name!r} is not a tensor of numbers, so it can't be fed", model.path)
        if operand.name in given:
            feeds[operand.name] = _fitted(np.asarray(given[operand.name]), operand, model.path)
            continue
        if prod(operand.shape) > _MAX_ELEMENTS:
            raise MobilediagError(
                f"input {operand.name!r} is too large to run: {shape_text(operand.shape)}", model.path
            )
        if span and operand.dtype.startswith("float") and (span[0] >= 0 or not uses[operand.name].positive):
            uses[operand.name].span = span
        random = np.random.default_rng([seed, index])
        values = _seeded(operand.name, operand.shape, np.dtype(operand.dtype), uses[operand.name], model, random)
        feeds[operand.name] = np.broadcast_to(values, operand.shape).astype(operand.dtype, order="C")
    return feeds


def _fitted(array: Array, operand: Operand, path: str) -> Array:
    if array.shape != operand.shape:
        shapes = f"is {shape_text(array.shape)}, but that input is {shape_text(operand.shape)}"
        raise MobilediagError(f"the array {operand.name!r} {shapes}", path)
    with np.errstate(all="ignore"):
        cast = array.astype(operand.dtype)
    if cast.dtype.kind != "f" and not np.array_equal(cast, array):
        raise MobilediagError(f"the array {operand.name!r} holds values that don't fit {operand.dtype}", path)
    return cast


def _seeded(
    name: str,
    shape: Shape,
    dtype: np.dtype[np.generic],
    uses: Uses,
    model: SourceModel | MnnModel,
    random: np.random.Generator,
) -> Array:
    whole = dtype.kind in "iu"
    if is_mask(name) and (uses.table_size or 2) >= 2:
        # The last quarter is masked, so that both values occur and no row is empty.
        return np.arange(shape[-1]) < shape[-1] - shape[-1] // 4 if shape else np.array(1)
    if dtype.kind == "b":
        return random.random(shape) < 0.5 if prod(shape) > 1 else np.array(False)
    if whole and shape and _POSITION.search(name):
        return np.arange(shape[-1]) % (uses.table_size or shape[-1] or 1)
    if uses.length is not None:
        return np.array(uses.length)
    if uses.table_size is not None:
        largest = np.iinfo(dtype.name).max if whole else HALF_MAX_EXACT_INTEGER
        return random.integers(0, max(1, min(uses.table_size, largest)), shape)
    if whole and len(shape) <= 2 and _LENGTH.search(name):
        return np.array(_sequence_length(name, model))
    if whole and _SAMPLE_RATE.search(name):
        return np.array(16000)
    if uses.span and (not whole or np.iinfo(dtype.name).max >= uses.span[1] > 1):
        return _spread(uses.span, shape, random)
    if dtype == np.uint8:
        return _spread((1, 256), shape, random)
    if whole:
        return random.integers(1, np.iinfo(dtype.name).max if dtype.itemsize == 1 else 10, shape)
    return random.uniform(0.5, 1.5, shape) if uses.positive else random.standard_normal(shape, np.float32)


def _spread(span: tuple[float, float], shape: Shape, random: np.random.Generator) -> Array:
    """Over the span. An image's colours differ in brightness, or a pool would hide that two of them are swapped."""
    values = random.random(shape)
    if (axis := colour_axis(shape)) is not None:
        exponents = random.permutation(np.geomspace(0.4, 2.5, shape[axis]))
        values **= exponents.reshape(-1, *[1] * (len(shape) - axis - 1))
    return span[0] + (span[1] - span[0]) * values


def _sequence_length(name: str, model: SourceModel | MnnModel) -> int:
    """The full length of the input that `name` most likely measures: the one whose name starts most like it."""
    inputs: Sequence[Operand] = model.graph.inputs
    sequences = {operand.name: operand.shape for operand in inputs if operand.shape and len(operand.shape) > 1}
    sequences.pop(name, None)
    if not sequences:
        return 1
    measured = max(sequences, key=lambda other: sum(name.startswith(other[:end]) for end in range(len(other) + 1)))
    free = [axis.size for axis in model.free_axes if not axis.batch and any(p[0] == measured for p in axis.places)]
    return free[0] if free else next((size for size in sequences[measured][1:] if size > 1), 1)
