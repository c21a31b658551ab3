#!/usr/bin/env python3
"""Scores `reel predict` on 500 test digits made to look like photos: enlarged, dark on tinted paper, off-centre,
unevenly lit, grainy, and saved as JPEG. It fails below 95%.

Not part of the test suite: it needs numpy, Pillow and a run that was trained on MNIST.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import REEL
from PIL import Image


def photograph(digit, chance):
    side = int(chance.integers(112, 337))
    height, width = (int(side * chance.uniform(1.2, 2.2)) for _ in range(2))
    top, left = chance.integers(height - side), chance.integers(width - side)
    ink = np.zeros((height, width, 1))
    ink[top : top + side, left : left + side, 0] = np.asarray(digit.resize((side, side), Image.BICUBIC)) / 255
    colours = ink * chance.uniform(0, 90, 3) + (1 - ink) * chance.uniform(210, 255, 3)
    y, x = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    angle = chance.uniform(0, 2 * np.pi)
    light = 0.8 + 0.15 * (x * np.cos(angle) + y * np.sin(angle)) - 0.08 * (x * x + y * y)
    return Image.fromarray((colours * light[..., None] + chance.normal(0, 3, ink.shape)).clip(0, 255).astype(np.uint8))


def main(run):
    chance = np.random.default_rng(0)
    data = json.loads((Path(run) / "settings.json").read_text())["data"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([REEL, "data", "export", data, "--split", "test", "--count", "500", "--out", folder], check=True)
        for file in sorted(Path(folder).glob("test/*/*.png")):
            photograph(Image.open(file), chance).save(file.with_suffix(".jpg"), quality=int(chance.integers(60, 91)))
            file.unlink()
        found = json.loads(subprocess.check_output([REEL, "predict", run, folder, "--json"]))["predictions"]
    right = sum(one["label"] == Path(one["file"]).parent.name for one in found)
    print(f"{right} of {len(found)} right")
    return int(right < 475)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else f"usage: {sys.argv[0]} RUN")
