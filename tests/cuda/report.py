"""Gathers what the stages of check-gpu left into one file: report.py FOLDER DEVICE COMMAND [STAGE,RESULT,SECONDS...]"""

import csv
import json
import subprocess
import sys
from pathlib import Path

SETTING = {
    "date": "date -u",
    "commit": "git describe --always --dirty",
    "gpu": "nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader",
    "cpu": "grep -m 1 'model name' /proc/cpuinfo; nproc",
    "compilers": "g++ --version | head -n 1; nvcc --version | tail -n 1",
}
LOG_LINES = 150


def output_of(command):
    done = subprocess.run(command, shell=True, cwd=Path(__file__).parent, capture_output=True, text=True, check=False)
    return done.stdout.strip() or None


def read_figures(path):
    text = path.read_text(errors="replace")
    if path.suffix == ".csv":  # ncu's, between its own messages
        rows = csv.DictReader(line for line in text.splitlines() if line.startswith('"'))
        return [{key: row.get(key) for key in ["Kernel Name", "Metric Value", "Metric Unit"]} for row in rows]
    try:
        return json.loads(text)
    except ValueError:  # the stage was cut short
        return None


def describe_stage(folder, outcome):
    name, result, seconds = outcome.split(",")
    files = sorted(path for path in (folder / name).iterdir() if path.suffix in [".json", ".csv"])
    return {
        "stage": name,
        "result": result,
        "seconds": int(seconds),
        "figures": {path.stem: read_figures(path) for path in files},
        "log": (folder / f"{name}.log").read_text(errors="replace").splitlines()[-LOG_LINES:],
    }


def main(folder, device, command, *outcomes):
    report = {"rehearsal without a GPU": device == "cpu", "command": command}
    report |= {name: output_of(question) for name, question in SETTING.items()}
    report["stages"] = [describe_stage(Path(folder), outcome) for outcome in outcomes]
    (Path(folder) / "report.json").write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
