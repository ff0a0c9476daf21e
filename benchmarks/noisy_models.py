"""Small models whose gradients are summed in another order in every run.

On a GPU that is the work of a kernel whose threads race. On a CPU it is emulated.
"""

import os
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

import samerun

_SYMBOLS, _LENGTH, _WIDTH = 24, 12, 32
#: It is seeded by the system, and draws nothing but the orders of summation.
_ORDER = torch.Generator().manual_seed(int.from_bytes(os.urandom(7), "little"))


class Settings(NamedTuple):
    model: str
    seed: int
    is_bf16: bool
    device: str = "cpu"
    lr: float = 3e-3
    eps: float = 1e-8
    decays_biases: bool = False
    gelu: str = "none"
    label_smoothing: float = 0.0
    data_order: int = 0
    #: From this step on, the labels are smoothed by 0.1.
    late_change: int | None = None


class Embedding(nn.Embedding):
    """On a GPU, the backward pass of `index_select` adds its rows in the order that they arrive."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.weight.index_select(0, x.flatten()).unflatten(0, x.shape)


class Linear(nn.Linear):
    """The same function as `nn.Linear`. On a CPU, its rows and output features are shuffled."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.is_cuda:
            return super().forward(x)
        flat = x.reshape(-1, self.in_features)
        rows, features = (torch.randperm(n, generator=_ORDER) for n in (len(flat), len(self.bias)))
        y = functional.linear(flat[rows], self.weight[features], self.bias[features])
        return y[rows.argsort()][:, features.argsort()].view(*x.shape[:-1], -1)


def _head(width: int, gelu: str) -> list[nn.Module]:
    return [Linear(width, 2 * _WIDTH), nn.GELU(gelu), Linear(2 * _WIDTH, _SYMBOLS)]


class Block(nn.Module):
    def __init__(self, gelu: str, dropout: float) -> None:
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(_WIDTH), Linear(_WIDTH, 3 * _WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(_WIDTH),
            Linear(_WIDTH, 4 * _WIDTH),
            nn.GELU(gelu),
            Linear(4 * _WIDTH, _WIDTH),
            nn.Dropout(dropout),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm(x)).chunk(3, -1)
        x = x + functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + self.mlp(x)


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = Linear(2 * _WIDTH, _WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        states = [torch.zeros_like(x[:, 0])]
        for three in x.split(3, 1):
            states.append(self.cell(torch.cat([three.mean(1), states[-1]], -1)).tanh())
        return x + torch.stack(states[:-1], 1).repeat_interleave(3, 1)


class Convolution(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv, self.norm = nn.Conv1d(_WIDTH, 4 * _WIDTH, 3), nn.BatchNorm1d(4 * _WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.norm(self.conv(functional.pad(x.mT, (2, 0)))).relu().mT


def _layers(model: str, gelu: str) -> list[nn.Module]:
    if model == "transformer":
        return [Block(gelu, 0), Block(gelu, 0), Linear(_WIDTH, _SYMBOLS)]
    if model == "ReLU MLP":
        return [Linear(_WIDTH, 256), nn.ReLU(), Linear(256, 256), nn.ReLU(), *_head(256, gelu)]
    if model == "transformer with dropout and a warm-up":
        return [*(Block(gelu, 0.1) for _ in range(3)), Linear(_WIDTH, _SYMBOLS)]
    if model == "convolution with BatchNorm and ReLU":
        return [Convolution(), *_head(4 * _WIDTH, gelu)]
    return [Recurrent(), nn.Dropout(0.2), *_head(_WIDTH, gelu)]


#: The rule was tuned on the first two, with seeds below 100, and on nothing else.
TUNED_ON = ("transformer", "ReLU MLP")
HELD_OUT = (
    "transformer with dropout and a warm-up",
    "convolution with BatchNorm and ReLU",
    "recurrent, with dropout",
)


def train(settings: Settings, steps: int) -> str:
    """Records a run that predicts the next symbol of a Markov chain, and returns its id."""
    torch.manual_seed(settings.seed)
    chain, text = (
        torch.randn(_SYMBOLS, _SYMBOLS).mul(2).softmax(1),
        [torch.randint(_SYMBOLS, (512,))],
    )
    for _ in range(_LENGTH):
        text.append(chain[text[-1]].multinomial(1)[:, 0])
    data, order = torch.stack(text, 1), torch.Generator().manual_seed(settings.data_order)
    with samerun.start() as run:
        model = nn.Sequential(
            Embedding(_SYMBOLS, _WIDTH), *_layers(settings.model, settings.gelu)
        ).to(settings.device)
        groups = [
            {"params": [p for p in model.parameters() if p.dim() > 1]},
            {
                "params": [p for p in model.parameters() if p.dim() == 1],
                "weight_decay": 0.1 * settings.decays_biases,
            },
        ]
        optimizer = torch.optim.AdamW(groups, settings.lr, eps=settings.eps, weight_decay=0.1)
        warm_up = 50 if "warm-up" in settings.model else 1
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min(step / warm_up, 1) if warm_up > 1 else 1
        )
        for step in range(steps):
            batch = data[torch.randint(len(data), (16,), generator=order)].to(settings.device)
            is_late = settings.late_change is not None and step >= settings.late_change
            with torch.autocast(settings.device, torch.bfloat16, enabled=settings.is_bf16):
                loss = functional.cross_entropy(
                    model(batch[:, :-1]).flatten(0, 1),
                    batch[:, 1:].flatten(),
                    label_smoothing=0.1 if is_late else settings.label_smoothing,
                )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            run.log({"loss": loss.item()}, step=step)
    return run.id
