"""`in_fork` runs in a fresh Python, since pytest's workers have threads, beside which it doesn't fork."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks only on Linux")
PRELUDE = """
import os, threading, time
from mobilediag.base.forking import in_fork
parent = os.getpid()
is_fork = lambda: os.getpid() != parent
"""


def printed(program):
    done = subprocess.run([sys.executable, "-c", PRELUDE + program], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_a_result_larger_than_a_pipe_comes_from_the_fork():
    program = "with in_fork(lambda: [is_fork()] * 500_000) as result: print('once', sum(result()))"
    assert printed(program) == ["once", "500000"]


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "1 / 0", "lambda: 'no pickle'"])
def test_the_work_of_a_fork_that_fails_is_done_here(ending):
    assert printed(f"with in_fork(lambda: ({ending}) if is_fork() else 'here') as result: print(result())") == ["here"]


def test_no_fork_beside_another_thread():
    program = """
threading.Thread(target=time.sleep, args=[100], daemon=True).start()
with in_fork(is_fork) as result: print(result())"""
    assert printed(program) == ["False"]


def test_an_interruption_leaves_no_process():
    program = """
try:
    with in_fork(lambda: time.sleep(100)): raise KeyboardInterrupt
except KeyboardInterrupt:
    try: os.waitpid(-1, os.WNOHANG)
    except ChildProcessError: print("none")"""
    assert printed(program) == ["none"]
