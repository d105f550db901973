"""One child process that converts, traces and runs models, and outlives its own crashes."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any, Self, TypeVar

from mobilediag.base import defaults
from mobilediag.base.files import PathArg, replacing
from mobilediag.base.phrases import printable
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import Shape
from mobilediag.runtime.child import mnn_calls, onnx_calls
from mobilediag.runtime.child.serve import ModuleOnlyError
from mobilediag.runtime.errors import ConvertError, EngineError, Failure, MnnRunError, NeedsModuleError, OnnxRunError
from mobilediag.runtime.mnn_weights import require_weights
from mobilediag.runtime.process import ChildProcess
from mobilediag.runtime.runs import Device, Feeds, Port, Run, TracedCommand

T = TypeVar("T")

_LONGEST_TIMEOUT = 1e6
_SPARE_BYTES = 1 << 14
_RUNTIME_NAMES = {ConvertError: "MNN's converter", OnnxRunError: "onnxruntime"}


def _no_room(reason: str | None) -> MobilediagError:
    return MobilediagError(f"cannot write to the temporary folder: {reason}; make room, or set TMPDIR to another")


class Engine:
    """Use it in a `with` block. `timeout` is in seconds for each call; `mnn_path` is the folder of another wheel."""

    def __init__(self, timeout: float = defaults.TIMEOUT, mnn_path: PathArg | None = None) -> None:
        if not 0 < timeout <= _LONGEST_TIMEOUT:
            raise MobilediagError(f"the time limit must be above 0 and at most {_LONGEST_TIMEOUT:,.0f} seconds")
        self.timeout = timeout
        self._mnn_path = os.fspath(mnn_path) if mnn_path else None
        self._python: Sequence[str] = ()
        self._child: ChildProcess | None = None
        self._starting, self._is_closed = Lock(), False
        self._serials = count()
        self._users_files: dict[str, str] = {}

    def __enter__(self) -> Self:
        try:
            self._folder = tempfile.TemporaryDirectory(prefix="mobilediag-")
        except OSError as error:
            raise _no_room(error.strerror) from error
        self.folder = Path(self._folder.name)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            self.restart()
            if isinstance(error, MobilediagError) and Path(error.path or "").is_relative_to(self.folder):
                self.require_room()  # which says more than the name of a scratch file
        finally:
            self._folder.cleanup()

    @contextmanager
    def another_process(self, python: Sequence[str] = (), mnn_path: PathArg | None = None) -> Iterator["Engine"]:
        """An engine with this one's folder and a child of its own, which may be another Python or another wheel."""
        other = Engine(self.timeout, mnn_path or (None if python else self._mnn_path))
        other.folder, other._serials, other._users_files = self.folder, self._serials, self._users_files
        other._python = python
        try:
            yield other
        finally:
            with other._starting:  # or a call in another thread would take the end for a crash, and start over
                other._is_closed = True
            other.restart()

    @contextmanager
    def keeping_onnx_loaded(self) -> Iterator[None]:
        """During the block, onnxruntime doesn't load a model again for its next run. So no ONNX file may change."""
        self.call(OnnxRunError, None, onnx_calls.keep_last_session, True)
        try:
            yield
        except BaseException:
            self.restart()
            raise
        self.call(OnnxRunError, None, onnx_calls.keep_last_session, False)

    def scratch(self, suffix: str, standing_for: PathArg | None = None) -> str:
        """A new path that is removed with the engine. Errors about it name `standing_for`, the user's file."""
        path = str(self.folder / f"{next(self._serials)}{suffix}")
        if standing_for is not None:
            self._users_files[path] = self._users_file(standing_for)
        return path

    def _users_file(self, path: PathArg) -> str:
        return self._users_files.get(os.fspath(path), os.fspath(path))

    def _without_private_paths(self, message: str, path: PathArg | None) -> str:
        """The runtimes get absolute paths, and repeat them."""
        folders = [] if path is None else [os.path.dirname(os.path.abspath(self._users_file(path)))]
        folders = [form for folder in (str(self.folder), *folders) for form in (folder, os.path.realpath(folder))]
        if path is not None:
            message = message.replace(os.path.abspath(path), os.path.basename(self._users_file(path)))
        for folder in sorted(folders, key=len, reverse=True):
            if Path(folder).name:  # not the root, which would take every slash
                message = message.replace(folder + os.sep, "")
        return message

    def require_room(self, size: int = 0) -> None:
        """A full folder makes the runtimes fail in ways that look like their own faults."""
        try:
            with tempfile.TemporaryFile(dir=self.folder, buffering=0) as probe:
                probe.write(bytes(_SPARE_BYTES))  # a quota shows only to a write
                probe.truncate(size + _SPARE_BYTES)  # and so does a limit on the size of files
        except OSError as error:
            raise _no_room(error.strerror) from error
        if shutil.disk_usage(self.folder).free < size + _SPARE_BYTES:
            raise _no_room(os.strerror(errno.ENOSPC))

    def restart(self) -> None:
        """Have a fresh process take the next call: a graph that MNN gets wrong may have damaged its heap."""
        child, self._child = self._child, None
        if child:
            child.kill()

    def start(self) -> ChildProcess:
        """Any call does this. Doing it earlier lets the child boot while the caller works."""
        with self._starting:
            if self._is_closed:
                raise MobilediagError("the engine is closed")
            if not self._child or not self._child.alive:
                self.restart()
                self.require_room()
                self._child = ChildProcess(Path(self.scratch(".log")), self._mnn_path, self._python)
            return self._child

    @cached_property
    def version(self) -> str:
        return self.call(EngineError, None, mnn_calls.version)

    def convert(self, onnx_path: PathArg, mnn_path: PathArg | None = None, options: Sequence[str] = ()) -> str:
        """Write `mnn_path`, or else a scratch file, and return its path. Raises ConvertError."""
        written = self.scratch(".mnn", standing_for=onnx_path)
        try:
            self.call(ConvertError, onnx_path, mnn_calls.convert, os.path.abspath(onnx_path), written, list(options))
        finally:
            # The converter doesn't check its writes. It also keeps a second copy of the weights here while it works.
            self.require_room(sum(file.stat().st_size for file in self.folder.glob(f"{Path(written).name}*")))
        if mnn_path is None:
            return written
        for suffix in (".weight", ""):
            if os.path.exists(written + suffix):
                with replacing(f"{mnn_path}{suffix}") as target:
                    shutil.move(written + suffix, target)
        return os.fspath(mnn_path)

    def trace(
        self, mnn_path: PathArg, shapes: Mapping[str, Shape] | None = None, feeds: Feeds | None = None
    ) -> list[TracedCommand]:
        """The commands on the CPU backend, without computing. Raises MnnRunError.

        Shapes that depend on data need `feeds`, and one real run. Without them, or with control flow, the error is a
        NeedsModuleError.
        """
        shapes = {name: array.shape for name, array in (feeds or {}).items()} | dict(shapes or {})
        return self.call(MnnRunError, mnn_path, mnn_calls.trace, os.path.abspath(mnn_path), shapes, feeds)

    def session_memory(self, mnn_path: PathArg, shapes: Mapping[str, Shape], device: Device) -> int | None:
        """The bytes that MNN reports for a resized session, or None if it lacks the backend. Raises MnnRunError."""
        return self.call(MnnRunError, mnn_path, mnn_calls.session_memory, os.path.abspath(mnn_path), shapes, device)

    def ports(self, mnn_path: PathArg) -> list[Port]:
        """A converted model's inputs. Raises MobilediagError if the file is not one, or lacks its weights."""
        require_weights(os.fspath(mnn_path))
        return self.call(MnnRunError, mnn_path, mnn_calls.ports, os.path.abspath(mnn_path))

    def run_mnn(self, mnn_path: PathArg, feeds: Feeds) -> Run:
        """On the CPU backend in single precision. Feeds that the model doesn't take are ignored. Raises MnnRunError."""
        return self.call(MnnRunError, mnn_path, mnn_calls.run, os.path.abspath(mnn_path), dict(feeds))

    def run_onnx(
        self, onnx_path: PathArg, feeds: Feeds, extra_outputs: Sequence[str] = (), *, optimise: bool = True
    ) -> Run:
        """`extra_outputs` names inner tensors of the main graph to return as well. Raises OnnxRunError."""
        path = os.path.abspath(onnx_path)
        return self.call(OnnxRunError, onnx_path, onnx_calls.run, path, dict(feeds), list(extra_outputs), optimise)

    def run_onnx_seeded(self, onnx_path: PathArg, feeds: Feeds, extra_outputs: Sequence[str], seed: int) -> Run:
        """As `run_onnx` without optimising, but its random ops draw the same every time."""
        path = os.path.abspath(onnx_path)
        return self.call(OnnxRunError, onnx_path, onnx_calls.run_seeded, path, dict(feeds), list(extra_outputs), seed)

    def call(self, error: type[EngineError], path: PathArg | None, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function of this package in the child. Whatever goes wrong is raised as `error`, naming `path`."""
        child = self.start()
        failure: Failure
        try:
            raised, result = child.call(function, arguments, self.timeout)
        except TimeoutError:
            failure, happened, said = "hung", f"did not finish within {self.timeout:g} s", ""
        except EOFError:
            failure, happened, said = "crashed", f"crashed ({child.how_it_ended()})", ""
        except BaseException:
            self.restart()  # or the reply to this call would answer the next
            raise
        else:
            if raised is None:
                return result  # type: ignore[no-any-return]
            if raised in ("ImportError", "ModuleNotFoundError"):
                raise MobilediagError(f"a runtime that this command needs can't be loaded: {result}")
            failure, happened, said = "failed", "failed", " ".join(result.split())
        self.require_room()
        stage, printed = child.last_words()
        if failure != "failed":
            self.restart()
        if failure == "crashed" and child.calls > 1:
            return self.call(error, path, function, *arguments)  # an earlier call may have done the damage
        if failure == "failed" and raised == ModuleOnlyError.__name__:
            error = NeedsModuleError
        raise self.error_about(path, error, failure, happened, stage, printed or said)

    def error_about(
        self, path: PathArg | None, error: type[EngineError], failure: Failure, happened: str, stage: str, said: str
    ) -> EngineError:
        """The error names the user's file, and holds no private path."""
        message = printable(self._without_private_paths(said, path))
        cause = f"{_RUNTIME_NAMES.get(error, 'MNN')} {happened}" + (f" while {stage}" if stage else "")
        named = self._users_file(path) if path else None
        return error(f"{cause}: {message}" if message else cause, named, failure, stage, message)
