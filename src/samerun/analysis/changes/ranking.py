"""The order of suspects. A name may move a Change down the list, and never clears it."""

import re
from typing import Any

from ...model.change import Change, Suspicion
from ..variable_names import is_of_a_size
from .first_part import Fit, fit_of
from .pair import OUTPUT_PATH, SetupPair

_SAYS_WHERE = re.compile(r"(?i)out|dir|path|file|folder|save|log|ckpt|checkpoint|dest|result|^-?o$")
_SAYS_HOW_TO_REPORT = re.compile(
    r"name|(.*_)?((exp|experiment|run|job|project|study|trial)_?(name|id)|tags?|notes?|comment|"
    r"description|verbose|verbosity|quiet|silent|track|report_to|(out|output|save|log)_?dir)|"
    r"(.*_)?(wandb|mlflow|tensorboard|comet|neptune|tqdm|progress|print|logging|logger|plot)(_.*)?|"
    r"(.*_)?(log|display|report)_(interval|every|freq|level|steps|period).*"
)
_NUMBER_OR_TRUTH = re.compile(r"(?i)[-+.,\[\] \de]+|true|false|yes|no|on|off|none|null")


def rank(pair: SetupPair, changes: list[Change]) -> list[Change]:
    """The suspects come first, the likeliest of them first."""
    if pair.judgement.differs and not any(change.could_explain for change in changes):
        changes = [_reconsidered(change) for change in changes]

    def sort_key(change: Change) -> tuple[bool, Fit, bool, int, bool]:
        suspicion = _suspicion_of(pair, change)
        # Where the training is the same, only what it reports can have changed.
        is_first = pair.judgement.is_training_same and suspicion == Suspicion.REPORTING
        may_fit = change.could_explain and suspicion < Suspicion.REPORTING
        fit = fit_of(change, pair.judgement.divergence) if may_fit else Fit.NONE
        return (
            not change.suspect,
            Fit.DIRECT if is_first else fit,
            # Of the changes that surely alter this part, chance is the least to be learned from.
            fit == Fit.DIRECT and change.kind == "seed",
            0 if is_first else suspicion,
            change.kind == "seed",
        )

    return sorted(changes, key=sort_key)


def _suspicion_of(pair: SetupPair, change: Change) -> Suspicion:
    """That of a setting is adjusted by what followed from it, and by the sort of its value."""
    suspicion = change.suspicion
    if change.kind not in ("argument", "config", "variable") or not change.suspect:
        return suspicion
    if any(effect.kind == "input" and effect.suspect for effect in change.effects):
        return Suspicion.DATA
    if _SAYS_HOW_TO_REPORT.fullmatch(re.sub(r"[^a-z]+", "_", change.name.lower()).strip("_")):
        return Suspicion.REPORTING
    if change.kind == "variable":
        return suspicion
    has_configs = pair.a.config and pair.b.config
    if change.kind == "argument" and has_configs and not change.effects:
        return max(suspicion, Suspicion.UNKNOWN)
    if len(change.effects) > 1 or not all(_is_free_text(pair, v) for v in (change.a, change.b)):
        return suspicion
    is_a_label = pair.are_in_output_names(change.a, change.b)
    return Suspicion.REPORTING if is_a_label else max(suspicion, Suspicion.UNKNOWN)


def _is_free_text(pair: SetupPair, value: Any) -> bool:
    """Unlike a number, or a choice that the code spells out, such as "adam"."""
    if not isinstance(value, str):
        return value is None
    is_a_choice = any(code.has_literal(value) for code in pair.code)
    return not is_a_choice and not _NUMBER_OR_TRUTH.fullmatch(value)


def _reconsidered(change: Change) -> Change:
    """For when nothing else explains a difference. `--model vit` may name the folder of the
    outputs and do more than that, and a library may read the size of a job."""
    names_outputs = change.cleared == OUTPUT_PATH and not _SAYS_WHERE.search(change.name)
    if names_outputs or (change.kind == "variable" and is_of_a_size(change.name)):
        return change._replace(suspect=True, cleared=None)
    return change
