"""An Android phone, through the user's own adb. Everything on it lies in one folder, which goes when we go."""

import os
import re
import secrets
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mobilediag.base.phrases import listed, printable
from mobilediag.errors import MobilediagError
from mobilediag.runtime.process import telling_lines
from mobilediag.runtime.runs import Machine
from mobilediag.runtime.tools.build import TOOL, Build
from mobilediag.runtime.tools.site import Ended, run_program

ANY = "any"
_WRITABLE = "/data/local/tmp"  # the one place where the shell may both write and execute
_ANSWER_SECONDS = 30
# adb's own exit status mixes up the command's with that of a lost connection.
_STATUS_MARK = "mobilediag-status="
_SIGNALLED = 128
_HELP = {
    "unauthorized": "is unauthorised; unlock it and allow USB debugging",
    "offline": "is offline; plug it in again",
    "no permissions": "can't be opened, since this user has no permission for its USB port",
}


def parse_devices(printed: str) -> list[tuple[str, str]]:
    """The serial and the state in each row of `adb devices`."""
    rows = re.findall(r"^(\S[^\t\n]*)\t(.+)$", printed, re.MULTILINE)
    return [(printable(serial), printable(state.strip())) for serial, state in rows]


def choose_serial(devices: Sequence[tuple[str, str]], asked: str) -> str:
    if not devices:
        raise MobilediagError("adb sees no device; plug a phone in and turn on USB debugging")
    serials = listed([serial for serial, _ in devices])
    named = [device for device in devices if device[0] == asked] or (list(devices) if asked == ANY else [])
    if not named:
        raise MobilediagError(f"adb sees no device {asked!r}, only {serials}")
    if len(named) > 1:
        how = "name one with --device" if asked == ANY else "unplug all but one of those with this serial"
        raise MobilediagError(f"adb sees several devices, {serials}; {how}")
    serial, state = named[0]
    if state != "device":
        advice = next((text for known, text in _HELP.items() if state.startswith(known)), f"is not ready: {state}")
        raise MobilediagError(f"the device {serial} {advice}")
    return serial


@contextmanager
def open_phone(serial: str, build: Build, preloaded: str, timeout: float) -> Iterator["Phone"]:
    phone = Phone(serial, build, preloaded, timeout)
    with phone.own_folder():
        phone.install()
        yield phone


class Phone:
    machine: Machine

    def __init__(self, serial: str, build: Build, preloaded: str, timeout: float) -> None:
        if not (adb := shutil.which("adb")):
            raise MobilediagError("--device needs adb, and there is none on the PATH")
        self._adb, self._build, self._preloaded, self._timeout = adb, build, preloaded, timeout
        self._serial = choose_serial(self._devices(), serial)
        self._folder = f"{_WRITABLE}/mobilediag-{secrets.token_hex(6)}"
        self._stop = f"kill -9 $(cat {self._folder}/pid 2>/dev/null) 2>/dev/null; rm -f {self._folder}/pid"
        self._pushed: object = None  # tells which model is on the phone

    @contextmanager
    def own_folder(self) -> Iterator[None]:
        clean = f"{self._stop}; rm -rf {self._folder}"
        # This shell cleans up when its input ends, which is also when the cable is pulled or we are killed.
        watcher = subprocess.Popen(
            [self._adb, "-s", self._serial, "shell", f"trap '' HUP PIPE; read line; {clean}"],
            stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True,
        )  # fmt: skip
        try:
            yield
        finally:
            with suppress(MobilediagError):  # the phone is gone, and the error on its way out says so
                self._shell(clean)
            try:
                watcher.communicate(timeout=_ANSWER_SECONDS)
            except subprocess.TimeoutExpired:
                watcher.kill()
                watcher.wait()

    def install(self) -> None:
        abis, name = self._property("ro.product.cpu.abilist"), self._property("ro.product.model")
        abi, offered = self._build.abi, abis.split(",")
        if abi and abi not in offered:
            cause = f"its {TOOL} is built for {abi}, but the device {self._serial} runs {listed(offered)}"
            raise MobilediagError(cause, self._build.given)
        self.machine = Machine(name or "an Android device", abi or offered[0], is_phone=True)
        self._require(self._shell(f"mkdir -p {self._folder}"), "make a folder on")
        for file in (self._build.tool, *self._build.libraries):
            self._push(file, file.name)
        self._require(self._shell(f"chmod 755 {self._folder}/{TOOL}"), f"make {TOOL} executable on")

    def run(self, model: str, job: Path, arguments: Sequence[str], result: str) -> Ended:
        folder, there = self._folder, f"{self._folder}/job"
        self._push_model(model)
        self._shell(f"rm -rf {there}")
        self._push(job, "job")
        settings = f"LD_LIBRARY_PATH={folder}" + (f" LD_PRELOAD={folder}/{self._preloaded}" if self._preloaded else "")
        tool = shlex.join([f"{folder}/{TOOL}", f"{folder}/model.mnn", *arguments])
        script = (
            f"mkdir -p {there}/output; cd {there}; {settings} {tool} 2>&1 & echo $! >{folder}/pid; "
            f"wait $!; status=$?; rm -f {folder}/pid; (exit $status)"
        )
        try:
            status, printed = self._ended(run_program(self._shell_command(script), self._timeout))
        except subprocess.TimeoutExpired:
            self._shell(self._stop)
            raise
        if not status and not self._shell(f"test -e {there}/{result}").status:
            self._require(self._call("pull", f"{there}/{result}", str((job / result).parent)), "copy the results from")
        return Ended(_SIGNALLED - status if status > _SIGNALLED else status, printed)

    def _property(self, key: str) -> str:
        """The last line, since some phones' linker prints warnings before any command's output."""
        return printable(self._shell(f"getprop {key}").printed.strip().rpartition("\n")[2])

    def _push_model(self, model: str) -> None:
        files = {name: file for name in ("", ".weight") if os.path.exists(file := model + name)}
        identity = [(file, os.path.getmtime(file), os.path.getsize(file)) for file in files.values()]
        if identity != self._pushed:
            self._pushed = None
            self._shell(f"rm -f {self._folder}/model.mnn.weight")
            for suffix, file in files.items():
                self._push(Path(file), f"model.mnn{suffix}")
            self._pushed = identity

    def _push(self, source: Path, name: str) -> None:
        # Resolved, since adb would copy a link as a link.
        self._require(self._call("push", str(source.resolve()), f"{self._folder}/{name}"), f"copy {name} to")

    def _shell(self, script: str) -> Ended:
        return self._ended(self._answer(self._shell_command(script), _ANSWER_SECONDS))

    def _shell_command(self, script: str) -> list[str]:
        return [self._adb, "-s", self._serial, "shell", f"{script}; echo {_STATUS_MARK}$?"]

    def _ended(self, answer: Ended) -> Ended:
        printed, _, status = answer.printed.rpartition(_STATUS_MARK)
        if not re.fullmatch(r"[0-9]{1,3}", status := status.strip()) or _STATUS_MARK not in answer.printed:
            raise self._lost()
        return Ended(int(status), printed)

    def _call(self, *arguments: str) -> Ended:
        return self._answer([self._adb, "-s", self._serial, *arguments], max(self._timeout, _ANSWER_SECONDS))

    def _devices(self) -> list[tuple[str, str]]:
        status, printed = self._answer([self._adb, "devices"], _ANSWER_SECONDS)
        if status:
            raise MobilediagError(f"`adb devices` failed: {telling_lines(printed)}")
        return parse_devices(printed)

    def _answer(self, command: Sequence[str], timeout: float) -> Ended:
        try:
            return run_program(command, timeout)
        except subprocess.TimeoutExpired:
            raise MobilediagError(f"adb did not answer within {timeout:g} s") from None
        except OSError as error:
            raise MobilediagError(f"adb can't be started: {error.strerror}") from error

    def _require(self, ended: Ended, action: str) -> None:
        if ended.status and (self._serial, "device") not in self._devices():
            raise self._lost()
        if ended.status:
            reason = telling_lines(ended.printed).rpartition(": ")[2]  # before that, adb repeats the paths
            raise MobilediagError(f"cannot {action} the device {self._serial}: {reason}")

    def _lost(self) -> MobilediagError:
        return MobilediagError(f"the connection to the device {self._serial} was lost; check the cable and run again")
