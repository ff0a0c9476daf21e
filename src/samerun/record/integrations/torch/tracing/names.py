"""Makes a `Trace` of a step's rows, by filling in the names of modules and tensors."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .....model.operations import Operation, Site, Trace, Value
from .....model.weights import encode_sketches
from ..parameter_names import find_instances, named_modules, outermost
from .call_sites import CallSite, line_hashes
from .calls import CallLog, Row
from .data_flow import Sighting


def module_names(torch: Any) -> dict[int, tuple[str, Any]]:
    """Each live module and its name in the largest model that holds it, by its id."""
    trees = [list(named_modules(root)) for root in outermost(find_instances(torch.nn.Module))]
    return {id(one): (name, one) for tree in sorted(trees, key=len) for name, one in tree}


def model_tensors(
    modules: dict[int, tuple[str, Any]], optimizers: Sequence[Any]
) -> Iterator[tuple[Any, Value]]:
    """The tensors that have a name, each with a Value that holds that and its role."""
    for prefix, module in modules.values():
        prefix += "." if prefix else ""
        for name, buffer in module._buffers.items():
            yield buffer, Value("", name=prefix + name, role="buffer")
        for name, parameter in module._parameters.items():
            if parameter is None:
                continue
            yield parameter, Value("", name=prefix + name, role="parameter")
            if parameter.is_leaf:
                yield parameter.grad, Value("", name=f"{prefix}{name}.grad", role="gradient")
            for optimizer in optimizers:
                for key, state in optimizer.state.get(parameter, {}).items():
                    yield state, Value("", name=f"{prefix}{name}.{key}", role="optimizer state")


def finished_trace(
    log: CallLog,
    modules: dict[int, tuple[str, Any]],
    optimizers: Sequence[Any],
    redact: Callable[[str], str],
) -> Trace:
    hashes = line_hashes({row.site.line for row in log.rows if row.site.line})
    named = {
        address: value
        for found, value in model_tensors(modules, optimizers)
        for tensor in log.tensors_in(getattr(found, "_local_tensor", found))
        if (address := log.flow.address_of(tensor))
    }

    def value_of(seen: Sighting) -> Value:
        value, address = seen
        known = named.get(address) if address else None
        return value._replace(name=known.name, role=known.role) if known else value

    def site_of(called: CallSite) -> Site:
        name = kind = None
        if called.module is not None:
            name, kind = modules.get(id(called.module), ("",))[0], type(called.module).__name__
        line_hash = hashes[called.line] if called.line else 0
        return Site(name, kind, called.location, line_hash, called.library)

    def operation_of(row: Row) -> Operation:
        arguments = {k: redact(text) if "'" in text else text for k, text in row.arguments.items()}
        read, written = tuple(map(value_of, row.inputs)), tuple(map(value_of, row.outputs))
        site = site_of(row.site)
        return Operation(
            row.name, row.phase, row.kind, site, arguments, read, written, row.has_gradient
        )

    sketches = {key: encode_sketches([one]) for key, one in log.flow.digests.sketches.items()}
    return Trace(tuple(map(operation_of, log.rows)), sketches)
