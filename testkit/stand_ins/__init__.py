"""Scripts that play adb and ModuleBasic.out, and the real tools where an environment variable names them."""

import json
import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# Folders of real builds, as in PATH. Each is tried on every backend that it has.
REAL_TOOLS = [folder for folder in os.environ.get("MOBILEDIAG_TEST_TOOLS", "").split(os.pathsep) if folder]
needs_a_shell = pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are started by sh")


class StandIns:
    """A folder of tools, an adb on the PATH, and a folder that stands for the phone's /data/local/tmp."""

    def __init__(self, folder, monkeypatch):
        self.tools, self.phone, self._bin = folder / "my 'tools' $x", folder / "phone", folder / "bin"
        self._settings, self._calls = folder / "stand-ins.json", folder / "adb-calls"
        for each in (self.tools, self.phone, self._bin):
            each.mkdir()
        for path, script in ((self.tools / "ModuleBasic.out", "tool.py"), (self._bin / "adb", "adb.py")):
            path.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{HERE / script}" "$@"\n', encoding="utf-8")
            path.chmod(0o755)
        self._settings.write_text("{}", encoding="utf-8")
        self._calls.touch()
        self.set(phone=str(self.phone), calls=str(self._calls))
        monkeypatch.setenv("STAND_INS", str(self._settings))
        monkeypatch.setenv("PATH", f"{self._bin}{os.pathsep}{os.environ['PATH']}")

    def set(self, **settings):
        """Each script's docstring lists those that it reads."""
        merged = json.loads(self._settings.read_text(encoding="utf-8")) | settings
        self._settings.write_text(json.dumps(merged), encoding="utf-8")

    @property
    def adb_calls(self):
        return [json.loads(line) for line in self._calls.read_text(encoding="utf-8").splitlines()]

    @property
    def left_on_phone(self):
        return os.listdir(self.phone)
