"""The order in which a person would look for a run's settings and inputs. It decides nothing."""

import posixpath
import re
from typing import Any

from ..model.paths import path_and_parents
from ..model.setup import Input, Setup, flat_config

_HYPERPARAMETER = re.compile(
    r"(?i)(^|[._])(lr|learning_rate|batch_size|seed|(max_|num_|n_)?epochs|max_(steps|iters)|"
    r"total_timesteps|weight_decay|dropout|momentum|n_layers?|num_layers|n_embd|hidden_size|"
    r"model(_name(_or_path)?)?|dataset(_name)?|env_id|num_leaves|max_depth|n_estimators)$"
)
_SETTINGS = re.compile(r"(\.(ya?ml|toml|ini|cfg|conf|gin|env|lock)|(^|/)\.[^/]*)$")


def config_by_interest(setup: Setup) -> list[tuple[str, Any]]:
    """With dotted keys: those that the command set, the usual hyperparameters, and the rest."""
    given = {word.partition("=")[0].lstrip("-+").replace("-", "_") for word in setup.command}
    return sorted(
        flat_config(setup.config).items(),
        key=lambda item: (item[0] not in given, not _HYPERPARAMETER.search(item[0])),
    )


def inputs_by_interest(setup: Setup) -> list[Input]:
    """Data, then files of settings, then what lies in a listed folder. The larger come first."""
    paths = {item.path for item in setup.inputs}

    def sort_key(item: Input) -> tuple[bool, bool, int]:
        is_listed_already = not paths.isdisjoint(path_and_parents(posixpath.dirname(item.path)))
        return is_listed_already, bool(_SETTINGS.search(item.path)), -(item.size or 0)

    return sorted(setup.inputs, key=sort_key)
