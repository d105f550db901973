"""Jobs in parallel. A worker that is killed, as for want of memory, fails only the job that it held."""

from __future__ import annotations

import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING

from mobilediag.base.phrases import listed
from mobilediag.base.progress import Progress
from mobilediag.formats.onnx.partial_import import allow_partial_onnx

if TYPE_CHECKING:  # a spawned worker imports the scan only with its first job
    from mobilediag.operations.scan.job import Job, JobResult

_GRACE_SECONDS = 5  # for a worker to end its own child and remove its temporary files


def run_in_parallel(jobs: Sequence[Job], processes: int, progress: Progress) -> list[JobResult]:
    results: dict[int, JobResult] = {}
    waiting = deque(range(len(jobs)))
    workers: dict[Connection, BaseProcess] = {}
    idle: list[Connection] = []
    held: dict[Connection, int] = {}
    method = multiprocessing.get_start_method(allow_none=True)
    try:
        while waiting or held:
            while waiting and len(held) < processes:
                pipe = idle.pop() if idle else _start(workers)
                held[pipe] = waiting.popleft()
                with suppress(OSError):  # its death shows when we read
                    pipe.send(jobs[held[pipe]])
            # Only now, since a progress display has a thread, which a fork must not catch at work.
            paths = [jobs[index].model.path for index in held.values()]
            progress(f"Scanned {len(results)} of {len(jobs)}; at {listed(paths, 2)}")
            ready = wait(list(held))
            for pipe in [pipe for pipe in held if pipe in ready]:
                index = held.pop(pipe)
                try:
                    results[index] = pipe.recv()
                    idle.append(pipe)
                except (EOFError, OSError):
                    workers[pipe].join()
                    status = workers[pipe].exitcode
                    results[index] = jobs[index].failure(f"the scan's process died with status {status}")
        return [results[index] for index in range(len(jobs))]
    finally:
        # Starting a process fixes the method, after which the caller could no longer choose one.
        multiprocessing.set_start_method(method, force=True)
        for worker in workers.values():
            worker.terminate()
        for pipe, worker in workers.items():
            worker.join(_GRACE_SECONDS)
            worker.kill()
            worker.join()
            pipe.close()


def _start(workers: dict[Connection, BaseProcess]) -> Connection:
    ours, theirs = multiprocessing.Pipe()
    worker = multiprocessing.Process(target=_serve, args=(theirs, [ours, *workers]), daemon=True)
    worker.start()
    workers[ours] = worker
    theirs.close()
    return ours


def _serve(pipe: Connection, parents_ends: Sequence[Connection]) -> None:
    # Ctrl-C and a hang-up reach the whole process group. Acting only on the parent's word, a worker stops just once.
    for name in ("SIGINT", "SIGBREAK" if sys.platform == "win32" else "SIGHUP"):
        signal.signal(getattr(signal, name), lambda *_: None)
    signal.signal(signal.SIGTERM, _stop)
    allow_partial_onnx()
    for end in parents_ends:
        end.close()  # or the worker would wait for ever on a parent that was killed
    with suppress(EOFError, OSError):
        while True:
            pipe.send(pipe.recv().run_and_free())


def _stop(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a cancelled CI job sends one to the group, and the parent another
    sys.exit(1)
