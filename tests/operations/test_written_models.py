"""The commands that write models keep to the rules for outputs."""

import os
import shutil
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest

import mobilediag
from mobilediag import MobilediagError
from testkit.support import SAMPLES

RUNTIME = SAMPLES / "runtime"
WRITERS = {
    "healthy.onnx": lambda output: mobilediag.fix(SAMPLES / "healthy.onnx", output),
    "merged.onnx": lambda output: mobilediag.chain(
        RUNTIME / "encoder.onnx", RUNTIME / "decoder.onnx", output=output, warmup=0, runs=1
    ),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", WRITERS)
def test_a_model_goes_into_a_folder_and_through_a_link_with_its_mode(name):
    WRITERS[name]("out/")
    written = Path("out", name)
    written.write_bytes(b"old")
    written.chmod(0o640)
    Path("link.onnx").symlink_to(written)
    WRITERS[name]("link.onnx")
    assert onnx.load(written).graph.node and Path("link.onnx").is_symlink()
    assert (stat.S_IMODE(written.stat().st_mode), os.listdir("out")) == (0o640, [name])


def test_fix_keeps_the_weights_of_a_renamed_backup():
    model = onnx.load(SAMPLES / "healthy.onnx")
    onnx.save(model, "v2.onnx", save_as_external_data=True, location="v2.bin", size_threshold=256)
    for _ in range(2):  # its own earlier result is its to replace
        mobilediag.fix("v2.onnx", "model.onnx")
    shutil.move("model.onnx", "backup.onnx")
    before = os.stat("model.onnx.data")
    with pytest.raises(MobilediagError, match=r"backup\.onnx keeps its weights in it"):
        mobilediag.fix("v2.onnx", "model.onnx")
    assert os.path.samestat(before, os.stat("model.onnx.data")) and not os.path.exists("model.onnx")


def test_a_repro_replaces_an_earlier_repro_and_no_other_file():
    for _ in range(2):
        assert mobilediag.verify(RUNTIME / "wrong_where.onnx", repro="data").problems[0].repro
    np.savez("data/inputs.npz", mine=np.zeros(1))
    with pytest.raises(MobilediagError, match="mobilediag didn't write it"):
        mobilediag.verify(RUNTIME / "wrong_where.onnx", repro="data")
    assert list(np.load("data/inputs.npz")) == ["mine"]
