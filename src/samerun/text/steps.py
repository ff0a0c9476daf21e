"""The names under which a step's figures are logged, and the line that shows them."""

from collections.abc import Mapping

LOSS, VAL_LOSS, PERPLEXITY = "Loss/train", "Loss/val", "Loss/perplexity"
LEARNING_RATE, GRAD_NORM = "LR/learning_rate", "Norms/grad_norm"
STEP_TIME, PEAK_MEMORY = "Perf/StepTimeSec", "Perf/PeakMemoryGiB"
SAMPLES_PER_S, TOKENS_PER_S = "Perf/SeqPerSec", "Perf/TokensPerSec"
TFLOPS, MFU = "Perf/ModelTFLOPs", "Perf/MFU"


def average(name: str) -> str:
    return f"{name}Avg"


_SPEEDS = {
    SAMPLES_PER_S: "{:,.1f} seq/s",
    TOKENS_PER_S: "{:,.0f} tokens/s",
    TFLOPS: "{:.4g} TFLOP/s",
    MFU: "MFU {:.1%}",
}
#: Those that `StepLogger` takes from the clock and from the allocator.
MEASUREMENTS = frozenset({STEP_TIME, PEAK_MEMORY, *_SPEEDS, *map(average, _SPEEDS)})
#: Losses keep their names, or the log would be read as holding a second, rounded curve of each.
_FORMS = {
    **{name: name + " {:.5g}" for name in (LOSS, VAL_LOSS, PERPLEXITY)},
    LEARNING_RATE: "lr {:.2e}",
    GRAD_NORM: "grad norm {:.3g}",
    STEP_TIME: "{:.3g} s/step",
    **_SPEEDS,
    **{average(name): form for name, form in _SPEEDS.items()},
    PEAK_MEMORY: "{:.2f} GiB",
}


def step_line(step: float, values: Mapping[str, object], title: str | None = None) -> str:
    figures = (
        form.format(value)
        for name, form in _FORMS.items()
        if isinstance(value := values.get(name), int | float)
    )
    return " | ".join(filter(None, (f"step {step}", title, *figures)))
