"""What the report of `profile` says."""

from mobilediag.base.phrases import counted
from mobilediag.report.answers.timing import profile_answers
from mobilediag.report.ran import ran_facts
from mobilediag.report.sheet import (
    Cell,
    Sheet,
    Table,
    bar,
    input_facts,
    milliseconds,
    ms_text,
    name,
    number,
    timing_cells,
)
from mobilediag.run_results import ProfileResult, Timing, ToolTiming


def sheet(result: ProfileResult) -> Sheet:
    total = result.steady["total"]
    run_time = f"{ms_text(total.mean if isinstance(total, ToolTiming) else total.median)} ms"
    headline = f"A run takes {run_time} on MNN"
    if result.onnxruntime:
        headline += f", and {ms_text(result.onnxruntime.median)} ms on onnxruntime's CPU backend"
    facts = [
        *ran_facts(result.ran, result.api, result.threads),
        *input_facts(result.inputs, result.free_axes, result.notices),
    ]
    tables = [_startup(result), *_steady(result), *(_shares(result) if result.commands else [])]
    return Sheet(
        "profile",
        profile_answers(result, run_time),
        result.path,
        f"{headline}.",
        facts,
        tables=[table for table in tables if table.rows],
    )


def _phase(key: str) -> Cell:
    return Cell(key.replace("_", " "))


def _startup(result: ProfileResult) -> Table:
    runtimes = {"MNN": result.startup_ms} | (
        {"onnxruntime": result.onnxruntime_startup_ms} if result.onnxruntime else {}
    )
    rows = [[_phase(key), *(milliseconds(times.get(key)) for times in runtimes.values())] for key in result.startup_ms]
    note = "A Module creates and resizes its sessions while it loads and first runs." if result.api == "Module" else ""
    return Table("Start-up, in ms", ["phase", *runtimes], rows, note, leads=True)


def _steady(result: ProfileResult) -> list[Table]:
    timings = result.steady | ({"onnxruntime": result.onnxruntime} if result.onnxruntime else {})
    rows = [[_phase(key), *timing_cells(timing)] for key, timing in timings.items() if isinstance(timing, Timing)]
    header = "phase", "median", "p10", "p90"
    note = f"{counted(result.runs, 'run')} after {result.warmup:,} to warm up. "
    if isinstance(total := result.steady["total"], ToolTiming):
        row = [_phase("total"), *map(milliseconds, (total.mean, total.min, total.max))]
        note += "ModuleBasic.out times a run with the wait for the device, but without copying the outputs."
        return [
            Table("Steady state, in ms", ("phase", "mean", "min", "max"), [row], note),
            Table("Beside it, in ms", header, rows),
        ]
    note += (
        "The CPU computes during submit; on a GPU submit only queues the work, and its time shows up as wait."
        if result.backend == "cpu"
        else "Submit only queues the work, so the GPU's time is submit and wait together."
    )
    return [Table("Steady state, in ms", header, rows, note)]


def _shares(result: ProfileResult) -> list[Table]:
    op_types = {command.nodes[0]: command.op_type for command in result.commands if command.nodes}
    by_type = [(Cell(s.name), number(s.commands), milliseconds(s.ms), bar(s.share)) for s in result.by_type]
    by_node = [(name(s.name), Cell(op_types.get(s.name, "")), milliseconds(s.ms), bar(s.share)) for s in result.by_node]
    moves = [
        (
            name((*c.nodes, "")[0]), Cell(c.op_type), Cell(c.type), number(c.regions or None), milliseconds(c.ms),
            number(c.share, ".1%"), name(c.mnn_name),
        )
        for c in sorted(result.commands, key=lambda command: -command.ms)
        if c.type in ("Raster", "Loop")
    ]  # fmt: skip
    return [
        Table("Time by MNN op", ("op", "commands", "ms", "share"), by_type, "Each command is timed on its own.", 8),
        Table("Time by node", ("node", "op", "ms", "share"), by_node, most=8),
        Table("Rasters and Loops", ("made by", "op", "kind", "regions", "ms", "share", "in MNN's log"), moves, most=5),
    ]
