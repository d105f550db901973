"""Scan damaged copies of models, and print how many were refused and how many scanned. Anything else is fatal.

usage: python -m testkit.fuzz COUNT SCRATCH_FOLDER MODEL...
"""

import random
import resource
import signal
import struct
import subprocess
import sys
from pathlib import Path

import onnx

import mobilediag
from mobilediag.errors import MobilediagError
from testkit.mutants import damaged_bytes, mutant
from testkit.support import ROOT

MAX_BYTES, MAX_CPU_SECONDS = 2 << 30, 20
ODD_WORDS = (0, 1, 2, 3, 4, 5, 8, 64, 1000, 65536, 2**24, 2**31 - 1, -1, -2, -4, -(2**31))


def damaged_mnn(data, rng):
    if rng.random() < 0.4:
        return damaged_bytes(data, rng)
    # Offsets, counts, sizes and indices are all aligned words.
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 3))):
        place = rng.randrange(len(data) // 4) * 4
        nudged = (struct.unpack_from("<I", data, place)[0] + rng.choice((-4, -1, 1, 4))) % 2**32
        struct.pack_into("<I", data, place, rng.choice((nudged, rng.choice(ODD_WORDS) % 2**32)))
    return data


def out_of_time(*_):
    sys.exit("the scan did not finish")


def main(count, folder, *paths):
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    signal.signal(signal.SIGPROF, out_of_time)
    originals, refused = [(Path(path).suffix, Path(path).read_bytes()) for path in paths], 0
    for seed in range(int(count)):
        rng = random.Random(seed)
        suffix, data = rng.choice(originals)
        victim = Path(folder) / f"damaged{suffix}"
        victim.write_bytes(damaged_mnn(data, rng) if suffix == ".mnn" else mutant(onnx.load_from_string(data), seed))
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
        try:
            mobilediag.scan(victim, backend=rng.choice(("metal", "opencl-image", "opencl-buffer", "vulkan")))
        except MobilediagError:
            refused += 1
    print(refused, int(count) - refused)


def fuzzed(count, folder, paths):
    """How many were refused and how many scanned, in a process of its own because of the caps."""
    command = [sys.executable, "-m", "testkit.fuzz", str(count), str(folder), *map(str, paths)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return tuple(map(int, done.stdout.split()))


if __name__ == "__main__":
    main(*sys.argv[1:])
