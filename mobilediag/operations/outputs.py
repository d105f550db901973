"""The one guard of outputs: what a command may replace. Ask it before the work starts; `files` writes."""

import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from mobilediag.base.files import OWN_MARK, PathArg, check_writable, data_path
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.wire import load_without_weights
from mobilediag.gate.config import MODEL_SUFFIXES, Config

Paths = Iterable[PathArg | None]

_NEVER_TEXT = (*MODEL_SUFFIXES, ".data", ".weight", ".npz", ".npy")
_CONFIG_NAMES = ("mobilediag.toml", "pyproject.toml")
_ANOTHER = "another output of this run"
_START_BYTES = 1 << 16


def guard_outputs(
    *,
    models: Paths = (),
    reads: Iterable[object] = (),
    config: Config | None = None,
    reports: Paths = (),
    baseline: PathArg | None = None,
    model: PathArg | None = None,
    with_data: bool = False,
    unnamed: Paths = (),
    others: Paths = (),
) -> None:
    """Raise MobilediagError unless all of a run's outputs can be written without a loss.

    The run reads `models` with their weights, the paths among `reads`, and `config` with its baseline.
    It writes `reports`, `baseline`, the ONNX file `model` (and its `data_path`, if `with_data`), and the `unnamed`
    files, whose names the user didn't choose: those replace only what an earlier run marked with `OWN_MARK`.
    `others` are files or folders of the run that another call guards.
    """
    reports, unnamed, models = _paths(reports), _paths(unnamed), _paths(models)
    texts = _paths([*reports, baseline])
    data = _data_output(model) if model is not None and with_data else None
    outputs = _paths([model, data, *texts, *unnamed])
    if not outputs:
        return
    taken = _inputs(models, reads, config, outputs)
    written = [*outputs, *_paths(others)]
    taken |= {_identity(path): _ANOTHER for path in _paths(others)}
    for output in outputs:
        check_writable(output)
        if what := taken.get(_identity(output)):
            raise _refusal(f"it is {what}", output)
        if config and config.baseline and output != _name(baseline) and _same(output, config.baseline):
            raise _refusal("it is the configured baseline", output)
        if any(Path(os.path.realpath(output)) in Path(os.path.realpath(other)).parents for other in written):
            raise _refusal("another output of this run needs it as a folder", output)
        taken[_identity(output)] = _ANOTHER
    for output in outputs:
        _check_kind(output, is_text=output in texts, is_baseline=output == _name(baseline))
    if data:
        _check_data(data, _name(model))
    for output in unnamed:
        if os.path.lexists(output) and not _is_marked(output):
            raise _refusal("mobilediag didn't write it; move it, or choose another folder", output)


def weight_files(model: PathArg) -> list[Path]:
    """The files that a model keeps its weights in, present or not. A model that can't be read has none."""
    from mobilediag.formats.onnx.weights import data_files

    if os.fspath(model).lower().endswith(".mnn"):
        return [Path(f"{os.fspath(model)}.weight")]
    try:
        return data_files(load_without_weights(os.fspath(model)), os.fspath(model))
    except MobilediagError:
        return []


def _inputs(
    models: list[str], reads: Iterable[object], config: Config | None, outputs: list[str]
) -> dict[Hashable, str]:
    taken: dict[Hashable, str] = {}
    for descriptor, stream in ((1, "standard output"), (2, "standard error")):
        with suppress(OSError):
            if (status := os.fstat(descriptor)).st_ino:
                taken[status.st_dev, status.st_ino] = f"where {stream} goes"
    # Finding the weights takes a pass over each model, which a scan needn't pay for to write a report.
    if not all(output.lower().endswith((".html", ".sarif", ".md", ".json")) for output in outputs):
        taken |= {_identity(file): f"the data file of {path}" for path in models for file in weight_files(path)}
    taken |= {_identity(path): "an input" for path in (*models, *_paths(reads))}
    if config and config.path:
        taken[_identity(config.path)] = "the configuration"
    return taken


def _check_kind(output: str, is_text: bool, is_baseline: bool) -> None:
    """A mistake, as in `--html *.onnx`, may name a file that this run doesn't read."""
    names, start = (output.lower(), os.path.realpath(output).lower()), _start(output)
    if is_text and (any(name.endswith(_NEVER_TEXT) for name in names) or any(byte < 9 for byte in start)):
        raise _refusal("it has a model's name, or holds no text", output)
    if any(os.path.basename(name) in _CONFIG_NAMES for name in names):
        raise _refusal("it has a configuration's name", output)
    if not is_baseline and start.lstrip(b"\xef\xbb\xbf{ \t\r\n").startswith(b'"mobilediag-baseline"'):
        raise _refusal("it is a baseline", output)


def _data_output(model: PathArg) -> str:
    data, folder = data_path(model), os.path.dirname(model)
    # A runtime looks for the weights beside the path that it is given, be that the link or the file.
    if not _same(data.parent, folder or os.curdir):
        raise MobilediagError(
            "this links to another folder, where its data file would not be found; name the file itself", model
        )
    return os.path.join(folder, data.name)


def _check_data(data: str, model: str) -> None:
    """A data file goes with the model that is being replaced only if that uses it, and no other does."""
    if not os.path.lexists(data):
        return
    users = list(_users(data))
    if other := next((user for user in users if os.path.realpath(user) != os.path.realpath(model)), None):
        raise _refusal(f"{other} keeps its weights in it; choose another name for the output", data)
    if not users:
        raise _refusal(f"it isn't the data file of {model}; move it, or choose another name for the output", data)


def _users(data: str) -> Iterator[str]:
    """A backup may have any name, so each file that starts as an ONNX model does is opened."""
    folder = os.path.dirname(data)
    for name in sorted(os.listdir(folder or os.curdir)):
        path = os.path.join(folder, name)
        if _start(path, 1) == b"\x08" and any(_same(data, file) for file in weight_files(path)):
            yield path


def _is_marked(path: str) -> bool:
    from zipfile import BadZipFile, ZipFile

    with suppress(BadZipFile, MobilediagError, OSError):
        if _start(path, 2) != b"PK":
            return load_without_weights(path).producer_name == OWN_MARK
        with ZipFile(path) as archive:
            return archive.comment == OWN_MARK.encode()
    return False


def _start(path: str, length: int = _START_BYTES) -> bytes:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return b""
    with open(path, "rb") as file:
        return file.read(length)


def _identity(path: PathArg) -> Hashable:
    """Equal for all names of one file: links, hard links, and other cases on a disk that ignores case."""
    with suppress(OSError):
        if (status := os.stat(path)).st_ino:
            return status.st_dev, status.st_ino
    return os.path.realpath(path).casefold()


def _same(one: PathArg, other: PathArg) -> bool:
    return _identity(one) == _identity(other)


def _paths(given: Iterable[object]) -> list[str]:
    return [os.fspath(path) for path in given if isinstance(path, str | os.PathLike)]


def _name(path: PathArg | None) -> str:
    return "" if path is None else os.fspath(path)


def _refusal(reason: str, output: str) -> MobilediagError:
    return MobilediagError(f"will not write here: {reason}", output)
