#!/usr/bin/env python3
"""Asks PyTorch what each row of table/ should give, in the format that cases.h describes.

reference.py                               rewrites reference.txt
reference.py --live build/bin/test_ops     runs that program on thousands of fresh cases
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import torch
from draw import KINDS, Draw
from table import ROWS

STORED = {"smooth": 1, "plain": 2, "dtypes": 3, "special": 1, "empty": 1, "misuse": 2}
REFUSALS = (RuntimeError, IndexError, ValueError, TypeError, AssertionError, ZeroDivisionError)


def tensors_in(value):
    return [x for x in (value if isinstance(value, list | tuple) else [value]) if isinstance(x, torch.Tensor)]


def upstream(output, k):
    return (((7 * torch.arange(output.numel()) + 3 * k) % 11 - 4) / 4).to(output.dtype).reshape(output.shape)


def evaluate(row, arguments, differentiate=False, widen=False):
    """The outputs, and the gradients of the floating-point arguments: NaN for one that gets none."""
    floats = []

    def prepared(name, value):
        if isinstance(value, list):
            return [prepared(name, each) for each in value]
        if not isinstance(value, torch.Tensor) or not value.is_floating_point():
            return value
        value = value.float() if widen and value.element_size() == 2 else value.clone()
        floats.append(value.requires_grad_(differentiate and name not in row.constant))
        return value

    ready = {name: prepared(name, value) for name, value in arguments.items()}
    named = {name: value for name, value in ready.items() if len(name) > 1 and value is not None}
    result = row.function(*(value for name, value in ready.items() if len(name) == 1), **named)
    outputs = tensors_in(torch.tensor(result) if isinstance(result, bool) else result)
    terms = [(output * upstream(output, k)).sum() for k, output in enumerate(outputs) if output.requires_grad]
    if not terms:
        return outputs, []
    try:
        sum(terms).backward()
    except RuntimeError:  # an op that PyTorch cannot differentiate
        return outputs, []
    return outputs, [torch.full_like(x, torch.nan) if x.grad is None else x.grad for x in floats]


def written(name, value):
    if isinstance(value, torch.Tensor):
        digits = 11 if value.dtype == torch.float64 else 7
        values = (f"{x:.{digits}g}" if isinstance(x, float) else str(int(x)) for x in value.flatten().tolist())
        dtype = str(getattr(value, "written_as", value.dtype)).removeprefix("torch.")
        return " ".join([f"{name}={dtype}[{','.join(map(str, value.shape))}]", *values])
    if tensors_in(value):
        return " | ".join(written(name, each) for each in value)
    words = [] if value is None else value if isinstance(value, list) else [value]
    return f"{name}={' '.join(str(word).removeprefix('torch.') for word in words)}"


def line_for(name, kind, arguments):
    """None if the arguments do not make a case of that kind."""
    row = ROWS[name]
    inputs = [x for value in arguments.values() for x in tensors_in(value)]
    try:
        outputs, gradients = evaluate(row, arguments, differentiate=kind != "special")
    except REFUSALS:
        if kind != "misuse":
            return None
        outputs, gradients = [], []
    else:
        if kind == "misuse" or not outputs or (kind == "empty" and all(x.numel() for x in inputs + outputs)):
            return None
        if kind == "smooth" and not all(x.isfinite().all() for x in outputs) and not name.startswith("empty"):
            return None
        if any(x.is_floating_point() and x.element_size() == 2 for x in inputs):
            # PyTorch's own 16-bit results carry its rounding at each step.
            exact = evaluate(row, arguments, differentiate=True, widen=True)
            outputs = [a.to(b.dtype) for a, b in zip(exact[0], outputs, strict=True)]
            gradients = [a.to(b.dtype) for a, b in zip(exact[1], gradients, strict=True)]
    if name.startswith("empty"):
        outputs = [torch.zeros_like(x) for x in outputs]
    fields = [*arguments.items(), *(("out", x) for x in outputs), *(("grad", x) for x in gradients)]
    return " | ".join([f"{name} {kind}", *(written(*field) for field in fields)]).replace("  ", " ")


def drawn_line(name, kind, seed):
    for attempt in range(30):
        d = Draw(f"{seed} {name} {kind} {attempt}", kind)
        arguments = ROWS[name].arguments(d)
        if kind == "misuse":
            arguments = d.spoil(arguments) if line_for(name, "plain", arguments) else None
        if arguments and (line := line_for(name, kind, arguments)):
            return line
    return None


def lines(counts, seed, names):
    yield f"# Written by reference.py with PyTorch {torch.__version__}."
    for name in names:
        row = ROWS[name]
        torch.manual_seed(0)
        wanted = [(kind, i) for kind, n in counts.items() if kind not in row.without for i in range(n * row.weight)]
        drawn = (drawn_line(name, kind, f"{seed} {i}") for kind, i in wanted)
        yield from filter(None, dict.fromkeys([*drawn, *(line_for(name, "dtypes", each) for each in row.fixed)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--live", metavar="TEST_OPS", help="the test program to run on fresh cases")
    parser.add_argument("--count", type=int, default=8, help="live cases for each row and kind")
    parser.add_argument("--seed", type=int, default=1, help="of the live cases")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW", help="only these, live")
    parser.add_argument("--keep", type=Path, help="leave the live cases in this file, for REEL_OP_CASES")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    if not options.live:
        Path(__file__).with_suffix(".txt").write_text("\n".join(lines(STORED, 0, ROWS)) + "\n")
        return 0
    counts = dict.fromkeys(KINDS, options.count) | {"large": max(options.count // 4, 1)}
    with contextlib.ExitStack() as stack:
        path = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory())) / "cases.txt"
        cases = list(lines(counts, options.seed, options.rows))
        path.write_text("\n".join(cases) + "\n")
        print(f"{len(cases) - 1} cases from PyTorch {torch.__version__}", flush=True)
        return subprocess.call([options.live, "[device]"], env=os.environ | {"REEL_OP_CASES": str(path)})


if __name__ == "__main__":
    sys.exit(main())
