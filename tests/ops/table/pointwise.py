"""Creation and elementwise ops."""

import itertools
import math
import operator

import torch
from draw import ANY, DTYPES, INSIDE_ONE, POSITIVE, UNIT

from .rows import a_dtype, among, one, promoted, row

# Creation

VALUES_ONLY = {"constant": ("x",)}
row("empty zeros ones rand randn", lambda d: {"s": d.shape(), "dtype": a_dtype(d)})
row("full", lambda d: {"s": d.shape(), "v": d.number(POSITIVE), "dtype": a_dtype(d)})
row("empty_like zeros_like ones_like rand_like randn_like", one(dtype=a_dtype))
row("full_like", one(v=among(0, 2, 1.5, True), dtype=a_dtype))
row("from_bytes", one(POSITIVE, dtype=a_dtype), lambda x, dtype=None: x.detach().to(dtype or x.dtype))
row("tensor", one(POSITIVE, dtype=a_dtype), lambda x, dtype=torch.float64: x.detach().flatten().to(dtype))
row("arange", lambda d: {"e": d.choice(d.size(900), d.size() + 0.5), "dtype": d.maybe(torch.float64)})
row(
    "arange:step",
    lambda d: {
        "s": d.choice(-2, 0, 1, 0.5),
        "e": d.choice(-4, 1, 5, 2.25),
        "t": d.choice(1, 2, -3, 0.25, -0.3),
        "dtype": d.maybe(torch.float64),
    },
)
row(
    "linspace",
    lambda d: {"s": d.choice(0.0, 1.0), "e": d.choice(10.0, 0.5), "n": d.choice(d.size(), 6, 11), "dtype": a_dtype(d)},
)
row("eye", lambda d: {"n": d.size(), "dtype": a_dtype(d)})
row("eye:wide", lambda d: {"n": d.size(), "m": d.size(), "dtype": a_dtype(d)})
row("one_hot", lambda d: {"x": d.index(d.shape(0, 2), 3), "n": d.int(3, 4)})
row("one_hot:counted", lambda d: {"x": d.index(d.shape(0, 2), 3), "n": -1})
row("randint", lambda d: {"l": 0, "h": d.int(1, 2), "s": d.shape(), "dtype": a_dtype(d)})
row("randint_like", one(l=among(0), h=among(1, 2), dtype=a_dtype), **VALUES_ONLY)
row("randperm", lambda d: {"n": d.size(), "dtype": a_dtype(d)})
row("bernoulli", one(UNIT), **VALUES_ONLY)
row(
    "multinomial",
    lambda d: {"x": d.tensor(d.shape(1, 2), POSITIVE), "n": d.int(1, 2), "replacement": d.flag()},
    without=("special", "empty"),
)

# Elementwise


def binary(d):
    return d.operands(ANY, ANY)


def divides(d):
    return d.operands(ANY, d.choice(POSITIVE, (-3, -0.25)) if d.kind == "smooth" else ANY)


def powers(d):
    if d.chance(0.4):
        return {
            "a": d.tensor(domain=POSITIVE if d.kind == "smooth" else ANY),
            "b": d.choice(0, 1, 2, 3, -1, -2, 2.0, 0.5, -0.5),
        }
    return d.operands(POSITIVE if d.kind == "smooth" else ANY, (0, 3))


def into(d):
    x = d.tensor()
    return {
        "x": x,
        "y": d.tensor(d.narrowed(x.shape), POSITIVE, d.any_dtype()) if d.chance(0.7) else d.number(POSITIVE),
    }


def clamps(count):
    return lambda d: d.operands(*[ANY, (-2, -0.25), (0.25, 2)][:count])


def clamping(function):
    """A value that equals a bound keeps its whole gradient. PyTorch's versions differ on that."""

    def call(x, *bounds):
        y = function(x, *bounds)
        return torch.where(y == x, x, y)

    return lambda x, *bounds: promoted(call)(x, *bounds) if isinstance(x, torch.Tensor) else None


def masks(d):
    x = d.tensor()
    return {"x": x, "m": d.mask(d.narrowed(x.shape)), "v": d.choice(0, 2, True, d.tensor([]), 1.5, -math.inf)}


def wheres(d):
    operands = d.operands(ANY, ANY, ANY)
    return operands | {"a": d.mask(getattr(operands["a"], "shape", []))}


def promotions():
    values = [torch.ones(shape, dtype=dtype) for shape in ([1], []) for dtype in DTYPES]
    return tuple({"a": a, "b": b} for a, b in itertools.product(values[:8], [*values, True, 1, 1.0]))


row("add mul", binary)
row("add:promotion", binary, fixed=promotions())
row("sub", binary, operator.sub)
row("div", divides)
row("floor_divide remainder", divides)
row("pow", powers, weight=2)
row("xlogy", lambda d: d.operands(ANY, POSITIVE if d.kind == "smooth" else (0, 1)))
row("atan2 maximum minimum eq ne lt le gt ge logical_and logical_or logical_xor", binary, adapt=promoted)
row("addcmul", lambda d: d.operands(ANY, ANY, ANY), promoted(lambda a, b, c: a + b * c))
row("lerp", lambda d: d.operands(ANY, ANY, (-0.5, 1.5)), promoted(torch.lerp))
row("clamp", clamps(3), clamping(torch.clamp), weight=2)
row("clamp_min", clamps(2), clamping(torch.clamp_min))
row("clamp_max", clamps(2), clamping(torch.clamp_max))
row("where", wheres)
row("masked_fill", masks)
row("square", one(), lambda x: x * x)
row("neg abs sign exp expm1 sin cos atan sinh cosh erf floor ceil trunc round relu sigmoid tanh silu", one())
row("logical_not isnan isinf isfinite clone", one())
row("reciprocal sqrt rsqrt log log1p log2 log10", one(POSITIVE))
row("tan asin acos", one(INSIDE_ONE))
row("leaky_relu", one(negative_slope=among(None, 0.2, -1.5)))
row("elu", one(alpha=among(None, 0.5)))
row("gelu", one(approximate=among(None, "tanh")), weight=2)
row("softplus", one(beta=among(None, 2.0, -0.5), threshold=among(None, 1.0)))
ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "%": "mod"}
for symbol, name in (ARITHMETIC | {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}).items():
    row(f"operator{symbol}", divides, getattr(operator, name), without=("dtypes", "special", "empty", "large"))
for symbol, function in {"&": operator.and_, "|": operator.or_, "^": operator.xor}.items():
    row(f"operator{symbol}", lambda d: {"a": d.mask([2, 4]), "b": d.mask([4])}, function, without=("dtypes", "special"))
row("operator~", lambda d: {"x": d.mask(d.shape())}, operator.invert, without=("dtypes", "special"))
row("operator-:unary", one(), operator.neg, without=("dtypes", "special"))
for symbol, name in {"+=": "add_", "-=": "sub_", "*=": "mul_", "/=": "div_"}.items():
    row(f"operator{symbol}", into, lambda x, y, name=name: getattr(x.clone(), name)(y))
for name in ("copy_", "add_", "sub_", "mul_", "div_"):
    row(name, into, lambda x, y, name=name: getattr(x.clone(), name)(y).detach())
row("fill_", one(v=among(0, 2, 1.5, True)), lambda x, v: x.detach().clone().fill_(v))
row("to", one(POSITIVE, t=lambda d, x: a_dtype(d) or torch.float64), torch.Tensor.to, weight=2, without=("special",))
