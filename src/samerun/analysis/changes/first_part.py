"""How well a Change fits the part of a training step that differed first. It only orders them."""

import enum
import re

from ...model.change import Change, Suspicion
from ...model.result import Divergence
from ...model.weights import StepPart
from .patches import changed_lines


class Fit(enum.IntEnum):
    """The best first."""

    #: Its values are those of the hyperparameter, or it is of the kind that makes this part.
    DIRECT = enum.auto()
    #: Its name or its changed lines have a word that goes with this part.
    BY_WORD = enum.auto()
    NONE = enum.auto()


_KINDS: dict[StepPart, tuple[str, ...]] = {
    "initial-weights": ("seed",),
    "batch": ("input", "listing", "loader", "seed"),
    "random-state": ("seed",),
}
#: Each is the start of a word.
_WORDS: dict[StepPart, str] = {
    "initial-weights": "seed|init|pretrain|checkpoint|ckpt|resume|hidden|width|dim|layer|embd",
    "optimizer-state": "optim|state|resume|checkpoint|ckpt",
    "hyperparameters": "optim|sched",
    "batch": "data|batch|loader|shuffl|sampl|augment|transform|crop|flip|token|worker|split|seed",
    "random-state": "seed|rand|rng|generator|drop",
    "gradients": "loss|criterion|forward|backward|drop|clip|smooth|amp|autocast|precision|thread|"
    "activ|relu|gelu|silu|tanh|sigmoid|softmax|norm|attn|attention",
    "weights": "optim|clamp|ema",
    "buffers": "buffer|momentum|batchnorm|bn|running",
    "metrics": "eval|val|test|metric|score",
}
_OTHER_NAMES = {"lr": "learning_rate|warmup|decay_iters", "weight_decay": "wd", "betas": "beta"}


def fit_of(change: Change, divergence: Divergence | None) -> Fit:
    if divergence is None or divergence.first is None:
        return Fit.NONE
    own = [change, *(effect for effect in change.effects if effect.suspect)]
    values = {_numbers(one.a, one.b) for one in divergence.hyperparameters} - {None}
    kinds = _KINDS.get(divergence.first, ())
    if any(
        (one.kind in kinds and one.suspicion < Suspicion.UNKNOWN)
        or (divergence.first == "initial-weights" and _sets_initial_weights(one))
        or _numbers(one.a, one.b) in values
        for one in own
    ):
        return Fit.DIRECT
    if change.kind == "seed":  # Such as one that a library took for ids. Its name says nothing.
        return Fit.NONE
    if change.kind == "file" and change.suspicion == Suspicion.UNKNOWN:  # Neither run opened it.
        return Fit.NONE
    names = (one.name for one in divergence.hyperparameters)
    words = [_WORDS[divergence.first]]
    words += (word for n in names for word in (re.escape(n), _OTHER_NAMES.get(n)) if word)
    text = " ".join([*(one.name for one in own), *changed_lines(change.patch)])
    is_named = re.search(rf"(?<![a-z])({'|'.join(words)})", text.lower().replace("-", "_"))
    return Fit.BY_WORD if is_named else Fit.NONE


def _sets_initial_weights(change: Change) -> bool:
    """A library's choice of random generator, or of the type of its weights."""
    return change.kind == "setting" and bool(re.search("prng|threefry|floatx|x64", change.name))


def _numbers(a: object, b: object) -> tuple[float, float] | None:
    try:
        return float(str(a)), float(str(b))
    except ValueError:
        return None
