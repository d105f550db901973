"""What holds where neither an option nor the configuration says otherwise. `Target` has its own defaults."""

from typing import Final

FAIL_ON: Final = "error"
TIMEOUT: Final = 600.0  # seconds for one call of a runtime
SEED: Final = 0
TOLERANCE: Final = 0.01  # the largest relative error that `verify` passes
PAD_BY: Final = 16
TIMED_BACKEND: Final = "cpu"  # the one that every build of MNN has
WARMUP: Final = 3
RUNS: Final = 20
