"""Inner tensors of a .mnn model from one real run. Runs in the child process."""

from collections.abc import Sequence

from mobilediag.runtime.runs import Array, Device, Feeds


def inner_tensors(path: str, feeds: Feeds, names: Sequence[str], device: Device | None = None) -> dict[str, Array]:
    from mobilediag.runtime.child.mnn_runners import ModuleRunner, run_once

    module = ModuleRunner(path, device or Device(), outputs=names)
    module.prepare(feeds)
    run_once(module)
    return module.results()
