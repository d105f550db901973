"""From a command's options to an engine that is known to have the backend."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from mobilediag.base.files import PathArg
from mobilediag.errors import MobilediagError
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.package import PackageEngine
from mobilediag.runtime.protocol import TargetEngine
from mobilediag.runtime.runs import Device
from mobilediag.runtime.tools.build import Build
from mobilediag.runtime.tools.engine import ToolEngine
from mobilediag.runtime.tools.phone import open_phone
from mobilediag.runtime.tools.site import Site, ThisMachine
from mobilediag.target import ALL_BACKENDS, Target

_MNN_DEFAULT_THREADS, _MOST_THREADS = 4, 256


@contextmanager
def open_engine(
    host: Engine,
    target: Target,
    *,
    tools: PathArg | None = None,
    device: str | None = None,
    threads: int | None = 1,
    tuned: bool = True,
    python: Sequence[str] = (),
    mnn_path: PathArg | None = None,
) -> Iterator[TargetEngine]:
    """MNN's Python package, or the ModuleBasic.out in the folder `tools`, here or on the phone `device`.

    `threads` are the CPU's, with None for an app's default. `python` is the command of another interpreter, which needs
    only numpy and MNN, and `mnn_path` the folder of another wheel; the converter is always the host's. Raises
    MobilediagError if the engine lacks the target's backend.
    """
    if threads is None:
        threads = _MNN_DEFAULT_THREADS if device else min(_MNN_DEFAULT_THREADS, os.cpu_count() or 1)
    if not 1 <= threads <= _MOST_THREADS:
        raise MobilediagError(f"--threads must be from 1 to {_MOST_THREADS}")
    if device is not None and tools is None:
        raise MobilediagError("--device needs --tools DIR, a folder with MNN's ModuleBasic.out built for Android")
    settings = Device(target, threads, tuned)
    with ExitStack() as stack:
        engine: TargetEngine
        if tools is not None:
            build = Build(tools)
            preloaded = build.preloaded(ALL_BACKENDS[target.backend].api)
            site: Site
            if device is None:
                site = ThisMachine(build, preloaded, host.timeout)
            else:
                site = stack.enter_context(open_phone(device, build, preloaded, host.timeout))
            engine = ToolEngine(host, settings, build, site)
        elif settings.config == Device().config and not python and mnn_path is None:
            engine = PackageEngine(host, settings, host)
        else:
            engine = PackageEngine(host, settings, stack.enter_context(host.another_process(python, mnn_path)))
        engine.ran  # noqa: B018  (refuses a missing backend before any work is done)
        yield engine
