"""What a row is, and the pieces that many are made of."""

import functools
import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from draw import ANY, DTYPES


@dataclass
class Row:
    function: Callable
    arguments: Callable
    weight: int = 1  # for an op with many options, more cases
    without: tuple = ()  # kinds of case
    constant: tuple = ()  # arguments that get no gradient
    fixed: tuple = ()  # arguments of cases to add to the drawn ones


ROWS = {}


def row(names, arguments, function=None, adapt=lambda function: function, **options):
    for name in names.split():
        op = name.split(":")[0]
        ROWS[name] = Row(adapt(function or getattr(torch, op, None) or getattr(F, op)), arguments, **options)


def one(domain=ANY, least_rank=0, **options):
    """A tensor, then options that are functions of the Draw and the tensor."""

    def arguments(d):
        x = d.tensor(d.shape(least_rank), domain)
        return {"x": x} | {name: option(d, x) for name, option in options.items()}

    return arguments


def a_dim(d, x):
    return d.dim(x.dim())


def some_dims(d, x):
    return d.dims(x.dim())


def a_flag(d, _):
    return d.flag()


def a_dtype(d, _=None):
    return d.choice(*DTYPES) if d.kind == "dtypes" else None


def among(*values):
    return lambda d, _: d.choice(*values)


def with_dim(**options):
    """A tensor, one of its dimensions, and options that are functions of the Draw and that dimension's size."""

    def arguments(d):
        x = d.tensor(d.shape(1))
        dim = d.dim(x.dim())
        return {"x": x} | {k: dim if v is None else v(d, x.size(dim)) for k, v in options.items()}

    return arguments


def promoted(function):
    """Reel takes numbers and mixed dtypes everywhere; PyTorch only in some ops."""

    def standing(x):
        return int(x.dim() == 0) if isinstance(x, torch.Tensor) else 2

    def call(*operands):
        groups = itertools.groupby(sorted(operands, key=standing), key=standing)
        dtype = functools.reduce(operator.mul, [functools.reduce(operator.mul, group) for _, group in groups]).dtype
        return function(*(x.to(dtype) if isinstance(x, torch.Tensor) else torch.tensor(x).to(dtype) for x in operands))

    return call


def floats_only(function):
    def call(x, *others, **options):
        if not x.is_floating_point():
            raise TypeError
        return function(x, *others, **options)

    return call
