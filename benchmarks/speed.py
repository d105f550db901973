"""Times whole commands side by side, with peak memory. Prints the tables of docs/speed.md.

usage: python benchmarks/speed.py [--work FOLDER] [--runs N] [SECTION...]

The work folder gets about 3 GB of models, and a virtual environment with the peers. Keep it to skip that next time.
This process stays small on purpose: a child's peak memory starts from its parent's.
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
SAMPLES = HERE.parent / "sample_models"
CLI = [str(Path(sys.executable).parent / "mobilediag")]
BACKENDS = ("metal", "opencl-image", "opencl-buffer", "vulkan", "vulkan-buffer", "cpu")
CONVERT_AND_TRACE = """
import sys
from mobilediag.runtime.child import mnn_calls
mnn_calls.convert(sys.argv[1], "traced.mnn", [])
mnn_calls.trace("traced.mnn", {"pixel_values": (1, 3, 224, 224)} if "vit" in sys.argv[1] else {}, None)
"""
SAVE_FEEDS = """
import sys, numpy, mobilediag
inputs = mobilediag.scan(sys.argv[1]).inputs
numpy.savez("feeds.npz", **{each.name: numpy.ones(each.shape, each.dtype) for each in inputs})
"""
CONVERT_AND_RUN = """
import sys, numpy
from mobilediag.formats.onnx.partial_import import allow_partial_onnx
allow_partial_onnx()  # neither runtime needs the onnx package, whose import would flatter us
from mobilediag.runtime.child import mnn_calls, onnx_calls
feeds = dict(numpy.load("feeds.npz"))
mnn_calls.convert(sys.argv[1], "ran.mnn", [])
mnn_calls.run("ran.mnn", feeds)
onnx_calls.run(sys.argv[1], feeds, [], False)
"""
API_CALL = """
import sys, time, mobilediag
times = []
for _ in range(3):
    start = time.perf_counter()
    mobilediag.{call}
    times.append(time.perf_counter() - start)
print(min(times))
"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float


def run_once(command: list[str], allowed: tuple[int, ...]) -> Timing:
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        said = errors.read().decode(errors="replace")
    if child.returncode not in allowed or "Traceback" in said:
        sys.exit(f"{command} failed with {child.returncode}:\n{said[-2000:]}")
    return Timing(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def side_by_side(commands: dict[str, list[str]], runs: int, allowed: tuple[int, ...] = (0, 1)) -> dict[str, Timing]:
    """Medians of rounds in which the commands take turns, after one round to warm the caches."""
    rounds = [{name: run_once(command, allowed) for name, command in commands.items()} for _ in range(runs + 1)][1:]
    return {name: Timing(*map(statistics.median, zip(*(r[name] for r in rounds), strict=True))) for name in commands}


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def peers_python() -> str:
    python = str(Path("peers/bin/python").absolute())
    if not os.path.exists(python):
        subprocess.run([sys.executable, "-m", "venv", "peers"], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "onnx-doctor", "onnx-tool", "onnxruntime"], check=True)
    return python


def peers(runs: int) -> None:
    """Under each backend stands how many times as fast as the faster peer a scan for it is."""
    python = peers_python()
    header("Model", "Faster peer", "Seconds", "MB", *BACKENDS)
    for name in ("swin_t", "vit_base", "rtdetr", "segformer_b0", "llama_gqa", "mobilenet_v2"):
        model = f"{name}.onnx"
        others = {
            "onnx-doctor": [python.replace("bin/python", "bin/onnx-doctor"), "check", model],
            "MNN: convert and trace": [sys.executable, "-c", CONVERT_AND_TRACE, model],
        }
        timings = side_by_side(others | {each: [*CLI, "scan", model, "--backend", each] for each in BACKENDS}, runs)
        faster = min(others, key=lambda label: timings[label].seconds)
        seconds, megabytes = timings[faster]
        ours = (
            f"{seconds / t.seconds:.1f}x ({t.seconds:.2f} s, {t.megabytes:.0f} MB)" for t in map(timings.get, BACKENDS)
        )
        row(name, faster, f"{seconds:.2f}", f"{megabytes:,.0f}", *ours)


def other_peers(runs: int) -> None:
    python, model = peers_python(), "swin_t.onnx"
    commands = {
        "`mobilediag scan`": [*CLI, "scan", model],
        "onnx-tool": [python, "-m", "onnx_tool", "-i", model],
        "onnxruntime's checker": [python, "-m", "onnxruntime.tools.check_onnx_model_mobile_usability", model],
    }
    header("Command, on swin_t", "Seconds", "MB", "Time, to ours", "Memory, to ours")
    timings = side_by_side(commands, runs)
    ours = timings["`mobilediag scan`"]
    for label, (seconds, megabytes) in timings.items():
        ratios = f"{seconds / ours.seconds:.1f}x", f"{megabytes / ours.megabytes:.1f}x"
        row(label, f"{seconds:.2f}", f"{megabytes:,.0f}", *ratios)


def running(runs: int) -> None:
    """`fix` gets the model as it is, and the others one that passes."""
    header("Model", "Convert and run on both", "`verify`", "`fix`", "`verify`, to the first", "`fix`, to `verify`")
    for name, needs_fix in (("swin_t", False), ("mobilenet_v2", False), ("decoder_8", True)):
        fix = [*CLI, "fix", f"{name}.onnx", "-o"]
        passing = "passing.onnx" if needs_fix else f"{name}.onnx"
        if needs_fix:
            run_once([*fix, passing], (0,))
        subprocess.run([sys.executable, "-c", SAVE_FEEDS, passing], check=True)
        verify = [*CLI, "verify", passing]
        commands = {
            "bare": [sys.executable, "-c", CONVERT_AND_RUN, passing],
            "verify": verify,
            "fix": [*fix, "fixed.onnx"],
        }
        bare, verifying, fixing = (timing.seconds for timing in side_by_side(commands, runs, allowed=(0,)).values())
        seconds = (f"{each:.2f} s" for each in (bare, verifying, fixing))
        row(name, *seconds, f"{verifying / bare:.1f}x", f"{fixing / verifying:.1f}x")


def scaling(runs: int) -> None:
    header("Command", "From", "To", "Seconds", "MB", "Time", "Memory")
    nodes = {"5,000 nodes": "chain_5000.onnx", "50,000 nodes": "chain_50000.onnx"}
    comparisons = [
        ("scan", [], nodes),
        ("fix", ["-o", "fixed.onnx", "--no-proof"], nodes),
        ("scan", [], {"a decoder of 8 layers": "decoder_8.onnx", "80 layers": "decoder_80.onnx"}),
        ("scan", [], {"the same with 21 MB of weights": "decoder_8.onnx", "295 MB": "decoder_8_wide.onnx"}),
        ("scan", [], {"0.5 MB of weights": "weights_small.onnx", "2 GB": "weights_2gb.onnx"}),
        ("scan", [], {"10 regions": "tile_10.onnx", "a billion": "tile_1e9.onnx"}),
    ]
    for command, options, models in comparisons:
        timings = side_by_side({label: [*CLI, command, model, *options] for label, model in models.items()}, runs)
        small, large = timings.values()
        row(
            f"`{' '.join([command, *(option for option in options if option.startswith('--'))])}`",
            *timings,
            f"{small.seconds:.2f} to {large.seconds:.2f}",
            f"{small.megabytes:,.0f} to {large.megabytes:,.0f}",
            f"{large.seconds / small.seconds:.1f}x",
            f"{large.megabytes / small.megabytes:.1f}x",
        )


def reports(runs: int) -> None:
    header("Model", "`scan`", "With `--matrix --html`", "Time, to the first")
    for name in ("mobilenet_v2", "vit_base", "swin_t", "rtdetr", "chain_5000", "chain_50000"):
        scan = [*CLI, "scan", f"{name}.onnx"]
        plain, full = side_by_side({"plain": scan, "full": [*scan, "--matrix", "--html", "report.html"]}, runs).values()
        row(name, f"{plain.seconds:.2f} s", f"{full.seconds:.2f} s", f"{full.seconds / plain.seconds:.1f}x")


def commands(runs: int) -> None:
    header("Command", "Seconds", "MB", "Time, to the first", "Seconds through the API, once imported")
    healthy, encoder, decoder = (f"{SAMPLES / name}.onnx" for name in ("healthy", "runtime/encoder", "runtime/decoder"))
    calls = {
        "scan swin_t.onnx": "scan('swin_t.onnx')",
        **{f"scan swin_t.onnx --format {name}": "" for name in ("json", "sarif", "github", "markdown")},
        "scan swin_t.onnx --mnn 3.6.1": "scan('swin_t.onnx', mnn='3.6.1')",
        "scan swin_t.onnx --backend vulkan": "scan('swin_t.onnx', backend='vulkan')",
        "scan swin_t.onnx --matrix": "scan('swin_t.onnx', matrix=True)",
        "scan swin_t.onnx --html report.html": "",
        "scan swin_t.onnx --measure": "scan('swin_t.onnx', measure=True)",
        "scan swin_t.mnn": "scan('swin_t.mnn')",
        "scan affine_warp.onnx": "scan('affine_warp.onnx')",
        "fix affine_warp.onnx -o fixed.onnx": "fix('affine_warp.onnx', 'fixed.onnx')",
        "diff swin_t.onnx vit_base.onnx": "diff('swin_t.onnx', 'vit_base.onnx')",
        "verify swin_t.onnx": "verify('swin_t.onnx')",
        f"verify {healthy}": f"verify({healthy!r})",
        f"profile {healthy}": f"profile({healthy!r})",
        f"chain {encoder} {decoder}": f"chain({encoder!r}, {decoder!r})",
        "rules": "",
        "--help": "",
    }
    timings = side_by_side({line: [*CLI, *line.split()] for line in calls}, runs)
    first = next(iter(timings.values()))
    for line, (seconds, megabytes) in timings.items():
        script = [sys.executable, "-c", API_CALL.format(call=calls[line])]
        api = f"{float(subprocess.check_output(script)):.2f}" if calls[line] else ""
        shown = line.replace(f"{SAMPLES}{os.sep}", "")
        row(f"`{shown}`", f"{seconds:.2f}", f"{megabytes:,.0f}", f"{seconds / first.seconds:.1f}x", api)


def main() -> None:
    sections = {section.__name__: section for section in (peers, other_peers, scaling, reports, running, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--work", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # pip compiled the peers when it installed them, and an editable install may not have been.
    subprocess.run([sys.executable, "-m", "compileall", "-q", str(HERE.parent / "mobilediag")], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).absolute()
        work.mkdir(exist_ok=True)
        if not (work / "weights_2gb.onnx").exists():
            subprocess.run([sys.executable, str(HERE / "speed_models.py"), str(work)], check=True)
        os.chdir(work)
        print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
        for name in options.sections:
            sections[name](options.runs)


if __name__ == "__main__":
    main()
