"""Scan damaged copies of .mnn files, and print how many were refused and how many scanned. Anything else is fatal.

usage: python -m tests.mnn.fuzz COUNT SCRATCH_FOLDER MODEL.mnn...
"""

import random
import resource
import signal
import struct
import sys
from pathlib import Path

import mobilediag
from mobilediag.errors import MobilediagError
from tests.mutants import damaged_bytes

MAX_BYTES, MAX_CPU_SECONDS = 2 << 30, 20
ODD_WORDS = (0, 1, 2, 3, 4, 5, 8, 64, 1000, 65536, 2**24, 2**31 - 1, -1, -2, -4, -(2**31))


def damaged(data, rng):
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
    originals, victim, refused = [Path(path).read_bytes() for path in paths], Path(folder) / "damaged.mnn", 0
    for seed in range(int(count)):
        rng = random.Random(seed)
        victim.write_bytes(damaged(rng.choice(originals), rng))
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
        try:
            mobilediag.scan(victim, backend=rng.choice(("metal", "opencl-image", "opencl-buffer", "vulkan")))
        except MobilediagError:
            refused += 1
    print(refused, int(count) - refused)


if __name__ == "__main__":
    main(*sys.argv[1:])
