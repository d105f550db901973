"""The backend and release that a model is judged for."""

from dataclasses import dataclass

from mobilediag.base.phrases import listed
from mobilediag.errors import MobilediagError
from mobilediag.target import releases

BACKENDS = {"metal": "Metal", "opencl-image": "OpenCL image", "opencl-buffer": "OpenCL buffer", "vulkan": "Vulkan"}


@dataclass(frozen=True)
class Target:
    backend: str
    mnn: str
    pinned: bool = True  # False when the user named no release, so the app may link any

    @property
    def label(self) -> str:
        return BACKENDS[self.backend]

    @property
    def judged_releases(self) -> tuple[str, ...]:
        return (self.mnn,) if self.pinned else releases.known()


def parse_target(backend: str = "metal", mnn: str | None = None) -> tuple[Target, list[str]]:
    """The target for options as typed, with any notices about how they were taken."""
    name = backend.strip().lower().replace("_", "-")
    name = "opencl-image" if name == "opencl" else name
    if name not in BACKENDS:
        raise MobilediagError(f"unknown backend {backend!r}; the backends are {listed(list(BACKENDS))}")
    if mnn is None:
        return Target(name, releases.newest(), pinned=False), []
    release, notice = releases.resolve(mnn)
    return Target(name, release), [notice] if notice else []
