"""The sweep in PyTorch: the ops of ../ops.cpp, by name."""

from collections.abc import Callable
from types import SimpleNamespace

import torch
import torch.nn.functional as F

Op = Callable[[SimpleNamespace], torch.Tensor]


def on_x(function: Callable[[torch.Tensor], torch.Tensor]) -> Op:
    return lambda i: function(i.x)


def on_p(function: Callable[[torch.Tensor], torch.Tensor]) -> Op:
    return lambda i: function(i.p)


OPS: dict[str, Op] = {
    **{n: on_x(getattr(torch, n)) for n in ("isnan", "abs", "floor", "exp", "sin", "cosh", "erf", "relu", "sigmoid")},
    **{n: on_x(getattr(torch, n)) for n in ("tanh", "clone", "tril")},
    **{n: on_x(getattr(F, n)) for n in ("leaky_relu", "elu", "silu", "gelu", "softplus", "dropout")},
    **{n: on_p(getattr(torch, n)) for n in ("sqrt", "rsqrt", "log", "log1p", "tan", "asin", "sum", "bernoulli")},
    "add": lambda i: i.x + i.y,
    "mul": lambda i: i.x * i.y,
    "div": lambda i: i.y / i.p,
    "add_number": lambda i: i.x + 2,
    "add_row": lambda i: i.x + i.row,
    "mul_column": lambda i: i.x * i.row.unsqueeze(1),
    "add_ints": lambda i: i.ints + i.ints,
    "maximum": lambda i: torch.maximum(i.x, i.y),
    "pow": lambda i: torch.pow(i.p, i.y),
    "pow_number": lambda i: torch.pow(i.x, 3),
    "remainder": lambda i: torch.remainder(i.y, i.p),
    "atan2": lambda i: torch.atan2(i.x, i.y),
    "lerp": lambda i: torch.lerp(i.x, i.y, 0.3),
    "clamp": lambda i: i.x.clamp(-1, 1),
    "where": lambda i: torch.where(i.mask, i.x, i.y),
    "masked_fill": lambda i: i.x.masked_fill(i.mask, 0),
    "less": lambda i: i.x < i.y,
    "logical_and": lambda i: i.mask & i.mask,
    "sum_rows": lambda i: i.x.sum(1),
    "sum_columns": lambda i: i.x.sum(0),
    "mean_channels": lambda i: i.image.mean((0, 2, 3)),
    "prod": lambda i: (i.p + 0.53).prod(1),
    "amax": lambda i: i.x.amax(1),
    "argmax": lambda i: i.x.argmax(1),
    "any": lambda i: i.mask.any(1),
    "var": lambda i: i.x.var(1),
    "norm": on_x(torch.linalg.vector_norm),
    "logsumexp": lambda i: i.x.logsumexp(1),
    "cumsum": lambda i: i.x.cumsum(1),
    "sort": lambda i: i.x.sort(stable=True).values,
    "topk": lambda i: i.x.topk(5).values,
    "softmax": lambda i: i.x.softmax(1),
    "log_softmax": lambda i: i.x.log_softmax(1),
    "layer_norm": lambda i: F.layer_norm(i.x, i.row.shape, i.row, i.row),
    "rms_norm": lambda i: F.rms_norm(i.x, i.row.shape, i.row),
    "batch_norm": lambda i: F.batch_norm(i.image, None, None, i.channel, i.channel, training=True),
    "group_norm": lambda i: F.group_norm(i.image, 4, i.channel, i.channel),
    "cross_entropy": lambda i: F.cross_entropy(i.x, i.index),
    "nll_loss": lambda i: F.nll_loss(i.x, i.index),
    "mse_loss": lambda i: F.mse_loss(i.x, i.y),
    "huber_loss": lambda i: F.huber_loss(i.x, i.y),
    "bce_with_logits": lambda i: F.binary_cross_entropy_with_logits(i.y, i.p),
    "matmul": lambda i: i.x @ i.y,
    "matvec": lambda i: i.x @ i.row,
    "batched_matmul": lambda i: i.image @ i.image,
    "attention": lambda i: F.scaled_dot_product_attention(i.image, i.image, i.image),
    "conv2d": lambda i: F.conv2d(i.image, i.filter, i.channel, padding=1),
    "conv_transpose2d": lambda i: F.conv_transpose2d(i.image, i.filter, stride=2),
    "max_pool2d": lambda i: F.max_pool2d(i.image, 2),
    "avg_pool2d": lambda i: F.avg_pool2d(i.image, 2),
    "adaptive_avg_pool2d": lambda i: F.adaptive_avg_pool2d(i.image, 1),
    "nearest": lambda i: F.interpolate(i.image, scale_factor=2),
    "bilinear": lambda i: F.interpolate(i.image, scale_factor=2, mode="bilinear"),
    "transposed_copy": lambda i: i.y.t().contiguous(),
    "every_other": lambda i: i.x[:, ::2].contiguous(),
    "to_bfloat16": lambda i: i.x.bfloat16(),
    "to_float64": lambda i: i.x.double(),
    "ints_to_float": lambda i: i.ints.float(),
    "cat": lambda i: torch.cat((i.x, i.y), 1),
    "stack": lambda i: torch.stack((i.x, i.y)),
    "pad": lambda i: F.pad(i.image, (1, 1, 1, 1)),
    "pad_reflect": lambda i: F.pad(i.image, (1, 1, 1, 1), mode="reflect"),
    "flip": lambda i: i.x.flip(1),
    "roll": lambda i: i.x.roll(3, 1),
    "repeat": lambda i: i.x.repeat(2, 1),
    "index_select": lambda i: i.x.index_select(1, i.index),
    "embedding": lambda i: F.embedding(i.index, i.x),
    "gather": lambda i: i.x.gather(1, i.ints),
    "scatter_add": lambda i: i.x.scatter_add(1, i.ints, i.y),
    "one_hot": lambda i: F.one_hot(i.index, i.index.numel()),
    "zeros": on_x(torch.zeros_like),
    "arange": lambda i: torch.arange(i.x.numel(), device=i.x.device),
    "rand": on_x(torch.rand_like),
    "randn": on_x(torch.randn_like),
    "randint": lambda i: torch.randint_like(i.ints, 0, 100),
    "randperm": lambda i: torch.randperm(i.x.numel(), device=i.x.device),
    "multinomial": lambda i: torch.multinomial(i.p, 1),
}
