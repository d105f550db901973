"""The lines of an app that keep compiled programs and tuning results from one start to the next."""

from mobilediag.backends.startup.steps import facts_of
from mobilediag.target import ALL_BACKENDS, Target

_STORAGE = {"opencl-buffer": " | MNN_GPU_MEMORY_BUFFER", "opencl-image": " | MNN_GPU_MEMORY_IMAGE"}


def app_code(target: Target) -> str:
    """C++ for the Session API. A backend that tunes nothing has no cache file."""
    lines = ["MNN::ScheduleConfig config;", f"config.type = MNN_FORWARD_{ALL_BACKENDS[target.backend].api};"]
    session = "auto session = net->createSession(config);"
    if not facts_of(target.backend, target.mnn).tunes:
        return "\n".join([*lines, f"{session}  // once, off the main thread"])
    return "\n".join(
        [
            *lines,
            f"config.mode = MNN_GPU_TUNING_WIDE{_STORAGE.get(target.backend, '')};  // _NONE launches no trials",
            "net->setCacheFile(path);  // in the app's cache folder, one for each model and backend",
            session,
            "net->updateCacheFile(session);  // and after each resize",
        ]
    )
