"""Damage to what `verify` reads, other than models, gives a verdict or one short error."""

import os

import numpy as np
import pytest

from mobilediag import MobilediagError, scan_many, verify
from testkit.fuzz_readers import READERS, fuzzed
from testkit.stand_ins import needs_a_shell
from testkit.support import SAMPLES

pytestmark = needs_a_shell
HEALTHY = SAMPLES / "healthy.onnx"
SLOW_READERS = {"tool_output": 6, "adb_output": 4, "tool_folder": 12, "converter_options": 25}


@pytest.mark.parametrize("reader", READERS)
def test_seeded_damage(reader):
    assert fuzzed(reader, range(SLOW_READERS.get(reader, 100)))["refused"]


def test_inputs_that_are_no_arrays(tmp_path):
    os.mkfifo(tmp_path / "pipe.npz")
    (tmp_path / "pointer.npz").write_text("version https://git-lfs.github.com/spec/v1\n", encoding="utf-8")
    np.save(unclosed := tmp_path / "unclosed.npy", np.ones(3))
    unclosed.write_bytes(unclosed.read_bytes().replace(b"}", b"{"))
    for name, cause in {"pipe.npz": "regular file", "pointer.npz": "git lfs pull", "unclosed.npy": "damaged"}.items():
        with pytest.raises(MobilediagError, match=cause):
            verify(HEALTHY, inputs=tmp_path / name)


def test_a_backslash_that_toml_reads_as_a_tab(tmp_path):
    (config := tmp_path / "mobilediag.toml").write_text(r'inputs = "samples\test.npz"', encoding="utf-8")
    with pytest.raises(MobilediagError, match="write / in place of each backslash"):
        scan_many([HEALTHY], config=config)
