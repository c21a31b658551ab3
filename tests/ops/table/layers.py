"""Products, convolution, pooling, norms and losses."""

import math

import torch
import torch.nn.functional as F
from draw import ANY, POSITIVE, UNIT

from .rows import a_dim, a_flag, among, floats_only, one, row

# Products, convolution and pooling


def matmuls(d):
    batch, m, k, n = [d.size(4) for _ in range(d.choice(0, 0, 1, 2))], d.size(70), d.size(70), d.size(70)
    a = [k] if d.chance(0.15) else [*d.narrowed(batch), m, k]
    b = [k] if d.chance(0.15) else [*d.narrowed(batch), k, n]
    return {"a": d.tensor(a), "b": d.tensor(b)}


def linears(d):
    k, n = d.size(70), d.size(70)
    x = d.tensor([*[d.size(20) for _ in range(d.int(0, 2))], k])
    return {"x": x, "w": d.tensor([n, k]), "b": d.maybe(d.tensor([n]))}


def attends(d):
    batch, queries, keys, width = [d.size(3) for _ in range(d.int(0, 2))], d.size(20), d.size(20), d.size(16)
    q, k, v = (d.tensor([*batch, *last], (-1, 1)) for last in ([queries, width], [keys, width], [keys, d.size(16)]))
    shape = [*d.narrowed(batch), d.choice(1, queries, queries), keys]
    mask = d.choice(None, d.mask(shape), d.tensor(shape))
    causal = d.flag() if mask is None else None
    return {"q": q, "k": k, "v": v, "attn_mask": mask, "dropout_p": None, "is_causal": causal, "scale": d.maybe(0.7)}


def window(d, rank, *values):
    return [d.choice(*values) for _ in range(rank)] if d.chance(0.3) else [d.choice(*values)] * rank


def images(d, channels, rank=2, large=20):
    batch = [] if d.chance(0.15) else [d.size(4) if d.kind in ("large", "empty") else d.choice(1, 1, 2)]
    return d.tensor([*batch, channels, *(d.int(1, large if d.kind == "large" else 8 - 2 * rank) for _ in range(rank))])


def few_channels(d, large=40):
    return d.size(large) if d.kind == "large" else d.int(1, 2)


def convolves(rank, transposed=False):
    def arguments(d):
        groups = d.choice(1, 1, 1, 2)
        inputs, outputs = few_channels(d), few_channels(d)
        kernel = window(d, rank, 1, 2, 3, 3, *([5] if d.kind == "large" else []))
        w = d.finite(
            [groups * inputs, outputs, *kernel] if transposed else [groups * outputs, inputs, *kernel], (-1, 1)
        )
        first = {"x": images(d, groups * inputs, rank), "w": w, "b": d.maybe(d.tensor([groups * outputs]))}
        stride, dilation = d.maybe(window(d, rank, 1, 2, 3)), d.maybe(window(d, rank, 1, 1, 2))
        padding = d.choice(None, window(d, rank, 0, 1, 1, 2), window(d, rank, 1) if transposed else "same")
        if transposed:
            extra = d.maybe(window(d, rank, 0, 1))
            return first | {
                "stride": stride,
                "padding": padding,
                "output_padding": extra,
                "groups": groups,
                "dilation": dilation,
            }
        return first | {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}

    return arguments


def same_at_any_stride(conv, rank):
    def call(x, w, b, stride=(1,) * rank, padding=0, dilation=(1,) * rank, groups=1):
        if padding == "same" and max(stride) > 1:
            padding, amounts = 0, []
            for n, k, s, t in zip(x.shape[-rank:], w.shape[2:], stride, dilation, strict=True):
                total = max((math.ceil(n / s) - 1) * s + (k - 1) * t + 1 - n, 0)
                amounts = [total // 2, total - total // 2, *amounts]
            x = F.pad(x, amounts)
        return floats_only(conv)(x, w, b, stride, padding, dilation, groups)

    return call


def conv_transpose2d(x, w, b, **options):
    y = floats_only(F.conv_transpose2d)(x, w, b, **options)
    if 0 in y.shape[-2:]:
        raise ValueError
    F.conv_transpose2d(x.new_zeros(x.shape[-3:]), w, b, **options)  # PyTorch checks nothing if the batch is empty
    return y


def pools(rank, largest):
    def arguments(d):
        first = {"x": images(d, few_channels(d), rank), "k": window(d, rank, 1, 2, 2, 3)}
        first |= {"stride": d.maybe(window(d, rank, 1, 2, 3)), "padding": d.maybe(window(d, rank, 0, 1))}
        if largest:
            return first | {"dilation": d.maybe(window(d, rank, 1, 1, 2)), "ceil_mode": d.flag()}
        return first | {"ceil_mode": d.flag(), "count_include_pad": d.flag()}

    return arguments


def without_blank_windows(pool):
    def call(x, kernel, **options):
        if pool(torch.zeros([max(n, 1) for n in x.shape]), kernel, **options).isinf().any():
            raise ValueError
        return pool(x, kernel, **options)

    return call


def interpolate(x, **options):
    if x.dim() != 4 or ("mode" in options and not x.is_floating_point()):
        raise TypeError
    return F.interpolate(x, **options)


def resizes(d):
    x, mode = images(d, few_channels(d, 9)), d.choice(None, "bilinear")
    size = d.maybe(window(d, 2, 1, 2, 3, 5, 27 if d.kind == "large" else 4))
    factor, corners = None if size else d.choice(2.0, 0.5, 1.5, 1.3), d.flag() if mode else None
    return {
        "x": x if x.dim() == 4 else x[None],
        "size": size,
        "scale_factor": factor,
        "mode": mode,
        "align_corners": corners,
    }


row("matmul", matmuls, weight=3)
row("linear", linears, weight=2)
row("scaled_dot_product_attention", attends, weight=2, without=("special",))
row("conv1d", convolves(1), same_at_any_stride(F.conv1d, 1))
row("conv2d", convolves(2), same_at_any_stride(F.conv2d, 2), weight=3)
row("conv_transpose2d", convolves(2, transposed=True), conv_transpose2d, weight=2)
row("max_pool1d", pools(1, True), without_blank_windows(F.max_pool1d))
row("max_pool2d", pools(2, True), without_blank_windows(F.max_pool2d), weight=3)
row("avg_pool1d", pools(1, False), floats_only(F.avg_pool1d))
row("avg_pool2d", pools(2, False), floats_only(F.avg_pool2d), weight=3)
row(
    "adaptive_avg_pool2d adaptive_max_pool2d",
    lambda d: {"x": images(d, few_channels(d)), "s": window(d, 2, 1, 2, 3, 5)},
)
row("interpolate", resizes, interpolate, weight=3, without=("special",))

# Norms


def norms(*names):
    def arguments(d):
        x = d.tensor(d.shape(1))
        shape = list(x.shape[d.int(0, x.dim() - 1) :])
        return {"x": x, "s": shape} | {name: d.maybe(d.tensor(shape)) for name in names} | {"eps": d.maybe(0.1)}

    return arguments


def group_norms(d):
    groups = d.int(1, 2)
    channels = groups * few_channels(d, 16)
    x = d.tensor([d.size(4), channels, *(d.size(12, least=2) for _ in range(d.int(1, 2)))])
    return (
        {"x": x, "g": groups} | {k: d.maybe(d.tensor([channels])) for k in ("weight", "bias")} | {"eps": d.maybe(0.1)}
    )


def batch_norms(d):
    x, training = d.tensor(d.shape(2)), d.flag()
    if training and d.kind == "special":  # whether the mean of an infinity is NaN depends on the order of summing
        x = x.masked_fill(x.isinf(), math.nan)
    shape, tracked = [x.size(1)], not training or d.chance()
    first = {"x": x, "m": d.finite(shape) if tracked else None, "v": d.finite(shape, POSITIVE) if tracked else None}
    first |= {"weight": d.maybe(d.finite(shape)), "bias": d.maybe(d.tensor(shape))}
    return first | {"training": training, "momentum": d.maybe(0.25), "eps": d.maybe(0.1)}


def batch_norm(x, mean, variance, **options):
    """In float64: PyTorch's float32 leaves noise where a channel is constant."""
    given = [each if each is None else each.double() for each in (x, mean, variance)]
    F.batch_norm(x, *(each if each is None else each.clone() for each in (mean, variance)), **options)  # may refuse
    y = F.batch_norm(*given, **{k: v.double() if isinstance(v, torch.Tensor) else v for k, v in options.items()})
    return [each.to(x.dtype) for each in ([y, *given[1:]] if mean is not None and options.get("training") else [y])]


row("softmax log_softmax", one(d=a_dim), weight=2)
row("layer_norm", norms("weight", "bias"), F.layer_norm, weight=2)
row("rms_norm", norms("weight"), F.rms_norm)
row("group_norm", group_norms, F.group_norm)
row("batch_norm", batch_norms, batch_norm, weight=3, constant=("m", "v"))
row("dropout", one(p=among(0.3), training=a_flag), F.dropout)
row(
    "dropout:certain",
    lambda d: {"x": d.tensor(), "p": (p := d.choice(0.0, 0.5, 1.0)), "training": p != 0.5},
    floats_only(F.dropout),
)

# Losses


def a_reduction(d):
    return d.choice(None, "none", "sum")


def classifies(smoothing=True, soft=False, defaults=False):
    def arguments(d):
        x = d.tensor(d.shape(1))
        dim = min(x.dim() - 1, 1)
        labels = d.index(x.shape[:dim] + x.shape[dim + 1 :], x.size(dim))
        options = {"weight": d.maybe(d.tensor([x.size(dim)], POSITIVE)), "ignore_index": None if soft else d.maybe(1)}
        options |= {"reduction": a_reduction(d)} | (
            {"label_smoothing": d.choice(None, 0.1, 0.1, 1.0)} if smoothing else {}
        )
        if defaults:
            options |= {"weight": None, "reduction": d.maybe("sum"), "label_smoothing": None}
        return {"x": x, "t": d.tensor(x.shape, UNIT) if soft else labels} | options

    return arguments


def zero_without_labels(loss):
    def call(x, t, **options):
        if 0 in x.shape[min(x.dim() - 1, 1) :][:1]:
            raise ValueError
        counted = t if t.is_floating_point() else t[t != options.get("ignore_index", -100)]
        return loss(x, t, **({"reduction": "sum"} | options if counted.numel() == 0 else options))

    return call


def pairs(domain=ANY, **options):
    return one(t=lambda d, x: d.tensor(x.shape, domain), **options)


def some_weight(d, x):
    return d.maybe(d.tensor(d.narrowed(x.shape), POSITIVE))


def reduction(d, _):
    return a_reduction(d)


CLASSES = {"function": zero_without_labels(F.cross_entropy), "constant": ("weight",), "weight": 2}
row("cross_entropy", classifies(), **CLASSES)
row("cross_entropy:defaults", classifies(defaults=True), **CLASSES)
row("cross_entropy:soft", classifies(soft=True), without=("special",), **CLASSES)
row("nll_loss", classifies(smoothing=False), zero_without_labels(F.nll_loss), constant=("weight",))
row("mse_loss", pairs(reduction=reduction))
row("l1_loss", pairs(reduction=reduction), floats_only(F.l1_loss))
row("huber_loss", pairs(reduction=reduction, delta=among(None, 0.5, 2.0)))
row(
    "binary_cross_entropy_with_logits",
    pairs(UNIT, weight=some_weight, reduction=reduction, pos_weight=some_weight),
    F.binary_cross_entropy_with_logits,
    constant=("weight", "pos_weight"),
    without=("special",),
)
row("kl_div", pairs(UNIT, reduction=reduction, log_target=a_flag), F.kl_div, without=("special",))
