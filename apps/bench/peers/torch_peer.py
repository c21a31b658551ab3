"""PyTorch as a contender. usage: torch_peer.py FOLDER DEVICE THREADS MODE

The modes: torch is as it comes. tuned adds channels-last, fused optimisers and cudnn.benchmark. compiled adds
torch.compile to that, and graphs a CUDA graph instead.
"""

import functools
import itertools
import math
import statistics
import sys
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_ops import OPS
from worker import HEADS, Files, Row, Work, serve

FILES, DEVICE, THREADS, MODE = Files(sys.argv[1]), torch.device(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
TUNED, ON_GPU = MODE != "torch", DEVICE.type == "cuda"
Step = Callable[[Tensor, Tensor], Tensor]


def placed(array: np.ndarray) -> Tensor:
    tensor = torch.from_numpy(array).to(DEVICE)
    return tensor.to(memory_format=torch.channels_last, copy=True) if TUNED and tensor.dim() == 4 else tensor.clone()


def forward(row: Row, parameters: list[Tensor], running: list[tuple[Tensor, Tensor]], x: Tensor) -> Tensor:
    """`running` holds batch norm's statistics, beside each parameter that could be its weight."""
    taken = 0

    def take() -> Tensor:
        nonlocal taken
        taken += 1
        return parameters[taken - 1]

    def linear(x: Tensor) -> Tensor:
        return F.linear(x, take(), take())

    def conv_norm(x: Tensor, stride: int = 1) -> Tensor:
        weight = take()
        x = F.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        return F.batch_norm(x, *running[taken], take(), take(), training=True)

    def layer_norm(x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], take(), take())

    for layer in row["layers"].split():
        if layer in ("same", "valid"):
            weight = take()
            x = F.conv2d(x, weight, take(), padding=weight.shape[-1] // 2 if layer == "same" else 0)
        elif layer == "stem":
            x = conv_norm(x).relu()
        elif layer == "block":
            x = (conv_norm(conv_norm(x).relu()) + x).relu()
        elif layer == "halving_block":
            x = (conv_norm(conv_norm(x, 2).relu()) + conv_norm(x, 2)).relu()
        elif layer == "tokens":
            x = take() + linear(x.flatten(1, 2))
        elif layer == "encoder":
            q, k, v = linear(layer_norm(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind(0)
            x = x + linear(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
            x = x + linear(F.gelu(linear(layer_norm(x))))
        elif layer == "linear":
            x = linear(x)
        elif layer == "pool":
            x = F.max_pool2d(x, 2)
        elif layer == "flatten":
            x = x.flatten(1)
        elif layer == "dropout":
            x = F.dropout(x, row["dropout"])
        elif layer in ("mean_pixel", "mean_token"):
            x = x.mean((2, 3) if layer == "mean_pixel" else 1)
        else:
            x = getattr(torch, layer)(x)
    return x


def make_optimizer(row: Row, parameters: list[Tensor]) -> torch.optim.Optimizer:
    options = {"lr": row["lr"], "weight_decay": row["weight_decay"], "fused": TUNED or None}
    if row["optimizer"] == "sgd":
        return torch.optim.SGD(parameters, **options)
    kind = torch.optim.AdamW if row["optimizer"] == "adamw" else torch.optim.Adam
    return kind(parameters, capturable=MODE == "graphs", **options)


def as_cuda_graph(step: Step, x: Tensor, y: Tensor) -> Step:
    """The first two calls warm up on a side stream, as capture needs. The third captures, and all from then on replay."""
    x, y, graph, side = x.clone(), y.clone(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    results: list[Tensor] = []

    def replay(inputs: Tensor, targets: Tensor) -> Tensor:
        x.copy_(inputs)
        y.copy_(targets)
        if len(results) < 2:
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                results.append(step(x, y))
            torch.cuda.current_stream().wait_stream(side)
            return results[-1]
        if len(results) == 2:
            with torch.cuda.graph(graph):
                results.append(step(x, y))
        graph.replay()
        return results[-1]

    return replay


def network_work(row: Row) -> Work:
    training = row["kind"] == "step"
    parameters = [placed(array).requires_grad_(training) for array in FILES.parameters(row)]
    running = [(p.new_zeros(len(p)), p.new_ones(len(p))) for p in parameters]
    batches = [(placed(x), placed(y)) for x, y in FILES.batches(row)]

    def evaluate(x: Tensor, y: Tensor) -> Tensor:
        if row["precision"] == "bf16":
            with torch.autocast(DEVICE.type, torch.bfloat16, cache_enabled=False):
                return F.cross_entropy(forward(row, parameters, running, x), y)
        x = forward(row, parameters, running, x)
        if not training:
            return x
        return F.mse_loss(x, y) if y.is_floating_point() else F.cross_entropy(x, y)

    function: Step = evaluate
    if MODE == "compiled":
        torch.compiler.reset()
        function = torch.compile(evaluate, dynamic=False, fullgraph=True, mode="reduce-overhead" if ON_GPU else None)
    upcoming = itertools.cycle(batches)
    if not training:
        return Work(torch.inference_mode()(lambda: function(*next(upcoming))))
    optimizer = make_optimizer(row, parameters)

    def eager_step(x: Tensor, y: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = function(x, y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    step = as_cuda_graph(eager_step, *batches[0]) if MODE == "graphs" else eager_step
    return Work(lambda: step(*next(upcoming)))


def record_recipe() -> Work:
    """The quickest published way to 99% on MNIST, tuomaso/train_mnist_fast. Each repetition has the next seed."""

    def load(what: str, *parts: str) -> Tensor:
        return placed(np.concatenate([FILES[f"{p}.{what}"] for p in parts if FILES.has(f"{p}.{what}")]))

    x, y = load("inputs", "train", "validation"), load("targets", "train", "validation")
    test_x, test_y = (load("inputs", "test") - x.mean()) / x.std(), load("targets", "test")
    x = (x - x.mean()) / x.std()
    features = 32 * math.prod(((side - 4) // 2 - 2) // 2 for side in x.shape[2:])
    accuracies: list[float] = []

    def run() -> Tensor:
        torch.manual_seed(len(accuracies))
        network = nn.Sequential(
            *(
                nn.Conv2d(x.shape[1], 24, 5),
                nn.MaxPool2d(2),
                nn.ReLU(),
                nn.Conv2d(24, 32, 3),
                nn.MaxPool2d(2),
                nn.ReLU(),
            ),
            *(nn.Flatten(), nn.Linear(features, 256), nn.ReLU(), nn.Linear(256, int(y.max()) + 1)),
        ).to(DEVICE, memory_format=torch.channels_last)
        optimizer = torch.optim.Adam(network.parameters(), betas=(0.7, 0.9), fused=True)
        batches = torch.randperm(len(x), device=DEVICE).split(256)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, len(batches), cycle_momentum=False)
        for rows in batches:
            optimizer.zero_grad()
            F.cross_entropy(network(x[rows]), y[rows]).backward()
            optimizer.step()
            schedule.step()
        with torch.inference_mode():
            guesses = torch.cat([network(part).argmax(1) for part in test_x.split(500)])
        accuracies.append(float((guesses == test_y).float().mean()))
        return torch.tensor(accuracies[-1])

    return Work(run, lambda: {"accuracy": statistics.mean(accuracies)})


@functools.cache
def op_inputs(size: str) -> dict[str, Tensor]:
    names = ("x", "y", "p", "image", "row", "filter", "channel", "mask", "ints", "index")
    return {name: placed(FILES[f"{size}.{name}"]) for name in names}


def op_work(row: Row) -> Work:
    op, tensors = OPS[row["op"]], dict(op_inputs(row["data"]))
    if row["form"] == "strided":
        tensors |= {name: tensors[name].t() for name in ("x", "p", "ints")}
        tensors["image"] = tensors["image"].contiguous(memory_format=torch.channels_last)
    if row["form"] != "backward":
        return Work(functools.partial(op, SimpleNamespace(**tensors)))
    floats = {name: t.detach().requires_grad_() for name, t in tensors.items() if t.is_floating_point()}
    inputs, leaves = SimpleNamespace(**tensors | floats), list(floats.values())
    shape = op(inputs).shape
    upstream = torch.linspace(1, 2, shape.numel(), device=DEVICE).reshape(shape)
    return Work(
        lambda: next(g for g in torch.autograd.grad(op(inputs), leaves, upstream, allow_unused=True) if g is not None)
    )


def chain(length: int) -> Work:
    x = torch.linspace(1, 2, 4, device=DEVICE, requires_grad=True)
    factor = torch.linspace(0.99, 1.01, 4, device=DEVICE)

    def run() -> Tensor:
        x.grad, y = None, x
        for _ in range(length):
            y = y * factor
        y.backward(factor)
        return x.grad

    return Work(run)


def load_row(row: Row) -> Work:
    if ON_GPU:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = row.get("precision", "fp32") != "fp32"
    if row["kind"] == "op":
        return op_work(row)
    if row["kind"] == "chain":
        return chain(row["length"])
    return record_recipe() if row["kind"] == "train" else network_work(row)


if __name__ == "__main__":
    torch.set_num_threads(THREADS)
    torch.backends.cudnn.benchmark = TUNED
    if ON_GPU:
        torch.cuda.set_device(DEVICE.index or 0)
    serve(load_row, lambda _: ON_GPU and torch.cuda.synchronize(), lambda t: t.detach().double().cpu().numpy())
