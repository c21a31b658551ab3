"""Runs the reel command as a user would, in a folder and with a cache of its own."""

import csv
import json
import os
import struct
import subprocess
import tempfile
import time
import unittest
import zlib
from pathlib import Path

HERE = Path(__file__).resolve().parent
REEL = str(Path(os.environ.get("REEL", HERE / "../../build/bin/reel")).resolve())
SAMPLE = HERE / "../../data/sample"
BARS = HERE / "version-1/bars.csv"


def words(arguments):
    """A string stands for its words, and a Path or a list for itself."""
    for argument in arguments:
        if isinstance(argument, str):
            yield from argument.split()
        else:
            yield from argument if isinstance(argument, list) else [str(argument)]


def write_png(path, rows):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", len(rows[0]), len(rows), 8, 0, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + bytes(row) for row in rows))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b""))


def read_tensors(path):
    """The shape and the values of each float32 tensor of a safetensors file."""
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    tensors = {}
    for name, entry in json.loads(raw[8:start]).items():
        if entry.get("dtype") == "F32":
            first, last = entry["data_offsets"]
            tensors[name] = entry["shape"], memoryview(raw[start + first : start + last]).cast("f")
    return tensors


def read_csv(path):
    with path.open(newline="", errors="surrogateescape") as file:
        return list(csv.DictReader(file))


class Case(unittest.TestCase):
    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory()))
        # No test sees a GPU, a proxy or a real mirror.
        self.env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | {
            "XDG_CACHE_HOME": str(self.dir / "cache"),
            "REEL_MIRROR": (self.dir / "no-mirror").as_uri(),
            "CUDA_VISIBLE_DEVICES": "",
            "OMP_NUM_THREADS": "2",
        }

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [REEL, *words(arguments)]
        process = subprocess.Popen(command, cwd=self.dir, env=self.env, text=True, errors="surrogateescape", **pipes)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def reel(self, *arguments, status=0, **options):
        """Gives standard output and standard error."""
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=600)
        self.assertEqual(process.returncode, status, err)
        return out, err

    def json(self, *arguments):
        return json.loads(self.reel(*arguments, "--json")[0], parse_constant=self.fail)

    def refused(self, status, arguments, *parts, **options):
        """The command prints no result, and ends with one message that holds all of `parts`."""
        out, err = self.reel(arguments, status=status, **options)
        self.assertFalse(out)
        self.assertEqual([line for line in err.splitlines() if line.startswith("reel: ")], err.splitlines()[-1:])
        for part in parts:
            self.assertIn(part, err.splitlines()[-1])
        return err

    def wait_for_step(self, process, run, step):
        metrics = self.dir / run / "metrics.csv"
        deadline = time.monotonic() + 300
        while process.poll() is None and not (metrics.exists() and metrics.read_bytes().count(b"\n") > step):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.001)

    def assert_same_files(self, run, other, *names):
        for name in names:
            self.assertTrue((self.dir / run / name).read_bytes() == (self.dir / other / name).read_bytes(), name)
