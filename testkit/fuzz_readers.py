"""Damage all that `verify` reads but models, and count the outcomes. Any but a verdict or a short refusal is fatal.

usage: python -m testkit.fuzz_readers COUNT [READER...]
"""

import io
import json
import random
import re
import shutil
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import mobilediag
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.prepared import given_inputs
from mobilediag.operations.verify.one_target import verify_target
from mobilediag.operations.verify.request import Request
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.opening import open_engine
from mobilediag.runtime.tools import phone, site
from mobilediag.target import Target, parse_target
from testkit.mutants import damaged_bytes
from testkit.stand_ins import StandIns
from testkit.support import save

MODEL = """g (float[N,3] x) => (float[N,3] y, int64[N] i) {
    a = Tanh (x)  y = Add (a, x)  i = ArgMax <axis = 1, keepdims = 0> (y) }"""
X = np.array([[0.5, -1, 2], [3, 0.25, -2]], np.float32)
OPTIONS = "--fp16", "--weightQuantBits 8", "--keepInputFormat=0", "--optimizeLevel 2", "--optimizePrefer 1", "--hqq"
CONFIG = """fail-on = "warning"
baseline = "baseline.json"
precision = "normal"
memory = "low"
converter = ["--weightQuantBits", "8"]
targets = [{ backend = "metal", mnn = "3.6.1" }, { backend = "vulkan", precision = "high", converter = "--fp16" }]
dims = { N = 2 }
[budgets]
regions = 2000
launches = 1500
flops = 1_000_000
memory = 500_000_000
[thresholds.slow-start]
group_limit = 256
[models."faulty.onnx"]
[models."model.onnx"]
inputs = "x.npy"
shapes = { x = "2x3" }
[[ignore]]
kind = "crop-only-pad"
models = ["model.onnx"]
nodes = ["/pad/*"]
precision = "normal"
up-to = 5
reason = "Checked by hand."
"""
ODD_VALUES = (
    "", " ", "\0", "a\nb", "\x1b[2J", "é", "-", "--", "'", "*", "**/", "~", "..", "9" * 5000, "0x3",
    0, -1, 2**63, 10**400, 1.5, True, [], [[]], [1], ["\0"], {}, {"": {}},
)  # fmt: skip
_UUID = re.compile(rb"[0-9a-f]{8}-[-0-9a-f]{27}")  # which each conversion has its own of
_LONGEST_LINE = 6000  # a message may repeat what was typed


def damaged_text(text, rng):
    """With bytes changed, or with a line lost, repeated, cut short or put in."""
    if not text or rng.random() < 0.5:
        return damaged_bytes(text.encode().ljust(32), rng).decode(errors="replace")
    lines = text.splitlines(keepends=True)
    line = lines[at := rng.randrange(len(lines))]
    lines[at] = rng.choice(["", line * 2, line[: rng.randrange(len(line))], f"{rng.choice(ODD_VALUES)}\n{line}"])
    return "".join(lines)


class Readers:
    """Each public method damages one input, and gives the verdict or raises MobilediagError."""

    def __init__(self, host, folder, patch):
        self._host, self._folder, self._patch = host, folder, patch
        self._model, self._stand_ins = save(folder, MODEL), StandIns(folder, patch)
        self._recorded = {}
        save(folder, "g (float[N,8] x) => (y) { a = Hardmax (x)  y = IsNaN (a) }", "faulty.onnx")
        np.save(folder / "x.npy", X)

    def _verify(self, target=None, given=None, **request):
        target, given = target or parse_target()[0], {"x": X} if given is None else given
        return verify_target(self._host, self._model, target, Sizes(), given, Request(**request)).verdict

    def tool_output(self, rng):
        """In every run but the first few. Unless only the printed text is damaged, the tool's results are wrong too."""
        text_only, in_files, spared = rng.random() < 0.5, rng.random() < 0.5, iter(range(rng.randrange(3)))
        self._stand_ins.set(text_only=text_only, fault="wrong" if in_files else None)

        def run(command, timeout, job, environment, real=site.run_program):
            model = _UUID.sub(b"", Path(command[1]).read_bytes())
            key = text_only, in_files, model, *command[2:], *map(Path.read_bytes, sorted(job.glob("*.*")))
            if key not in self._recorded:  # starting the stand-in takes most of the time
                printed = real(command, timeout, job, environment).printed
                self._recorded[key] = printed, {f.name: f.read_bytes() for f in job.glob("output/*") if f.is_file()}
            (printed, files), is_damaged = self._recorded[key], next(spared, None) is None
            for name, data in files.items():
                if not (file := job / "output" / name).is_dir():
                    file.write_bytes(damaged_bytes(data.ljust(32), rng) if is_damaged and in_files else data)
            return site.Ended(0, damaged_text(printed, rng) if is_damaged else printed)

        with self._patch.context() as patch:
            patch.setattr(site, "run_program", run)
            verdict = self._verify(Target("opencl-buffer"), mode="run", tools=self._stand_ins.tools)
        assert not (in_files and verdict == "pass")
        return verdict

    def adb_output(self, rng):
        self._stand_ins.set(text_only=False, fault=None)
        calls, victim = iter(range(1000)), rng.choice([0, 0, 1, 2, rng.randrange(14)])

        def run(*arguments, real=phone.run_program):
            ended = real(*arguments)
            return ended._replace(printed=damaged_text(ended.printed, rng)) if next(calls) == victim else ended

        try:
            with self._patch.context() as patch:
                patch.setattr(phone, "run_program", run)
                with open_engine(self._host, Target("vulkan"), tools=self._stand_ins.tools, device="any") as engine:
                    assert engine.ran.machine.isprintable()
                    return "pass"
        finally:
            assert not self._stand_ins.left_on_phone

    def tool_folder(self, rng):
        """The tool is the start of a real program, which can't run, or a program that writes nothing."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        program = Path(shutil.which("true")).read_bytes()
        code = rng.choice([program, b"", damaged_bytes(program[:64], rng) + rng.randbytes(200)])
        (folder / "ModuleBasic.out").write_bytes(code + rng.choice([b"", b"libMNN.so\0", b"/system/bin/linker64"]))
        (folder / "ModuleBasic.out").chmod(rng.choice([0o755, 0o755, 0o644]))
        for name in rng.sample(["libMNN.so", "libMNN_CL.so", "libMNN_Vulkan.so"], 2):
            (folder / name).write_bytes(damaged_bytes(b"\x7fELF\0" + b"3.2.0\0glsl_binaryImage_", rng))
        self._verify(Target(rng.choice(["cpu", "opencl-image", "vulkan"])), mode="run", tools=folder)
        raise AssertionError("a tool that computes nothing got a verdict")

    def converter_options(self, rng):
        words = " ".join(rng.sample(OPTIONS, 2)).split()
        words.insert(rng.randrange(len(words) + 1), str(rng.choice(ODD_VALUES)) if rng.random() < 0.5 else "")
        text = " ".join(words)
        return self._verify(parse_target(converter=damaged_text(text, rng) if rng.random() < 0.6 else text)[0])

    def inputs_file(self, rng):
        file, data = self._folder / "inputs", io.BytesIO()
        np.save(data, rng.choice([X, X.T.copy().T, X.astype(">f8"), X.astype(np.int8), X[:0], X * np.nan]))
        inner = rng.random() < 0.5  # the archive's checksum would hide a damaged array
        content = damaged_bytes(data.getvalue(), rng) if inner else data.getvalue()
        if not inner or rng.random() < 0.5:
            method = rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
            with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
                archive.writestr(zipfile.ZipInfo(rng.choice(["x.npy", "arr_0.npy"])), content, method)
            content = data.getvalue() if inner else damaged_bytes(data.getvalue(), rng)
        file.write_bytes(content)
        return self._verify(Target(precision="high"), given_inputs(file))

    def configuration(self, rng):
        lines = CONFIG.splitlines()
        name, is_key, _ = lines[at := rng.randrange(len(lines))].partition(" = ")
        if is_key:
            lines[at] = f"{name} = {json.dumps(rng.choice(ODD_VALUES), separators=(',', '='))}"
        return self._scan("\n".join(lines) if is_key else damaged_text(CONFIG, rng), None)

    def baseline(self, rng):
        def damage(stored):
            stored = json.loads(stored)
            holders = [stored, stored["models"][0], stored["models"][0]["inputs"], *stored["models"][0]["accepted"]]
            holder = rng.choice(holders)
            holder[rng.choice([*holder, "precision", "converter", "count", "releases"])] = rng.choice(ODD_VALUES)
            return json.dumps(stored)

        return self._scan(CONFIG, damage if rng.random() < 0.8 else lambda stored: damaged_text(stored, rng))

    def _scan(self, text, damage):
        config, baseline = self._folder / "mobilediag.toml", self._folder / "baseline.json"
        if "baseline" not in self._recorded:
            config.write_text(CONFIG, encoding="utf-8")
            mobilediag.scan_many(config=config, write_baseline=baseline)
            self._recorded["baseline"] = baseline.read_text(encoding="utf-8")
        config.write_text(text, encoding="utf-8")
        baseline.write_text((damage or str)(self._recorded["baseline"]), encoding="utf-8")
        run = mobilediag.scan_many(config=config)
        if error := next((model.error for model in run.models if model.error), None):
            raise MobilediagError(error)
        return run.verdict


READERS = [name for name in vars(Readers) if not name.startswith("_")]


def fuzzed(reader, seeds):
    outcomes = Counter()
    with Engine(60) as host, tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        read = getattr(Readers(host, Path(folder), patch), reader)
        for seed in seeds:
            try:
                outcomes[read(random.Random(seed))] += 1
            except MobilediagError as error:
                assert "internal error" not in error.cause and len(error.cause) < _LONGEST_LINE, (seed, error)
                outcomes["refused"] += 1
            except Exception as error:
                error.add_note(f"{reader}, seed {seed}")
                raise
    return outcomes


if __name__ == "__main__":
    for name in sys.argv[2:] or READERS:
        print(name, dict(fuzzed(name, range(int(sys.argv[1])))), flush=True)
