"""Regenerates reference.safetensors: 100 steps of PyTorch's optimisers and schedules on the problem of pytorch.cpp."""

from pathlib import Path
from unittest import mock

import torch
from safetensors.torch import save_file
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.optim import SGD, Adam, AdamW, Muon, RMSprop, lr_scheduler

saved = {}


def case(name, optimizer, *schedules, clip=None):
    """Saves a row for every step: the rate that it used, and a mix of the parameters that it gave."""
    a = torch.arange(6.0, dtype=torch.float64).cos().reshape(3, 2).requires_grad_()
    b = torch.arange(8.0, dtype=torch.float64).sin().reshape(2, 4).requires_grad_()
    optimizer = optimizer([a, b])
    schedules = [make(optimizer) for make in schedules]
    rows = []
    for step in range(100):
        optimizer.zero_grad()
        target = (torch.arange(12.0, dtype=torch.float64) * (1 + step % 3)).sin().reshape(3, 4)
        # b sits out every seventh step, and so keeps a count of its own.
        ((a @ (b.detach() if step % 7 == 3 else b) - target) ** 2).mean().backward()
        if clip:
            clip([a, b])
        optimizer.step()
        values = torch.cat([a.flatten(), b.flatten()]).detach()
        rows.append([optimizer.param_groups[-1]["lr"], values @ torch.arange(1.0, 15.0, dtype=torch.float64).sqrt()])
        for schedule in schedules:
            schedule.step()
    saved[name] = torch.tensor(rows, dtype=torch.float64)


def sgd(p):
    return SGD(p, lr=0.1)


def groups(p):
    return AdamW([{"params": p[:1], "lr": 0.02, "weight_decay": 0.3}, {"params": p[1:], "lr": 0.005}])


case("sgd", sgd)
case("sgd_momentum", lambda p: SGD(p, lr=0.05, momentum=0.9, dampening=0.2, weight_decay=0.01))
case("sgd_nesterov", lambda p: SGD(p, lr=0.05, momentum=0.8, nesterov=True))
case("adam", Adam)
case("adam_amsgrad", lambda p: Adam(p, lr=0.02, betas=(0.7, 0.9), eps=1e-3, weight_decay=0.1, amsgrad=True))
case("adamw", AdamW)
case("groups", groups)
case("rmsprop", RMSprop)
case("rmsprop_full", lambda p: RMSprop(p, lr=3e-3, alpha=0.9, eps=1e-3, weight_decay=0.1, momentum=0.5, centered=True))
case("muon_bfloat16", Muon)
# PyTorch orthogonalises in bfloat16. Without that rounding, the two can be compared closely.
with mock.patch("torch.bfloat16", torch.float64), mock.patch("torch.Tensor.bfloat16", torch.Tensor.clone):
    case("muon", Muon)
    case("muon_plain", lambda p: Muon(p, lr=0.02, nesterov=False, ns_steps=3, adjust_lr_fn="match_rms_adamw"))

case("step", sgd, lambda o: lr_scheduler.StepLR(o, 30, gamma=0.5))
case("linear", sgd, lambda o: lr_scheduler.LinearLR(o, start_factor=0.1, total_iters=20))
case("cosine", groups, lambda o: lr_scheduler.CosineAnnealingLR(o, 80, eta_min=0.001))
case("lambda", sgd, lambda o: lr_scheduler.LambdaLR(o, lambda step: 1 / (1 + step)))
case("chained", sgd, lr_scheduler.LinearLR, lambda o: lr_scheduler.CosineAnnealingLR(o, 100))
case("one_cycle", groups, lambda o: lr_scheduler.OneCycleLR(o, [0.05, 0.02], 100))
case(
    "one_cycle_linear",
    lambda p: SGD(p, momentum=0.5),
    lambda o: lr_scheduler.OneCycleLR(o, 0.1, 100, pct_start=0.255, anneal_strategy="linear", cycle_momentum=False),
)

case("clip_norm", sgd, clip=lambda p: clip_grad_norm_(p, 0.3))
case("clip_max_norm", sgd, clip=lambda p: clip_grad_norm_(p, 0.1, norm_type=float("inf")))
case("clip_value", sgd, clip=lambda p: clip_grad_value_(p, 0.05))

save_file(saved, Path(__file__).with_name("reference.safetensors"), {"torch": str(torch.__version__)})
