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
    from mobilediag.operations.scan.job import Job, Outcome

_GRACE_SECONDS = 5  # for a worker to end its own child and remove its temporary files


def run_in_parallel(jobs: Sequence[Job], processes: int, progress: Progress) -> list[Outcome]:
    outcomes: dict[int, Outcome] = {}
    waiting = deque(range(len(jobs)))
    workers: dict[Connection, BaseProcess] = {}
    idle: list[Connection] = []
    held: dict[Connection, int] = {}
    method = multiprocessing.get_start_method(allow_none=True)
    try:
        while waiting or held:
            while waiting and len(held) < processes:
                line = idle.pop() if idle else _start(workers)
                held[line] = waiting.popleft()
                with suppress(OSError):  # its death shows when we read
                    line.send(jobs[held[line]])
            # Only now, since a progress display has a thread, which a fork must not catch at work.
            progress(f"Scanned {len(outcomes)} of {len(jobs)}; at {listed([jobs[i].path for i in held.values()], 2)}")
            ready = wait(list(held))
            for line in [line for line in held if line in ready]:
                index = held.pop(line)
                try:
                    outcomes[index] = line.recv()
                    idle.append(line)
                except (EOFError, OSError):
                    workers[line].join()
                    status = workers[line].exitcode
                    outcomes[index] = jobs[index].failure(f"the scan's process died with status {status}")
        return [outcomes[index] for index in range(len(jobs))]
    finally:
        # Starting a process fixes the method, after which the caller could no longer choose one.
        multiprocessing.set_start_method(method, force=True)
        for worker in workers.values():
            worker.terminate()
        for line, worker in workers.items():
            worker.join(_GRACE_SECONDS)
            worker.kill()
            worker.join()
            line.close()


def _start(workers: dict[Connection, BaseProcess]) -> Connection:
    ours, theirs = multiprocessing.Pipe()
    worker = multiprocessing.Process(target=_serve, args=(theirs, [ours, *workers]), daemon=True)
    worker.start()
    workers[ours] = worker
    theirs.close()
    return ours


def _serve(line: Connection, parents_ends: Sequence[Connection]) -> None:
    # Ctrl-C and a hang-up reach the whole process group. Acting only on the parent's word, a worker stops just once.
    for name in ("SIGINT", "SIGBREAK" if sys.platform == "win32" else "SIGHUP"):
        signal.signal(getattr(signal, name), lambda *_: None)
    signal.signal(signal.SIGTERM, _stop)
    allow_partial_onnx()
    for end in parents_ends:
        end.close()  # or the worker would wait for ever on a parent that was killed
    with suppress(EOFError, OSError):
        while True:
            line.send(line.recv().run())


def _stop(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a cancelled CI job sends one to the group, and the parent another
    sys.exit(1)
