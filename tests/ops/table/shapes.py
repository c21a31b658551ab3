"""Views, rearranging and reductions."""

import math

import torch
import torch.nn.functional as F

from .rows import a_dim, a_flag, among, one, row, some_dims, with_dim

# Views


def regrouped(d, sizes):
    sizes = d.random.sample(list(sizes), len(sizes))
    if len(sizes) > 1 and d.chance():
        sizes = [sizes[0] * sizes[1], *sizes[2:]]
    if d.chance(0.3):
        sizes.insert(d.int(0, len(sizes)), 1)
    if sizes and d.chance():
        sizes[d.dim(len(sizes))] = -1
    return sizes


def factors(d, n):
    first = d.choice(*[k for k in range(1, n + 1) if n % k == 0] or [0])
    return regrouped(d, [first, n // first if first else 2])


def expands(d):
    shape = d.shape()
    x = d.tensor(d.narrowed(shape))
    kept = [0] * (len(shape) - x.dim()) + list(x.shape)
    return {"x": x, "s": [-1 if n == k != 0 and d.chance() else n for n, k in zip(shape, kept, strict=True)]}


def slices(x, dim, start, end, step):
    return torch.ops.aten.slice(x, dim, start, end, step)


def up_to(extra=0, least=0):
    return lambda d, n: d.int(least, max(n + extra, least))


def around(d, n):
    return d.int(-n - 1, n + 1)


row("reshape", one(s=lambda d, x: regrouped(d, x.shape)), weight=2)
row("flatten", one(s=a_dim, e=a_dim))
row("unflatten", with_dim(d=None, s=factors))
row("permute", one(p=lambda d, x: d.dims(x.dim(), x.dim())))
row("transpose movedim", one(a=a_dim, b=a_dim))
row("slice", with_dim(d=None, s=around, e=around, t=among(1, 1, 2, 3)), slices, weight=2)
row("narrow", with_dim(d=None, s=around, n=up_to()))
row("select", with_dim(d=None, i=around))
row("expand", expands, torch.Tensor.expand)
row("squeeze", one())
row("squeeze:dim", one(d=a_dim))
row("unsqueeze", one(d=lambda d, x: d.dim(x.dim() + 1)))
row("unfold", with_dim(d=None, n=lambda d, n: d.int(1, max(min(n, 5), 1)), t=among(1, 2, 3)), torch.Tensor.unfold)
row("split chunk", with_dim(n=up_to(1, 1), d=None))
row("split_with_sizes", with_dim(s=lambda d, n: [k := d.int(0, n), n - k], d=None))
row("unbind", with_dim(d=None))

# Rearranging


def joins(stacked):
    def arguments(d):
        shape = d.shape(0 if stacked else 1, 3)
        dim = d.dim(len(shape) + stacked)
        shapes = [list(shape) for _ in range(d.int(1, 3))]
        for each in [] if stacked else shapes:
            each[dim] = d.size(9)
        return {"t": [d.tensor(each, dtype=d.any_dtype()) for each in shapes], "d": dim}

    return arguments


def pads(d):
    mode = d.choice(None, None, "reflect", "replicate", "circular")
    x = d.tensor(d.shape(1))
    amounts = [d.choice(-1, 0, 1, 1, 2) for _ in range(2 * d.int(1, min(x.dim(), 2)))]
    return {"x": x, "p": amounts, "mode": mode, "value": None if mode else d.maybe(1.0)}


def pad_of_any_rank(x, amounts, mode="constant", value=None):
    lead = x.dim() - len(amounts) // 2
    if mode == "constant" or lead < 0:
        return F.pad(x, amounts, mode, value)
    if mode == "circular" and any(
        n + min(a, 0) + min(b, 0) < max(a, b)
        for n, a, b in zip(reversed(x.shape), amounts[::2], amounts[1::2], strict=False)
    ):
        raise ValueError  # PyTorch would wrap around values that it has cropped
    y = F.pad(x.reshape(1, math.prod(x.shape[:lead]), *x.shape[lead:]), amounts, mode)
    return y.reshape(x.shape[:lead] + y.shape[2:])


def rolls(d):
    x = d.tensor()
    dims = d.dims(x.dim())
    return {"x": x, "s": [d.int(-4, 4) for _ in dims or [0]], "d": dims}


def selects(d):
    x = d.tensor(d.shape(1))
    dim = d.dim(x.dim())
    return {"x": x, "d": dim, "i": d.index([d.size()], x.size(dim))}


def gathers(d):
    x = d.tensor(d.shape(1))
    dim = d.dim(x.dim())
    shape = [d.choice(n, n, d.int(min(n, 1), n)) for n in x.shape]
    shape[dim] = d.size(9)
    return {"x": x, "d": dim, "i": d.index(shape, x.size(dim))}


def scatter_adds(d):
    arguments = gathers(d)
    return arguments | {"s": d.tensor(arguments["i"].shape)}


def scatters(d):
    """No index repeats: PyTorch's gradient is wrong where one does."""
    arguments = gathers(d)
    dim, size = arguments["d"], arguments["x"].size(arguments["d"])
    shape = list(arguments["i"].shape)
    count, shape[dim] = min(shape[dim], size), size
    index = d.index(shape, 1000).argsort(dim=dim, stable=True).narrow(dim, 0, count)
    return arguments | {"i": index, "s": d.tensor(index.shape) if d.chance(0.7) else 1}


def embeds(d):
    n = d.size(least=2)
    return {
        "i": d.index(d.shape(0, 2), n),
        "w": d.tensor([n, d.size(9)]),
        "padding_idx": None if d.kind == "smooth" or n == 0 else d.maybe(d.dim(n)),
    }


row("cat", joins(False), weight=2)
row("stack", joins(True))
row("pad", pads, pad_of_any_rank, weight=3)
row("flip", one(d=some_dims))
row("roll", rolls)
row(
    "repeat", one(t=lambda d, x: [d.choice(1, 1, d.size(3)) for _ in range(x.dim() + d.int(0, 1))]), torch.Tensor.repeat
)
row("tril triu", one(least_rank=2, k=among(0, 0, 1, -1, 5)))
row("index_select", selects)
row("gather", gathers)
row("scatter", scatters)
row("scatter_add", scatter_adds)
row("embedding", embeds, F.embedding)

# Reductions


def over_all_by_default(function):
    return lambda x, dim, **options: function(x, dim=dim or list(range(x.dim())), **options)


def spread(function):
    """Without degrees of freedom there is no gradient to compare."""

    def call(x, **options):
        y = over_all_by_default(function)(x, **options)
        return y if y.isfinite().all() else y.detach()

    return call


def prod(x, dim, keepdim=False):
    shape = x.sum(dim, keepdim=keepdim).shape
    for each in dim or range(max(x.dim(), 1)):
        x = x.prod(each, keepdim=True)
    return x.reshape(shape)


def topk(x, k, dim=-1, largest=True):
    """PyTorch leaves the order of ties open; Reel's is that of a stable sort."""
    torch.topk(x, k, dim, largest)
    ranked = torch.sort(x, stable=True, dim=dim, descending=largest)
    return [each.narrow(dim, 0, k) for each in ranked]


def compares(d):
    a = d.tensor()
    return {"a": a, "b": d.choice(a.clone(), d.tensor(a.shape), a + (a > 2) * 0.0625 if a.is_floating_point() else a)}


reduces = one(dim=some_dims, keepdim=a_flag)
row("sum mean amax amin", reduces, weight=2)
row("prod", one((-1.5, 1.5), dim=some_dims, keepdim=a_flag), prod, weight=2, without=("large",))
row("logsumexp", reduces, over_all_by_default(torch.logsumexp))
row("any", reduces, over_all_by_default(lambda x, **options: torch.any(x, **options).bool()))
row("all", reduces, over_all_by_default(lambda x, **options: torch.all(x, **options).bool()))
spreads = one(dim=some_dims, correction=among(None, 0, 2), keepdim=a_flag)
row("var", spreads, spread(torch.var))
row("stddev", spreads, spread(torch.std))
row(
    "norm",
    one(ord=among(None, 0, 1, 3, 0.5, -1, math.inf, -math.inf), dim=some_dims, keepdim=a_flag),
    torch.linalg.vector_norm,
    weight=3,
)
row("max min", one())
row("max:dim min:dim", one(dim=a_dim, keepdim=a_flag))
row("argmax argmin", one(dim=lambda d, x: d.maybe(d.dim(x.dim())), keepdim=a_flag))
row("cumsum", one(d=a_dim))
sorts = one(dim=lambda d, x: d.maybe(d.dim(x.dim())), descending=a_flag)
row("sort", sorts, lambda x, **options: torch.sort(x, stable=True, **options))
row("argsort", sorts, lambda x, **options: torch.argsort(x, stable=True, **options))
row("topk", with_dim(k=up_to(), dim=None, largest=a_flag), topk)
row("equal", compares)
row("allclose", lambda d: compares(d) | {"rtol": d.maybe(0.03), "atol": d.maybe(0.1), "equal_nan": d.flag()})
