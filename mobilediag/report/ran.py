"""The first lines of a report on a real run: where it ran, at what precision, and what it leaves unchecked."""

from mobilediag.base.phrases import counted
from mobilediag.report.sheet import Facts
from mobilediag.run_results import Ran
from mobilediag.target import ALL_BACKENDS

_ENGINES = {"package": "the Python package", "tools": "ModuleBasic.out"}


def ran_facts(ran: Ran, api: str = "", threads: int | None = None) -> Facts:
    backend = ALL_BACKENDS[ran.backend].label
    if ran.backend == "cpu":
        backend = "the CPU" + (f" with {counted(threads, 'thread')}" if threads else "")
    engine = f"{ran.mnn or 'of an unknown release'} through {_ENGINES[ran.engine]}" + (f", {api} API" if api else "")
    modes = f"precision {ran.precision}, which here means {'half precision' if ran.half else 'floats'}"
    return [
        ("ran on", f"{backend}, {ran.machine}"),
        ("MNN", engine),
        ("mode", modes + (f"; memory {ran.memory}" if ran.memory != "normal" else "")),
        *([("caveat", f"Not checked: {'; '.join(ran.unchecked)}.")] if ran.unchecked else []),
    ]
