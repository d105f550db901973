"""The lines of an app that set up the target, and keep what was compiled and tuned from one start to the next."""

from collections.abc import Iterator

from mobilediag.backends.startup.steps import facts_of
from mobilediag.target import ALL_BACKENDS, Target

_STORAGE = {"opencl-buffer": " | MNN_GPU_MEMORY_BUFFER", "opencl-image": " | MNN_GPU_MEMORY_IMAGE"}


def app_code(target: Target) -> str:
    """C++ for the Session API. A backend that tunes nothing has no cache file."""
    lines = ["MNN::ScheduleConfig config;", f"config.type = MNN_FORWARD_{ALL_BACKENDS[target.backend].api};"]
    lines += _modes(target)
    session = "auto session = net->createSession(config);"
    if not facts_of(target.backend, target.mnn).tunes:
        return "\n".join([*lines, "// Once, off the main thread", session])
    return "\n".join(
        [
            *lines,
            "// MNN_GPU_TUNING_NONE launches no trials",
            f"config.mode = MNN_GPU_TUNING_WIDE{_STORAGE.get(target.backend, '')};",
            "// In the app's cache folder, one file for each model and backend",
            "net->setCacheFile(path);",
            session,
            "// Here, and after each resize",
            "net->updateCacheFile(session);",
        ]
    )


def _modes(target: Target) -> Iterator[str]:
    """Without them the app would run at MNN's defaults, which the scan didn't judge."""
    if modes := {name: mode for name, mode in target.changed_modes.items() if name != "converter"}:
        yield "MNN::BackendConfig modes;"
        yield from (
            f"modes.{name} = MNN::BackendConfig::{name.title()}_{mode.title()};" for name, mode in modes.items()
        )
        yield "config.backendConfig = &modes;"
