"""Two models run one after the other, for `chain`. These run in the child process."""

from collections.abc import Mapping

from mobilediag.run_results import HandOver
from mobilediag.runtime.child.stopwatch import Steps, summarise, time_once
from mobilediag.runtime.runs import Array, Device, Port, Stage


def run_for_ports(stage: Stage) -> tuple[list[Port], dict[str, Array]]:
    """The outputs as MNN holds them, and their values."""
    from mobilediag.runtime.child.mnn_runners import ModuleRunner, port, run_once

    runner = ModuleRunner(stage.path, Device())
    runner.prepare(stage.feeds)
    run_once(runner)
    return [port(name, var) for name, var in runner.outputs.items()], runner.results()


def time_hand_overs(
    first: Stage, second: Stage, sources: Mapping[str, str], device: Device, warmup: int, runs: int
) -> list[tuple[HandOver, dict[str, Array]]]:
    """Both ways, with what each computed. `sources` gives the output that feeds each linked input.

    The linked inputs start as zeros, so that only a real hand-over gives the right result.
    """
    from mobilediag.runtime.child.mnn_runners import ModuleRunner, expr, open_runner

    head, tail = open_runner(first.path, device, first.feeds), open_runner(second.path, device, second.feeds)

    def through_host() -> None:
        head.copy_out()
        tail.take_from_host(head, sources)
        tail.copy_in()

    upstream = ModuleRunner(first.path, device)
    downstream = ModuleRunner(second.path, device, upstream.runtime)
    upstream.prepare(first.feeds)
    downstream.prepare(second.feeds)
    downstream.feeds = {name: array for name, array in downstream.feeds.items() if name not in sources}

    def as_variables() -> None:
        downstream.copy_in()
        for name, source in sources.items():
            var, layout = upstream.outputs[source], getattr(expr, downstream.inputs[name].layout)
            packing_differs = (var.data_format == expr.NC4HW4) != (layout == expr.NC4HW4)
            downstream.vars[name] = expr.convert(var, layout) if packing_differs else var

    ways: list[Steps] = [
        {"in": a.copy_in, "first": a.submit, "hand_over": hand_over, "second": b.submit, "out": b.copy_out}
        for a, b, hand_over in ((head, tail, through_host), (upstream, downstream, as_variables))
    ]
    # In turns, so that a busy machine slows both alike.
    laps = [[time_once(steps) for steps in ways] for _ in range(warmup + runs)][warmup:]
    host, shared = (summarise(way) for way in zip(*laps, strict=True))
    return [
        (HandOver("host-copy", host["total"], host["hand_over"]), tail.results()),
        (HandOver("shared-runtime", shared["total"], shared["hand_over"]), downstream.results()),
    ]
