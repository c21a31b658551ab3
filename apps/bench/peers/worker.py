"""What every contender in Python shares.

A contender is a process that reads one order a line and answers each with one JSON object, {"error": ...} if it fails:

    load JSON            make the row that Reel described; the files it names are .npy, in the folder given at the start
    check                do one repetition; "values" is the result's size, then some sixty of its values
    time COUNT SECONDS   time COUNT repetitions, again and again for SECONDS; "seconds" is the median for one

A network is a list of words, which take the parameters in order:

    same, valid              a convolution with a bias, with or without padding
    stem                     a padded convolution, batch norm and ReLU
    block, halving_block     a residual block; the second has stride 2 and a 1x1 convolution beside it
    tokens                   a dense layer on each row of the image, plus the row's position
    encoder                  a transformer layer with 4 heads, GELU, and layer norm before each half
    linear, relu, sigmoid, pool, flatten, dropout, mean_pixel, mean_token
"""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Row = dict[str, Any]
HEADS = 4


@dataclass
class Work:
    run: Callable[[], Any]
    figures: Callable[[], dict[str, float]] = dict


class Files:
    """The arrays that Reel has written."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.npy").exists()

    def __getitem__(self, name: str) -> np.ndarray:
        return np.load(self.folder / f"{name}.npy")

    def parameters(self, row: Row) -> list[np.ndarray]:
        return [
            self[name] for name in itertools.takewhile(self.has, (f"{row['network']}.{i}" for i in itertools.count()))
        ]

    def batches(self, row: Row) -> list[tuple[np.ndarray, np.ndarray]]:
        inputs, targets, size = self[f"{row['data']}.inputs"], self[f"{row['data']}.targets"], row["batch_size"]
        return [(inputs[i : i + size], targets[i : i + size]) for i in range(0, len(inputs) - size + 1, size)]


def median_seconds(run: Callable[[], Any], finish: Callable[[Any], Any], count: int, seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(count - 1):
            run()
        finish(run())
        times.append((time.perf_counter() - start) / count)
    return statistics.median(times)


def serve(load: Callable[[Row], Work], finish: Callable[[Any], Any], to_numpy: Callable[[Any], np.ndarray]) -> None:
    """`finish` waits until a result has been computed."""
    answers, sys.stdout = sys.stdout, sys.stderr
    work: Work | None = None
    for line in sys.stdin:
        order, _, rest = line.strip().partition(" ")
        reply: dict[str, Any] = {}
        try:
            if order == "load":
                work = None  # frees the last row first
                work = load(json.loads(rest))
            elif work is None:
                reply = {"error": "no row is loaded"}
            elif order == "check":
                values = to_numpy(work.run()).reshape(-1)
                reply = {"values": [values.size, *values[:: (values.size // 61) | 1].astype(float).tolist()]}
            else:
                count, seconds = rest.split()
                reply = {"seconds": median_seconds(work.run, finish, int(count), float(seconds)), **work.figures()}
        except Exception as error:  # noqa: BLE001 - whatever a peer raises is reported, and the next row goes on
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=answers, flush=True)
