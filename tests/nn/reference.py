"""Regenerates reference.safetensors: what PyTorch's layers give for the cases of layers.cpp."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

torch.manual_seed(0)
saved = {}


def case(name, layer, *inputs, call=None):
    """Inputs are shapes or tensors. Saves a training pass with its gradients, then a pass in eval mode."""
    inputs = [torch.randn(x) if isinstance(x, tuple) else x for x in inputs]
    call = call or layer

    def keep(part, named):
        for key, value in named:
            saved[f"{name}/{part}/{key}"] = value.detach().clone().contiguous()

    def outputs():
        result = call(*inputs)
        return [result] if isinstance(result, torch.Tensor) else list(result)

    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.normal_(0, 0.5)
    keep("state", layer.state_dict().items())
    keep("input", enumerate(inputs))
    inputs[0].requires_grad_(inputs[0].is_floating_point())
    results = outputs()
    keep("output", enumerate(results))
    sum((y.flatten() * torch.arange(y.numel()).cos()).sum() for y in results).backward()
    keep("grad", ((key, p.grad) for key, p in [*layer.named_parameters(), ("input", inputs[0])] if p.requires_grad))
    keep("buffer", layer.named_buffers())
    layer.eval()
    keep("eval", enumerate(outputs()))


image = (2, 4, 5, 4)
case("linear", nn.Sequential(nn.Linear(3, 4), nn.Identity(), nn.Linear(4, 2, bias=False)), (2, 3, 3))
case("embedding", nn.Embedding(5, 3, padding_idx=-2), torch.tensor([[0, 3], [4, 0]]))
case("conv1d", nn.Conv1d(4, 2, 3, stride=2, padding=1, dilation=2, groups=2), (2, 4, 8))
case("conv2d", nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 0), dilation=(1, 2), groups=2), image)
case("conv2d_same", nn.Conv2d(4, 2, 3, padding="same", bias=False), image)
case("conv_transpose2d", nn.ConvTranspose2d(4, 2, (2, 3), stride=2, padding=1, output_padding=1, groups=2), image)
case("pools1d", nn.Sequential(nn.MaxPool1d(3, stride=1, padding=1), nn.AvgPool1d(2, ceil_mode=True)), (2, 2, 7))
case("pools2d", nn.Sequential(nn.MaxPool2d(2, stride=1), nn.AvgPool2d(2, padding=1, count_include_pad=False)), image)
case("adaptive", nn.Sequential(nn.AdaptiveMaxPool2d((3, 2)), nn.AdaptiveAvgPool2d((2, 1))), image)
case("upsample", nn.Upsample(scale_factor=2, mode="bilinear"), (1, 2, 2, 3))
case("reshape", nn.Sequential(nn.Flatten(), nn.Unflatten(1, (3, 2))), (2, 2, 3))
case("batch_norm1d", nn.BatchNorm1d(3, eps=0.1, momentum=0.3), (5, 3))
case("batch_norm2d", nn.BatchNorm2d(4), image)
case("batch_norm_bare", nn.BatchNorm1d(2, affine=False, track_running_stats=False), (3, 2, 4))
case("layer_norm", nn.Sequential(nn.LayerNorm((2, 3), eps=0.1), nn.LayerNorm(3, bias=False)), (2, 2, 3))
case("group_norm", nn.GroupNorm(2, 4, eps=0.1), image)
case("rms_norm", nn.RMSNorm(4, eps=0.1), (3, 4))
case("rectifiers", nn.Sequential(nn.LeakyReLU(0.3), nn.ELU(2), nn.GELU("tanh"), nn.SiLU(), nn.Tanh()), (3, 4))
case("squashers", nn.Sequential(nn.ReLU(), nn.Softplus(2), nn.Sigmoid(), nn.Softmax(0), nn.LogSoftmax(1)), (3, 4))

own = nn.MultiheadAttention(4, 2, batch_first=True)
future = torch.ones(3, 3, dtype=torch.bool).triu(1)
case("self_attention", own, (2, 3, 4), call=lambda x: own(x, x, x, attn_mask=future)[0])
cross = nn.MultiheadAttention(4, 2, kdim=3, vdim=5)
padding = torch.tensor([[0, 0, 0, 1], [0, 1, 0, 0]], dtype=torch.bool)
hidden = torch.rand(4, 3, 4) < torch.tensor([0, 0.5, 0.5, 0.5])
case(
    "cross_attention",
    cross,
    *[(3, 2, 4), (4, 2, 3), (4, 2, 5), padding, hidden],
    call=lambda q, k, v, p, m: (
        *cross(q, k, v, key_padding_mask=p, attn_mask=m),
        cross(q, k, v, key_padding_mask=p, attn_mask=m, need_weights=False)[0],
    ),
)
single = nn.MultiheadAttention(4, 2, bias=False)
case(
    "unbatched_attention",
    single,
    *[(3, 4), (2, 4), (3, 2)],
    call=lambda q, k, m: single(q, k, k, attn_mask=m, average_attn_weights=False),
)


def flat(result):
    output, (h, c) = result
    return output, h, c


lstm = nn.LSTM(3, 2, num_layers=2, batch_first=True, bidirectional=True)
case("lstm", lstm, (2, 3, 3), (4, 2, 2), (4, 2, 2), call=lambda x, h, c: flat(lstm(x, (h, c))))
bare = nn.LSTM(3, 2, bias=False)
case("unbatched_lstm", bare, (3, 3), call=lambda x: flat(bare(x)))
case("gru", nn.GRU(3, 2, num_layers=2, bidirectional=True), (3, 2, 3), (4, 2, 2))

save_file(saved, Path(__file__).with_name("reference.safetensors"), {"torch": str(torch.__version__)})
