"""The user's folder with ModuleBasic.out, and what its files tell before anything runs."""

import os
import re
from pathlib import Path

from mobilediag.base.files import PathArg
from mobilediag.errors import MobilediagError
from mobilediag.target import releases

TOOL = "ModuleBasic.out"
_ELF_MACHINES = {3: "x86", 40: "armeabi-v7a", 62: "x86_64", 183: "arm64-v8a", 243: "riscv64"}  # as Android's ABIs
_BACKEND_LIBRARIES = {"OPENCL": "libMNN_CL.so", "VULKAN": "libMNN_Vulkan.so"}
_LIBRARY = re.compile(r"lib.*\.(so(\.\d+)*|dylib)|.*\.dll")


class Build:
    def __init__(self, folder: PathArg) -> None:
        self.given = os.fspath(folder)
        if not self.given:  # as from an unset variable, which must not run whatever lies in the working folder
            raise MobilediagError("--tools names no folder")
        self.folder = Path(folder).absolute()
        if self.folder.is_file() and self.folder.name.startswith(TOOL):
            self.folder = self.folder.parent
        try:
            files = sorted(path for path in self.folder.iterdir() if path.is_file())
            tools = [path for path in files if path.name in (TOOL, f"{TOOL}.exe")]
            if not tools:
                raise MobilediagError(
                    f"there is no {TOOL} here; build MNN with MNN_BUILD_TOOLS, and name its folder", folder
                )
            self.tool, self._code = tools[0], tools[0].read_bytes()
            self.libraries = [path for path in files if _LIBRARY.fullmatch(path.name)]
            for library in self.libraries:
                library.open("rb").close()
        except OSError as error:
            raise MobilediagError(f"cannot read the folder of --tools: {error.strerror}", folder) from error

    @property
    def abi(self) -> str | None:
        """None unless it is an ELF file for a processor that Android knows."""
        is_elf = self._code.startswith(b"\x7fELF")
        return _ELF_MACHINES.get(int.from_bytes(self._code[18:20], "little")) if is_elf else None

    @property
    def is_for_android(self) -> bool:
        return self.abi is not None and b"/system/bin/linker" in self._code

    @property
    def mnn_files(self) -> list[Path]:
        return [*(path for path in self.libraries if "MNN" in path.name), self.tool]

    def preloaded(self, api: str) -> str:
        """A backend registers itself when its library loads, and a linker may have dropped that library as unused."""
        name = _BACKEND_LIBRARIES.get(api, "")
        is_dropped = b"libMNN.so" in self._code and name.encode() not in self._code
        return name if is_dropped and self.folder / name in self.libraries else ""

    def release(self) -> str:
        """The tool prints none, but MNN's core holds its release as a string. Empty if that is unclear."""
        strings = (re.findall(rb"\0(\d\.\d+\.\d+)(?=\0)", path.read_bytes()) for path in self.mnn_files)
        found = {text.decode() for texts in strings for text in texts} & set(releases.known())
        return found.pop() if len(found) == 1 else ""
