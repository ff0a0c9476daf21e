"""The sentences of a `trace` answer as plain text, for the terminal and HTML alike."""

from collections.abc import Iterator

from ..analysis.trace.finding import Compared, Finding
from ..model.operations import RANDOM_STATE, Operation, Site, Value
from ..text.plural import abbreviated_list, count
from ..workflows.trace.trace import TraceAnswer

_PHASES = {
    "setup": "before the first forward pass",
    "forward": "in the forward pass of step {step}",
    "backward": "in the backward pass of step {step}",
    "optimizer": "in the optimizer's part of step {step}",
}
_REACHES = {
    "loss": "the loss",
    "weights": "the weights",
    "buffers": "the model's buffers",
    "optimizer-state": "the optimizer's state",
}
_FIDELITY = {
    "exact": "gave the recorded weights, bit for bit",
    "noisy": "does not repeat exactly, so it was traced {times} times",
    "changed-by-tracing": "gave other weights than the record, because of the tracing",
    "not-reproduced": "gave other weights than the record, with or without tracing",
}
_SHOWN_VALUES, _LONG_TEXT = 3, 100


def headline(answer: TraceAnswer) -> str:
    step = answer.request and f"{answer.request.step:,}"
    if answer.problem:
        return f"Unverified: {answer.problem}"
    if answer.finding is None and step:
        return f"Identical in step {step}: no difference reaches the loss or the weights"
    if answer.finding is None:
        return "Identical: the two runs have the same results, so there is no step to trace"
    what = "the first operation that does not repeat" if answer.is_noise else "the first difference"
    return f"Found {what}: {operation_text(answer)}"


def operation_text(answer: TraceAnswer) -> str:
    assert answer.finding is not None
    assert answer.request is not None
    operation, request = answer.finding.operation, answer.request
    name = "a compiled region" if operation.kind == "compiled" else operation.name
    at = f" at {operation.site.location}" if operation.site.location else ""
    when = _PHASES[operation.phase].format(step=f"{request.step:,}")
    if number := int(request.optimizer.split()[-1]):
        when += " of the second optimizer" if number == 1 else f" of optimizer {number} (from 0)"
    return f"{name}{at}, {when}" + (f", on rank {answer.finding.rank}" if answer.ranks > 1 else "")


def side_names(answer: TraceAnswer) -> tuple[str, str]:
    if answer.is_noise:
        return "one repeat", "another"
    a, b = answer.a.run, answer.b.run
    return (a.label, b.label) if a.label != b.label else (a.info.id, b.info.id)


def how_it_differs(finding: Finding, sides: tuple[str, str]) -> str:
    a, b = finding.a, finding.b
    if not (a and b):
        return f"Another operation: only {sides[a is None]} has it"
    if finding.differs == "operation" and a.kind == b.kind == "compiled":
        return f"Another operation: the compiled graphs differ{_graph_changes(a, b)}"
    if finding.differs == "operation":
        return f"Another operation: {a.name} → {b.name}"
    if finding.differs == "arguments":
        changed = (
            f"{name} {old} → {new}" for name, (old, new) in changed_arguments(finding).items()
        )
        return f"Other arguments: {', '.join(changed)}"
    if finding.differs == "input":
        return f"Another input: {origin_text(finding)}"
    is_exact = all(x.checksum == y.checksum for x, y in zip(a.inputs, b.inputs, strict=False))
    return (
        f"Another output from {'equal inputs' if is_exact else 'inputs that differ only by noise'}"
    )


def changed_arguments(finding: Finding) -> dict[str, tuple[str, str]]:
    if finding.differs != "arguments" or not (finding.a and finding.b):
        return {}
    a, b = finding.a.arguments, finding.b.arguments
    if len(a) == len(b):  # The forms of one operator have other names for the same arguments.
        a = dict(zip(b, a.values(), strict=True))
    pairs = {name: (a.get(name, "None"), b.get(name, "None")) for name in {**a, **b}}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _graph_changes(a: Operation, b: Operation) -> str:
    old, new = (set(one.arguments.get("graph", "").split()) for one in (a, b))
    parts = (("without", sorted(old - new)), ("with", sorted(new - old)))
    return "".join(f", {word} {abbreviated_list(names)}" for word, names in parts if names)


def origin_text(finding: Finding) -> str:
    """What the input that differs is, and where it came from."""
    value, origin = finding.other_input, finding.origin or finding.operation
    at = f" at {origin.site.location}" if finding.origin and origin.site.location else ""
    if origin.kind == "collective":
        return f"the result of {origin.name}, which depends on the other ranks"
    if origin.kind == "allocation":
        return f"memory from {origin.name}{at}, which no torch operation has filled"
    if value is None:
        return "it has other tensors"
    if value.dtype == RANDOM_STATE:
        return "the random generator is in another state, by another seed or by earlier draws"
    if value.is_overwritten:
        return f"{value.name or 'a tensor'} was changed by NumPy or by native code, outside torch"
    if origin.kind == "entry":
        source = "a DataLoader worker" if value.role == "batch" else "Python, NumPy or a file"
        return f"data from {source}, which came into torch{at or ' here'}"
    if value.sources:
        return "an earlier operation's result, but another one than in the other run"
    if value.name:
        return f"the {value.role} {value.name} differed before this step began"
    return f"a tensor that was made before this step{f', and that is taken{at}' if at else ''}"


def facts(answer: TraceAnswer) -> Iterator[tuple[str, str]]:
    """A label and a text for all else that is known of the operation."""
    assert answer.finding is not None
    finding, sides = answer.finding, side_names(answer)
    operation = finding.operation
    yield "module", module_text(operation.site)
    lines = {
        sides[side]: f"{one.site.location}  {answer.lines.get((side, one.site.location), '')}"
        for side, one in enumerate((finding.a, finding.b))
        if one and one.site.location
    }
    yield from _either("line", lines)
    yield "library", operation.site.library or ""
    both = [(side, one) for side, one in zip(sides, (finding.a, finding.b), strict=True) if one]
    yield from _value_rows("input", {side: one.inputs for side, one in both})
    yield from _value_rows("output", {side: one.outputs for side, one in both})
    if finding.differs != "arguments" and operation.kind != "compiled":
        yield from _either("arguments", {side: _arguments_text(one) for side, one in both})
    yield "difference", _difference_text(finding)


def _either(label: str, texts: dict[str, str]) -> Iterator[tuple[str, str]]:
    """One row if the sides agree, and else one for each."""
    if len(set(texts.values())) == 1:
        yield label, next(iter(texts.values()))
    else:
        yield from ((f"{label} in {side}", text or "none") for side, text in texts.items())


def module_text(site: Site) -> str:
    if site.module and site.module_class:
        return f"{site.module} ({site.module_class})"
    return site.module or site.module_class or ""


def _value_rows(label: str, values: dict[str, tuple[Value, ...]]) -> Iterator[tuple[str, str]]:
    total = max(map(len, values.values()))
    for n in range(min(total, _SHOWN_VALUES)):
        texts = {side: "".join(map(_value_text, own[n : n + 1])) for side, own in values.items()}
        yield from _either(f"{label} {n + 1}" if total > 1 else label, texts)
    if total > _SHOWN_VALUES:
        yield "", f"and {count(total - _SHOWN_VALUES, f'more {label}')}"


def _value_text(value: Value) -> str:
    if value.dtype == RANDOM_STATE:
        return value.dtype
    strides = f" strides {value.strides}".replace(",)", ")") if value.strides else ""
    device = "" if value.device == "cpu" else f" on {value.device}"
    return f"{value.name} {value.dtype}{list(value.shape)}{strides}{device}".strip()


def _arguments_text(operation: Operation) -> str:
    text = ", ".join(f"{name}={value}" for name, value in operation.arguments.items())
    return text if len(text) <= _LONG_TEXT else f"{text[:_LONG_TEXT]}…"


def _difference_text(finding: Finding) -> str:
    parts = []
    if finding.size:
        effect = finding.effect
        at = f" at {effect.site.location}" if effect and effect.site.location else ""
        of = f"the result of {effect.name}{at}" if effect and effect.outputs else "the result"
        parts.append(f"about {size_text(finding.size)} of the norm of {of}")
    if finding.size and finding.noise:
        parts.append(f"repeats differ there by {size_text(finding.noise)}")
    return "; ".join((*parts, f"it reaches {_REACHES[finding.reaches]}"))


def size_text(size: float | None) -> str:
    """Two digits, since it is an estimate."""
    return (
        ""
        if size is None
        else "0"
        if size == 0
        else f"{size:.1e}"
        if size < 0.01
        else f"{size:.2g}"
    )


def comparison_text(row: Compared) -> str:
    if row.is_unpaired:
        return "same values, by other means" if row.is_same else "only in this run"
    return "same" if row.is_same else f"differs by {size_text(row.size)}" if row.size else "differs"


def checks(answer: TraceAnswer) -> Iterator[str]:
    """How each traced step compares with its record."""
    if set(answer.fidelity) == {"exact"}:
        yield f"Both traced steps {_FIDELITY['exact']}."
        return
    labels = side_names(answer._replace(is_noise=False))
    if set(answer.fidelity) == {"noisy"}:
        yield f"Neither run repeats exactly, so each was traced {len(answer.trials[0])} times."
    else:
        for label, own, trials in zip(labels, answer.fidelity, answer.trials, strict=False):
            yield f"The step of {label} {_FIDELITY[own].format(times=len(trials))}."
    if answer.is_noise:
        noise = answer.judgement.noise
        if noise and noise.finding == "within":
            yield f"Up to step {noise.through_step:,}, the runs differ no more than repeats do."
        else:
            yield "In this step, the runs differ no more than repeats do; --step N traces another."
    elif "noisy" in answer.fidelity and answer.finding:
        yield "Only differences that stand out from those between repeats count."


def next_step(answer: TraceAnswer) -> str | None:
    finding, request = answer.finding, answer.request
    if answer.fix or not (finding and request):
        return answer.fix
    if answer.is_noise:
        return answer.setting and f"to make it repeat: {answer.setting}"
    value = finding.other_input
    if value and value.name and not (value.sources or value.is_overwritten) and request.step > 1:
        return "trace an earlier step with --step N, to see where that began"
    if finding.differs == "output" and len(answer.explanations) > 1:
        return "samerun bisect proves which of the changes did it"
    return None
