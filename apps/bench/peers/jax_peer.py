"""JAX as a contender: one jitted step with donated buffers, on channels-last images. usage: jax_peer.py FOLDER DEVICE"""

import functools
import itertools
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from worker import HEADS, Files, Row, Work, serve

FILES = Files(sys.argv[1])


def forward(row: Row, parameters: list[Array], x: Array, key: Array) -> Array:
    """Batch norm keeps no running statistics here, which spares JAX a little work."""
    if row["precision"] == "bf16":
        parameters, x = jax.tree.map(lambda a: a.astype(jnp.bfloat16), (parameters, x))
    take = iter(parameters).__next__

    def linear(x: Array) -> Array:
        return x @ take() + take()

    def conv(x: Array, stride: int = 1, padded: bool = True) -> Array:
        weight = take()
        padding = [(weight.shape[0] // 2 * padded,) * 2] * 2
        return jax.lax.conv_general_dilated(
            x, weight, (stride,) * 2, padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    def norm(x: Array, axis: int | tuple[int, ...] = (0, 1, 2)) -> Array:
        return jax.nn.standardize(x, axis, epsilon=1e-5) * take() + take()

    for layer in row["layers"].split():
        if layer in ("same", "valid"):
            x = conv(x, padded=layer == "same") + take()
        elif layer == "stem":
            x = jax.nn.relu(norm(conv(x)))
        elif layer == "block":
            x = jax.nn.relu(norm(conv(jax.nn.relu(norm(conv(x))))) + x)
        elif layer == "halving_block":
            x = jax.nn.relu(norm(conv(jax.nn.relu(norm(conv(x, 2))))) + norm(conv(x, 2)))
        elif layer == "tokens":
            x = take().T + linear(x.transpose(0, 3, 1, 2).reshape(len(x), -1, x.shape[2]))
        elif layer == "encoder":
            q, k, v = jnp.moveaxis(linear(norm(x, -1)).reshape(*x.shape[:2], 3, HEADS, -1), 2, 0)
            x = x + linear(jax.nn.dot_product_attention(q, k, v).reshape(x.shape))
            x = x + linear(jax.nn.gelu(linear(norm(x, -1)), approximate=False))
        elif layer == "linear":
            x = linear(x)
        elif layer == "pool":
            n, h, w = len(x), x.shape[1] // 2, x.shape[2] // 2
            x = x[:, : 2 * h, : 2 * w].reshape(n, h, 2, w, 2, -1).max((2, 4))
        elif layer == "flatten":
            x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
        elif layer == "dropout":
            keep = 1 - row["dropout"]
            x = x if keep == 1 else jnp.where(jax.random.bernoulli(key, keep, x.shape), x / keep, 0)
        elif layer in ("mean_pixel", "mean_token"):
            x = x.mean((1, 2) if layer == "mean_pixel" else 1)
        else:
            x = getattr(jax.nn, layer)(x)
    return x.astype(jnp.float32)


def loss_of(row: Row, parameters: list[Array], x: Array, y: Array, key: Array) -> Array:
    out = forward(row, parameters, x, key)
    if jnp.issubdtype(y.dtype, jnp.floating):
        return jnp.mean((out - y) ** 2)
    return -jnp.take_along_axis(jax.nn.log_softmax(out), y[:, None], 1).mean()


def train_step(row: Row, state: tuple, x: Array, y: Array) -> tuple[tuple, Array]:
    parameters, means, squares, steps = state
    key, steps, lr, decay = jax.random.fold_in(jax.random.key(0), steps), steps + 1, row["lr"], row["weight_decay"]
    loss, gradients = jax.value_and_grad(functools.partial(loss_of, row))(parameters, x, y, key)
    if decay and row["optimizer"] == "adamw":
        parameters = [p * (1 - lr * decay) for p in parameters]
    elif decay:
        gradients = [g + decay * p for g, p in zip(gradients, parameters)]
    if row["optimizer"] != "sgd":
        means = [0.9 * m + 0.1 * g for m, g in zip(means, gradients)]
        squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, gradients)]
        gradients = [m / (1 - 0.9**steps) / (jnp.sqrt(v / (1 - 0.999**steps)) + 1e-8) for m, v in zip(means, squares)]
    return ([p - lr * g for p, g in zip(parameters, gradients)], means, squares, steps), loss


def load_row(row: Row) -> Work:
    parameters = [jnp.array(p.transpose(2, 3, 1, 0) if p.ndim == 4 else p.T) for p in FILES.parameters(row)]
    batches = [(jnp.array(np.moveaxis(x, 1, -1)), jnp.array(y)) for x, y in FILES.batches(row)]
    upcoming = itertools.cycle(batches)
    if row["kind"] == "infer":
        infer = jax.jit(lambda weights, x: forward(row, weights, x, jax.random.key(0)))
        return Work(lambda: infer(parameters, next(upcoming)[0]))

    moments = [[jnp.zeros_like(p) for p in parameters if row["optimizer"] != "sgd"] for _ in range(2)]
    state: Any = (parameters, *moments, jnp.zeros((), jnp.int32))
    step = jax.jit(functools.partial(train_step, row), donate_argnums=0)

    def run() -> tuple[Array, Any]:
        nonlocal state
        state, loss = step(state, *next(upcoming))
        return loss, state

    return Work(run)


if __name__ == "__main__":
    platform, _, index = sys.argv[2].partition(":")
    jax.config.update("jax_platforms", platform)
    jax.config.update("jax_default_device", jax.devices()[int(index or 0)])
    serve(load_row, jax.block_until_ready, lambda result: np.asarray(jax.tree.leaves(result)[0]))
