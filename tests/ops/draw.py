"""Random arguments for the rows of table/."""

import math
import random

import torch

KINDS = {
    "smooth": "float64 without ties or round numbers, for finite differences",
    "plain": "float32 sixteenths, with ties and zeros",
    "dtypes": "any of the eight dtypes",
    "special": "NaN, infinities and large values; no gradients",
    "empty": "some size is 0",
    "large": "long enough for vectors, blocks and threads",
    "misuse": "spoiled so that PyTorch refuses it",
}
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES = [torch.bool, torch.uint8, torch.int32, torch.int64, *FLOATS]
ANY, POSITIVE, UNIT, INSIDE_ONE = (-3, 3), (0.25, 3), (0, 1), (-0.9, 0.9)


class Draw:
    def __init__(self, seed, kind):
        self.random = random.Random(seed)
        self.kind = kind
        self.choice = lambda *items: self.random.choice(items)
        self.int = self.random.randint
        self.dtype = {"smooth": torch.float64, "dtypes": self.choice(*DTYPES)}.get(kind, torch.float32)
        if kind == "special":
            self.dtype = self.choice(torch.float32, torch.float32, torch.float64)
        self.edges = [math.nan, math.inf, -math.inf, 0.0, 100.0, -100.0]

    def chance(self, p=0.5):
        return self.random.random() < p

    def maybe(self, value):
        """None leaves an option at its default."""
        return value if self.chance() else None

    def flag(self):
        return self.choice(None, True, True, False)

    def any_dtype(self):
        return self.choice(*DTYPES) if self.kind == "dtypes" else self.dtype

    def size(self, large=40, least=1):
        if self.kind == "empty" and self.chance(0.35):
            return 0
        if self.kind == "large":
            return self.choice(self.int(least, max(large, least)), self.int(least, least + 3), large // 8 * 8 or large)
        return max(self.choice(1, 2, 2, 3, 3), least)

    def shape(self, least_rank=0, most_rank=4):
        rank = min(max(self.choice(0, 1, 1, 2, 2, 2, 3, 3, 4), least_rank), most_rank)
        while True:
            shape = [self.size(large=[0, 3000, 130, 33, 17][rank]) for _ in range(rank)]
            if math.prod(shape) <= (40_000 if self.kind == "large" else 12):
                return shape

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        return list(shape) if self.chance() else [self.choice(1, n, n) for n in shape[self.int(0, len(shape)) :]]

    def dim(self, rank):
        return self.int(-max(rank, 1), max(rank, 1) - 1)

    def dims(self, rank, least=0):
        return [d - self.choice(0, rank) for d in self.random.sample(range(rank), self.int(min(least, rank), rank))]

    def value(self, domain, dtype):
        low, high = domain
        if not dtype.is_floating_point:
            least = 0 if dtype in (torch.bool, torch.uint8) else math.floor(2 * low)
            return self.int(least, 1 if dtype == torch.bool else math.ceil(2 * high))
        if self.kind == "special" and self.chance(0.3):
            return self.choice(*self.edges)
        if self.kind == "smooth":
            return (10 * self.int(round(1000 * low), round(1000 * high) - 1) + self.choice(1, 3, 7, 9)) / 10_000
        step = self.choice(2, 16, 16)
        return self.int(math.ceil(step * low), math.floor(step * high)) / step

    def finite(self, shape, domain=ANY):
        """For weights: whether an infinite one meets the zeros of padding is up to the algorithm."""
        return self.tensor(shape, domain).nan_to_num(1, 2, -2) if self.kind == "special" else self.tensor(shape, domain)

    def tensor(self, shape=None, domain=ANY, dtype=None):
        shape, dtype = self.shape() if shape is None else shape, dtype or self.dtype
        while True:
            values = [self.value(domain, dtype) for _ in range(math.prod(shape))]
            if self.kind != "smooth" or not dtype.is_floating_point or len(set(values)) == len(values):
                return torch.tensor(values, dtype=dtype).reshape(shape)

    def number(self, domain=ANY):
        """As C++ would pass it."""
        dtype = self.choice(torch.float64, torch.float64, torch.int64, torch.bool)
        value = self.value(domain, torch.float64 if self.kind == "smooth" else dtype)
        return bool(value) if dtype == torch.bool and self.kind != "smooth" else value

    def operands(self, *domains):
        """Tensors that broadcast together. One may be a number."""
        shape = self.shape()
        operands = [self.tensor(self.narrowed(shape), domain, self.any_dtype()) for domain in domains]
        if self.chance(0.25) and self.kind != "smooth":
            i = self.int(0, len(domains) - 1)
            operands[i] = self.number(domains[i])
        return dict(zip("abc", operands, strict=False))

    def mask(self, shape):
        return self.tensor(shape, dtype=torch.bool)

    def index(self, shape, limit):
        """int64, as PyTorch wants it. Reel is given `written_as`."""
        values = [self.int(0, max(limit - 1, 0)) for _ in range(math.prod(shape))]
        index = torch.tensor(values, dtype=torch.int64).reshape(shape)
        index.written_as = self.choice(torch.int64, torch.int32, torch.uint8 if limit < 100 else torch.int64)
        return index

    def spoil(self, arguments):
        """Changes one argument in a way that is likely to be wrong."""
        name = self.choice(*[k for k, v in arguments.items() if isinstance(v, torch.Tensor | list | int)] or [None])
        value = arguments.get(name)
        if isinstance(value, list) and value:
            i = self.int(0, len(value) - 1)
            repeats = name in ("d", "dim", "p") and self.chance(0.3)
            value = [*value, value[i]] if repeats else [*value[:i], self.spoiled(value[i]), *value[i + 1 :]]
            return {**arguments, name: value}
        return {**arguments, name: self.spoiled(value)} if name else arguments

    def spoiled(self, value):
        if isinstance(value, bool) or not isinstance(value, torch.Tensor | int):
            return value
        if isinstance(value, int):
            return self.choice(-9, 9, 0, -2)
        if hasattr(value, "written_as") and self.chance():
            return value + self.choice(-50, 50)
        shape = list(value.shape)
        if shape and self.chance(0.7):
            shape[self.dim(len(shape))] += self.choice(1, 2)
        else:
            shape = self.choice(shape[1:], shape[2:], [2, *shape])
        return torch.zeros(shape, dtype=value.dtype)
