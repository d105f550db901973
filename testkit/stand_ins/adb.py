"""Plays adb, with a folder for the phone. As on a real one, a command goes on running when its client is killed.

Settings: `devices` (serial and state), `abis`, `full` (no room), `chatter` (what each shell prints first), and
`unplug_at` (the cable is pulled at the first call that holds this text).
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

FILE = Path(os.environ["STAND_INS"])
SETTINGS = json.loads(FILE.read_text(encoding="utf-8"))
DEVICES = SETTINGS.get("devices", [["R58M", "device"]])


def on_phone(text):
    return text.replace("/data/local/tmp", SETTINGS["phone"])


def shell(script):
    abis = SETTINGS.get("abis", "arm64-v8a,armeabi-v7a")
    getprop = f'getprop() {{ case "$1" in *abilist) echo {abis};; *model) echo "Pixel 8";; esac; }}; '
    print(SETTINGS.get("chatter", ""), end="", flush=True)
    subprocess.run(["sh", "-c", getprop + on_phone(script)], cwd=SETTINGS["phone"], check=False)


def copy(source, target):
    if target.is_dir():
        target /= source.name
    if source.is_file():
        shutil.copyfile(source, target)  # without the permission to execute
    for file in filter(Path.is_file, source.rglob("*")):  # and without empty folders
        (target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target / file.relative_to(source))


def main(arguments):
    with open(SETTINGS["calls"], "a", encoding="utf-8") as calls:
        print(json.dumps(arguments), file=calls)
    if arguments == ["devices"]:
        print("* daemon started successfully", "List of devices attached", *map("\t".join, DEVICES), "", sep="\r\n")
        return
    _, serial, command, *rest = arguments
    if [serial, "device"] not in DEVICES:
        sys.exit(f"adb: device '{serial}' not found")
    if SETTINGS.get("unplug_at") and SETTINGS["unplug_at"] in " ".join(arguments):
        FILE.write_text(json.dumps(SETTINGS | {"devices": []}), encoding="utf-8")
        sys.exit(0 if command == "shell" else "adb: error: failed to read copy response")
    if command == "shell":
        shell(" ".join(rest))
    elif command == "push" and SETTINGS.get("full"):
        sys.exit(f"adb: error: failed to copy '{rest[0]}' to '{rest[1]}': remote write failed: No space left on device")
    else:
        copy(*(Path(on_phone(path)) for path in rest))


if __name__ == "__main__":
    main(sys.argv[1:])
