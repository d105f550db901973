"""Plays ModuleBasic.out on the wheel's CPU backend, with the real one's arguments, files and habits.

Settings: `backends` (the forward types that it has), `text_only` (as before 3.5.0), `logcat` (prints nothing), and
`fault`, which spares the engine's own model of one op: hang, crash, refuse, cut or wrong.
"""

import json
import os
import sys
import time
from pathlib import Path

SETTINGS = json.loads(Path(os.environ["STAND_INS"]).read_text(encoding="utf-8"))


def main(model, folder, mask, backend, runs, mode, modes, cache):
    if SETTINGS.get("logcat"):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    if int(backend) not in SETTINGS.get("backends", [0, 3, 7]) or os.path.exists(cache):
        os.abort()
    import numpy as np
    from MNN import expr, nn

    Path(cache).touch()
    Path(SETTINGS["calls"]).with_name("tool-call").write_text(f"{os.getpid()} {backend} {mode} {modes}", "utf-8")
    print(f"Use extra forward type: {backend}\nmain, 362, cost time: 0.228000 ms")
    if int(mask) & 128:
        inputs, names = expr.load_as_list(f"{folder}/input.mnn"), expr.load_as_list(f"{folder}/output.mnn")
        names = [var.name for var in names]
    else:
        inputs, names = [], json.loads(Path(folder, "input.json").read_text(encoding="utf-8"))["outputs"]
    fault = SETTINGS.get("fault") if os.path.getsize(model) > 320 else None
    if fault == "hang":
        Path(SETTINGS["calls"]).with_name("hanging").touch()
        time.sleep(100)
    if fault == "crash":
        os.abort()
    print("Run for 0 time")
    if fault == "refuse":
        print("Compute Shape Error for somewhere\nError in forward")
        return
    results = nn.load_module_from_file(model, [var.name for var in inputs], names).forward(inputs)
    saved = []
    for index, (name, var) in enumerate(zip(names, results, strict=True)):
        plain = expr.convert(var, expr.NCHW) if var.data_format == expr.NC4HW4 else var
        array = np.array(plain.read() if var.size else [], np.float32).reshape(var.shape) + (fault == "wrong")
        array = np.asarray(array, np.float32)
        saved.append(expr.const(array.ctypes.data, list(array.shape), expr.NCHW, expr.float))
        saved[-1].name = name
        if not array.size:
            print(f"skip checking value for zero content tensor {name}")
        elif os.path.exists(f"{folder}/{index}.txt"):
            print(f"before compare {name}: ({''.join(f'{size}, ' for size in array.shape)})")
        if os.path.isdir("output") and not os.path.isdir(file := f"output/0_{index}.txt"):
            Path(file).write_text("".join(f"{value:g}\n" for value in array.flat), encoding="utf-8")
    if not SETTINGS.get("text_only"):
        expr.save(saved, "output/output.mnn")
    for file in filter(Path.is_file, Path("output").iterdir()) if fault == "cut" else ():
        os.truncate(file, file.stat().st_size // 2)
    if int(runs):
        print("Avg= 2.000000 ms, min= 1.000000 ms, max= 4.000000 ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
