#!/usr/bin/env python3
"""Times the rows of `reel bench` in Reel, PyTorch, LibTorch and JAX, in turns, and prints the ratios.

Run it with a Python that has torch and jax, on a machine that is doing nothing else. Every contender starts from
Reel's weights and batches, and its results are checked against Reel's before it is timed. Compiled peers are kept
under ~/.cache/reel-bench, so the first run takes several minutes more. The exit status is 1 if any contender failed.
"""

import argparse
import contextlib
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import contenders
from contenders import HERE, PEERS, ROOT, Failure, Field, note
from results import Result, as_json, as_markdown

Row = dict[str, Any]
PROGRAM_ROWS = ["program/compile", "program/start/time", "program/start/memory", "program/cnn/memory"]
FAR_BEHIND = 1.5  # a peer this much slower than another sits out the later rounds


def rivals(row: Row, device: str) -> list[str]:
    if row["kind"] in ("op", "train"):
        return ["torch" if row["kind"] == "op" else "tuned"]
    if row["kind"] == "chain":
        return ["torch", "libtorch"] if device == "cpu" else ["torch"]
    if device == "cpu":
        return ["torch", "tuned", "compiled", "libtorch", "jax"]
    return ["graphs", "compiled", "jax"] if row["captured"] else ["torch", "tuned"]


def tolerance(row: Row) -> float:
    """For the relative distance between two results. Frameworks draw different random numbers."""
    if row.get("random"):
        return math.inf
    if row.get("dropout"):
        return 0.4
    if row["kind"] == "train":
        return 0.1
    return {"fp32": 1e-2 if row["kind"] == "step" else 1e-3, "tf32": 2e-2, "bf16": 0.1}[row.get("precision", "fp32")]


def check(ours: list[Any], theirs: list[Any], limit: float) -> None:
    if ours[0] != theirs[0]:
        raise Failure(f"its result has {theirs[0]:.0f} values, and Reel's {ours[0]:.0f}")
    if None in ours or not math.dist(ours[1:], theirs[1:]) / (math.hypot(*ours[1:]) + 1e-30) <= limit:
        raise Failure(f"its result begins {theirs[1:4]}, and Reel's {ours[1:4]}")


@contextlib.contextmanager
def attempt(result: Result, name: str) -> Iterator[None]:
    try:
        yield
    except (Failure, OSError, subprocess.CalledProcessError) as failure:
        result.failures[name] = str(failure)
        result.rounds.pop(name, None)


def race(result: Result, field: Field, options: argparse.Namespace) -> None:
    """A failure of Reel's is raised; a peer's is noted."""
    row = field["reel"].ask(f"load {result.name}")
    peers = [name for name in rivals(row, field.device) if name in options.peers]
    if not peers:
        return
    # The third loss has been through two updates. A whole run is checked by its accuracy, and is its own warm-up.
    expected = [field["reel"].ask("check")["values"] for _ in range(3 if row["kind"] == "step" else 1)]
    for name in peers:
        with attempt(result, name):
            field[name].ask(f"load {json.dumps(row)}")
            for values in expected:
                check(values, field[name].ask("check")["values"], tolerance(row))

    seconds = options.seconds / 20 if row["kind"] == "op" else options.seconds
    counts = {}
    for name in ["reel", *peers]:
        if name not in result.failures:
            with attempt(result, name):
                rough = 1 if row["kind"] == "train" else field[name].ask(f"time 1 {seconds / 3}")["seconds"]
                counts[name] = max(1, int(seconds / 30 / rough))
    for _ in range(options.rounds):
        best = result.best_peer()
        for name, count in counts.items():
            if name in result.failures or (
                best in result.rounds and name != "reel" and min(result.rounds[name]) > FAR_BEHIND * result.median(best)
            ):
                continue
            with attempt(result, name):
                reply = field[name].ask(f"time {count} {0 if row['kind'] == 'train' else seconds}")
                result.rounds.setdefault(name, []).append(reply["seconds"])
                if "accuracy" in reply:
                    result.accuracy[name] = reply["accuracy"]


def compile_seconds(name: str, field: Field, reel: Path) -> float:
    headers, _ = contenders.reel_flags(reel) if name == "reel" else contenders.libtorch_flags()
    start = time.perf_counter()
    contenders.compile_source(HERE / f"programs/{name}_train.cpp", field.folder / "train.o", ["-c", *headers])
    return time.perf_counter() - start


def start_up(name: str, field: Field, reel: Path, unit: str) -> float:
    source, program = HERE / f"programs/{name}_sum.cpp", field.folder / "reel_sum"
    if name == "libtorch":
        program = contenders.libtorch_program(source)
    elif not program.exists():
        headers, libraries = contenders.reel_flags(reel)
        contenders.compile_source(source, program, headers + libraries)
    figures = []
    for _ in range(5):
        start = time.perf_counter()
        status = subprocess.check_output([program], text=True)
        seconds = time.perf_counter() - start
        figures.append(seconds if unit == "seconds" else contenders.peak_bytes(status))
    return sorted(figures)[2]


def training_memory(name: str, field: Field) -> float:
    """The peak of a new process, with glibc's own settings, over 20 steps of the CNN. Its batches count too."""
    row = field["reel"].ask("load step/cnn/50")
    contender = field.start(name, keep_memory=False)
    try:
        contender.ask("load step/cnn/50" if name == "reel" else f"load {json.dumps(row)}")
        contender.ask("time 20 0")
        return contenders.peak_bytes(Path(f"/proc/{contender.process.pid}/status").read_text())
    finally:
        contender.stop()


def measure_program(result: Result, field: Field, options: argparse.Namespace) -> None:
    result.unit = "bytes" if result.name.endswith("memory") else "seconds"
    peers = ["torch", "tuned", "libtorch", "jax"] if "cnn" in result.name else ["libtorch"]
    names = ["reel", *(name for name in peers if name in options.peers)]
    for name in names * (options.rounds if result.name == "program/start/time" else 1):
        with attempt(result, name):
            if "cnn" in result.name:
                figure = training_memory(name, field)
            elif "start" in result.name:
                figure = start_up(name, field, options.reel, result.unit)
            else:
                figure = compile_seconds(name, field, options.reel)
            result.rounds.setdefault(name, []).append(figure)


def compare(field: Field, options: argparse.Namespace) -> tuple[list[Result], dict[str, Any]]:
    listing = field["reel"].ask(" ".join(["list", *(PROGRAM_ROWS if field.device == "cpu" else [])]))
    setting = {"machine": listing["machine"], "device": field.device, "threads": field.threads, "data": listing["data"]}
    for package in ("torch", "jax"):
        with contextlib.suppress(Failure):
            setting[package] = contenders.version(package)
    results = []
    for name in listing["names"]:
        result = Result(name)
        with attempt(result, "reel"):
            (measure_program if name in PROGRAM_ROWS else race)(result, field, options)
        if result.rounds or result.failures:
            results.append(result)
            if result.failures or not name.startswith("op/"):
                note(f"{name}: " + ", ".join(f"{n} {result.cell(n)}" for n in (*result.rounds, *result.failures)))
    return results, setting | {"rounds": options.rounds}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--reel", type=Path, default=ROOT / "build/bin/reel", help="the command, in its build folder")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--data", help="as for reel bench")
    parser.add_argument("--filter", help="as for reel bench; there is also the group program")
    parser.add_argument("--peers", type=lambda text: text.split(","), default=PEERS, help=f"some of {','.join(PEERS)}")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each contender; default 3")
    parser.add_argument(
        "--seconds", type=float, default=0.3, help="a turn's length, a twentieth for an op; default 0.3"
    )
    parser.add_argument("--threads", type=int, help="all contenders are held to this many cores; default all")
    parser.add_argument("--worst", type=int, default=15, help="op rows to show; default 15")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure there")
    options = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    options.threads = cores if options.threads is None else options.threads
    if unknown := set(options.peers) - set(PEERS):
        parser.error(f"there is no peer named {min(unknown)}; choose from {','.join(PEERS)}")
    if options.rounds < 1 or not options.seconds > 0 or not 1 <= options.threads <= cores:
        parser.error(f"--rounds and --seconds must be positive, and --threads from 1 to {cores}")
    if options.device.partition(":")[0] not in ("cpu", "cuda"):
        parser.error("--device is cpu, cuda or cuda:N")
    if not options.reel.is_file():
        parser.error(f"there is no {options.reel}: build it with ./run devices, or name it with --reel")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")
    return options


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the clean-up below runs
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])  # JAX has no setting for its threads
    command = [str(options.reel.resolve()), "bench"]
    command += [f"--{flag}={value}" for flag in ("data", "filter") if (value := getattr(options, flag))]
    with tempfile.TemporaryDirectory(prefix="reel-bench-") as folder:
        field = Field(command, options.device, options.threads, Path(folder))
        try:
            results, setting = compare(field, options)
        except Failure as failure:
            sys.exit(f"cannot run reel bench: {failure}")
        finally:
            field.stop()
    if not results:
        sys.exit("none of the chosen peers has a row that the filter picks")
    print(as_markdown(results, setting, options.worst))
    if options.json:
        options.json.write_text(json.dumps(as_json(results, setting), indent=1) + "\n")
    return int(any(result.failures for result in results))


if __name__ == "__main__":
    sys.exit(main())
