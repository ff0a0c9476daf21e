"""Turns each call of an operator into a row of the trace."""

import _thread
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .....model.named_tuple import NamedTuple
from .....model.operations import OperationKind, Phase
from .call_sites import CallSite
from .data_flow import DataFlow, Sighting
from .schemas import Parameter, Schema

_MAX_TEXT = 200


class Row:
    """An `Operation` whose names are still to be filled in."""

    def __init__(self, name: str, phase: Phase, kind: OperationKind, site: CallSite) -> None:
        self.name, self.kind, self.site = name, kind, site
        self.phase: Phase = phase
        self.arguments: dict[str, str] = {}
        self.inputs: list[Sighting] = []
        self.outputs: list[Sighting] = []
        self.has_gradient = False


Arguments = list[tuple[Parameter, Any]]


class Call(NamedTuple):
    """An operator that has begun. It has a row for each tensor if it works on lists of them."""

    schema: Schema
    rows: list[Row]
    #: For each row, the tensors that it will change in place. A view has its input here.
    held: list[list[Any]]
    generator: Any = None
    random_state: Any = None


class CallLog:
    def __init__(self, torch: Any) -> None:
        self._torch, self.flow = torch, DataFlow(torch)
        self.rows: list[Row] = []
        #: Autograd has a thread for each GPU.
        self._lock = _thread.allocate_lock()

    def bind(self, schema: Schema, given: Sequence[Any], named: Mapping[str, Any]) -> Arguments:
        parameters = schema.parameters or [Parameter(str(n)) for n in range(len(given))]
        return [
            (one, given[place] if place < len(given) else named.get(one.name, one.default))
            for place, one in enumerate(parameters)
        ]

    def begin(self, schema: Schema, arguments: Arguments, phase: Phase, site: CallSite) -> Call:
        """Inputs are looked at before the call, which may overwrite them."""
        call = Call(schema, [], [])
        with self._lock:
            for own in _per_tensor(arguments) if schema.is_per_tensor else (arguments,):
                row = Row(schema.name, phase, schema.kind, site)
                call.held.append(self._take_arguments(row, own))
                call.rows.append(row)
        if schema.is_random and (generator := self._generator(arguments)):
            return call._replace(generator=generator, random_state=generator.get_state())
        return call

    def _take_arguments(self, row: Row, arguments: Arguments) -> list[Any]:
        held = []
        has_autograd = self._torch.is_grad_enabled()
        is_training = any(one.name == "training" and value for one, value in arguments)
        for parameter, value in arguments:
            tensors = list(self.tensors_in(value))
            is_statistic = parameter.name.startswith("running_")
            if row.kind == "view" or (parameter.is_written and (is_training or not is_statistic)):
                held += tensors
            if not parameter.is_read or row.kind in ("entry", "allocation"):
                continue
            row.has_gradient |= has_autograd and any(one.requires_grad for one in tensors)
            if not tensors and (text := self._text(value)):
                row.arguments[parameter.name] = text
            elif row.kind != "view":
                row.inputs += map(self.flow.read, tensors)
        return held

    def end(self, call: Call, result: Any) -> None:
        results = list(self.tensors_in(result))
        with self._lock:
            for place, (row, held) in enumerate(zip(call.rows, call.held, strict=True)):
                own = results[place : place + 1] if call.schema.is_per_tensor else results
                self._take_results(row, own, held)
                if call.generator and (
                    drawn := self.flow.drawn(call.generator, call.random_state, len(self.rows))
                ):
                    row.inputs.append(drawn[0])
                    row.outputs.append(drawn[1])
                if row.outputs:
                    self.rows.append(row)

    def _take_results(self, row: Row, results: list[Any], held: list[Any]) -> None:
        flow, position = self.flow, len(self.rows)
        if row.kind == "allocation":
            row.outputs = [flow.allocated(tensor, position) for tensor in results]
        elif row.kind in ("view", "entry"):
            part = sum(tensor.numel() for tensor in results)
            row.inputs = [flow.read(tensor, part=part) for tensor in held[:1] or results]
            is_for_a_product = row.name == "aten.t" and (
                row.phase == "backward" or isinstance(held[0], self._torch.nn.Parameter)
            )
            transpose_of = row.inputs[0][0].checksum if is_for_a_product else ""
            row.outputs = [flow.viewed(tensor, position, transpose_of) for tensor in results]
        else:
            written = {id(tensor): tensor for tensor in (*results, *held)}.values()
            is_ready = row.kind != "collective"
            row.outputs = [flow.written(one, position, is_ready=is_ready) for one in written]

    def mark(self, kind: OperationKind, phase: Phase, site: CallSite, tensor: Any) -> None:
        """Note a tensor that is a result of the step."""
        with self._lock:
            row = Row(kind, phase, kind, site)
            row.inputs.append(self.flow.read(getattr(tensor, "_local_tensor", tensor)))
            self.rows.append(row)

    def tensors_in(self, value: Any) -> Iterator[Any]:
        if isinstance(value, self._torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            for item in value:
                yield from self.tensors_in(item)

    def _text(self, value: Any) -> str | None:
        """None for what has no stable spelling, such as a process group."""
        items = value if isinstance(value, list | tuple) else [value]
        kinds = int, float, complex, str, self._torch.dtype
        is_plain = items and all(isinstance(item, kinds) for item in items)
        return repr(value)[:_MAX_TEXT] if is_plain else None

    def _generator(self, arguments: Arguments) -> Any:
        torch, named = self._torch, {one.name: value for one, value in arguments}
        if named.get("generator") is not None:
            return named["generator"]
        devices = (tensor.device for tensor in self.tensors_in([*named.values()]))
        device = named.get("device") or next(devices, None)
        if device is None or device.type == "cpu":
            return torch.default_generator
        if device.type != "cuda":
            return None
        index = torch.cuda.current_device() if device.index is None else device.index
        return torch.cuda.default_generators[index]


def _per_tensor(arguments: Arguments) -> Iterator[Arguments]:
    """So a foreach optimizer has the rows of a plain one."""
    count = len(arguments[0][1])
    for place in range(count):
        yield [
            (
                one,
                value[place] if isinstance(value, list | tuple) and len(value) == count else value,
            )
            for one, value in arguments
        ]
