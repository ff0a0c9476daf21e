"""Gathers what goes into a sampled step, so that `diff` can say what differed first."""

import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ....model.weights import SUM_LENGTH, StepFacts
from ....redaction.redactor import Redactor
from ...hooks.global_generators import python_states
from .checksums import Checksums, Pending
from .parameter_names import named_modules, tensors_in
from .shards import digest

#: In one step: how many calls have their inputs recorded, and how many are looked at, which an
#: evaluation between two steps uses up.
_RECORDED_CALLS, _SEEN_CALLS = 16, 1000
#: Of so many parameters, spread over the optimizer, the state is read. It is forgotten, reset or
#: cast for all of them at once, and to read it all would cost as much as all else together.
_STATES = 8
#: Of a batch: how many parts are looked at, and how many elements of a loaded tensor are read.
_BATCH_PARTS, _LOADED_ELEMENTS = 64, 1 << 16


class BatchWatch:
    """The batch of one step, and the generators that it draws from."""

    def __init__(self, torch: Any, checksums: Checksums, previous: "BatchWatch | None") -> None:
        """`previous` is of the step that has just ended, if that was watched."""
        self._torch, self._checksums = torch, checksums
        self._states = (previous and previous.final_states) or _generator_states(torch)
        self.final_states: dict[str, Any] = {}
        self._inputs: list[Pending[str]] = []
        self._seen_calls = 0
        self.loaded: Any = None

    @property
    def has_seen_enough(self) -> bool:
        return len(self._inputs) >= _RECORDED_CALLS or self._seen_calls >= _SEEN_CALLS

    def note_call(self, module: Any, arguments: Any) -> None:
        """Only a model or a loss counts. A dataset's transforms are modules too."""
        torch = self._torch
        tensors, within_objects = self._tensors_of(arguments)
        has_parameters = any(one._parameters for _, one in named_modules(module))
        if self.has_seen_enough or not (has_parameters or any(t.requires_grad for t in tensors)):
            return
        self._seen_calls += 1
        if torch.is_grad_enabled() and not _is_being_traced(torch):
            if not self._inputs:  # What was drawn until now shows in the batch, if it matters.
                self._states = _generator_states(torch)
            # An object may hold a whole dataset.
            given = [*self._inputs_in(tensors), *_samples_of(self._inputs_in(within_objects))]
            self._inputs.append(self._checksums.of(given))

    def _tensors_of(self, batch: Any) -> tuple[list[Any], list[Any]]:
        """Those in its lists and dictionaries, and those in the attributes of other objects."""
        plain = tensors_in(batch, self._torch, _BATCH_PARTS)
        deeper = tensors_in(batch, self._torch, _BATCH_PARTS, in_attributes=True)
        return list(plain.values()), [one for path, one in deeper.items() if path not in plain]

    def _inputs_in(self, tensors: list[Any]) -> list[Any]:
        parameter = self._torch.nn.Parameter
        given = (one for one in tensors if one.grad_fn is None and type(one) is not parameter)
        return self._checksums.usable(given)

    def finish(self) -> Pending[StepFacts]:
        loaded = self._checksums.usable(itertools.chain(*self._tensors_of(self.loaded)))
        inputs, of_loaded = self._inputs, self._checksums.of(list(_samples_of(loaded)))
        self.final_states = _generator_states(self._torch)
        drawn = {
            name: digest(state)
            for name, state in self.final_states.items()
            if self._states.get(name, state) != state
        }

        def facts() -> StepFacts | None:
            texts = [text for pending in (*inputs, of_loaded) if (text := pending()) is not None]
            if len(texts) <= len(inputs):
                return None
            given = _split("".join(texts[:-1]))
            return StepFacts(inputs=given, loaded=_split(texts[-1]), random_state=drawn)

        return facts


class OptimizerFacts:
    """An optimizer's state, hyperparameters and gradients, as its step begins."""

    def __init__(self, checksums: Checksums, optimizer: Any, redactor: Redactor) -> None:
        self._checksums, self._redactor = checksums, redactor
        self._name = type(optimizer).__name__
        self._copies: list[Pending[Any]] = []
        self._groups: dict[int, dict[str, Any]] = {}
        self._counts: list[int] = []
        self._states: list[Pending[str]] = []
        self._gradients: list[Pending[str]] = []
        self.has_gradients = False

    def note_call(self, optimizer: Any) -> None:
        """A step may take several calls, each with other parameters."""
        for group in optimizer.param_groups:
            settings = ((k, v) for k, v in group.items() if type(k) is str and _is_setting(k, v))
            self._groups[id(group)] = {key: self._plain(value) for key, value in settings}
        states = [state for state in states_of(optimizer) if state]
        spread = states[:: math.ceil(len(states) / _STATES) or 1]
        values = [value for state in spread for value in state.values()]
        self._counts += [len(states), *(value for value in values if type(value) is int)]
        if len(self._states) < _STATES:
            self._states.append(self._checksums.of(self._checksums.usable(values)))
        self.has_gradients = False

    def note_gradients(self, optimizer: Any) -> None:
        gradients = (one.grad for group in optimizer.param_groups for one in group["params"])
        self._gradients.append(self._checksums.of(self._checksums.usable(gradients)))
        self.has_gradients = True

    def added_to(self, facts: StepFacts) -> StepFacts | None:
        """None until the device has finished."""
        state, gradients = _joined(self._states), _joined(self._gradients)
        if state is None or gradients is None or any(copy() is None for copy in self._copies):
            return None
        groups = self._groups.values()
        return facts._replace(
            optimizer=self._name,
            groups=tuple({k: _resolved(v) for k, v in group.items()} for group in groups),
            optimizer_state=digest([state, self._counts]),
            gradients=digest(gradients) if gradients else None,
        )

    def _plain(self, value: Any) -> Any:
        """JSON data, with a function in place of each number that is still on its way."""
        if isinstance(value, tuple | list):
            return [self._plain(one) for one in value]
        if self._checksums.can_sum(value) and value.numel() == 1 and not value.is_complex():
            self._copies.append(self._checksums.value_of(value))
            return self._copies[-1]
        if isinstance(value, str):
            return self._redactor.text(value)
        if isinstance(value, float):
            return float(value)
        return value if value is None or type(value) in (bool, int) else type(value).__name__


def states_of(optimizer: Any) -> Iterator[dict[Any, Any]]:
    """In the order of the parameters, which that of a loaded state need not be."""
    by_parameter = getattr(optimizer, "state", None)
    for group in optimizer.param_groups if isinstance(by_parameter, dict) else ():
        for parameter in group["params"]:
            if isinstance(state := dict.get(by_parameter, parameter), dict):  # type: ignore[arg-type]
                yield state


def earlier_steps_of(optimizer: Any, checksums: Checksums) -> Callable[[], Any] | None:
    """The count that Adam and its like keep, which a checkpoint restores. None if there is none."""
    count = next((state["step"] for state in states_of(optimizer) if "step" in state), None)
    if checksums.can_sum(count) and count.numel() == 1:  # type: ignore[union-attr]
        return checksums.value_of(count)
    return (lambda: count) if type(count) in (int, float) else None


def _joined(sums: list[Pending[str]]) -> str | None:
    texts = [text for pending in sums if (text := pending()) is not None]
    return "".join(texts) if len(texts) == len(sums) else None


def _is_setting(key: str, value: Any) -> bool:
    is_long = isinstance(value, tuple | list) and len(value) > _BATCH_PARTS
    return key not in ("params", "param_names") and not is_long


def _resolved(value: Any) -> Any:
    if isinstance(value, list):
        return [_resolved(one) for one in value]
    return value() if callable(value) else value


def _samples_of(tensors: Iterable[Any]) -> Iterator[Any]:
    """A CPU would take long over a whole batch of images, and leave the GPU idle."""
    for tensor in tensors:
        if tensor.numel() <= _LOADED_ELEMENTS:
            yield tensor
        elif tensor.is_contiguous():
            yield tensor.detach().view(-1)[:: math.ceil(tensor.numel() / _LOADED_ELEMENTS) | 1]


def _generator_states(torch: Any) -> dict[str, Any]:
    """A CUDA generator's state is on the host, so that reading it waits for nothing."""
    states: dict[str, Any] = {**python_states(sys.modules)}
    state = torch.default_generator.get_state()
    states["torch"] = state.view(torch.int64).tolist()
    if torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing():
        for number, generator in enumerate(torch.cuda.default_generators):
            states[f"cuda:{number}"] = generator.initial_seed(), generator.get_offset()
    return states


def _is_being_traced(torch: Any) -> bool:
    """Then a call into torch would join the script's graph, or meet tensors with no data."""
    return bool(
        torch._C._get_tracing_state()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
    )


def _split(sums: str) -> tuple[str, ...]:
    parts = (sums[start : start + SUM_LENGTH] for start in range(0, len(sums), SUM_LENGTH))
    return tuple(dict.fromkeys(parts))
