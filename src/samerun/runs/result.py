"""Reads a run's Result from the store."""

import contextlib
import os
from collections.abc import Iterable

from ..analysis.results.outputs import hashes_of
from ..analysis.results.timings.detect import classify_metrics
from ..analysis.used_code import UsedCode
from ..model.errors import FormatError
from ..model.gap import Gap, of_kind
from ..model.result import Result
from ..model.resume import Start
from ..model.run import Attempt
from ..model.weights import SOME_TENSORS, Fingerprint
from ..store.integrity import find_damage
from ..store.weights import read_fingerprints
from .concurrency import chance_order_of
from .metrics import series_of_all_ranks
from .open import StoredRun
from .resume import Training, training_of

_KILLED = "a process that trained was killed, so its last steps may have no fingerprint"


def result_of(
    stored: StoredRun, scrape: Iterable[str] = (), attempt: Attempt | None = None
) -> Result:
    """The Result of one attempt, or by default of all attempts merged."""
    attempts = stored.run.attempts if attempt is None else (attempt,)
    last = attempts[-1]
    gaps = [*of_kind(last.gaps, "weights"), *damage_of(stored, attempts)]
    trained, start, weights, restarted_in = _training_of(stored, attempt, gaps)
    counted = [one for one in attempts if one.number >= restarted_in]
    metrics = series_of_all_ranks(stored, gaps, scrape, counted)
    if excluded := [gap for one in attempts for gap in of_kind(one.gaps, "excluded-log")]:
        gaps += excluded  # The logs that are left, if any, may have only part of a curve.
        metrics = {name: series for name, series in metrics.items() if series.evidence != "printed"}
    folder = stored.attempt_folder(trained)
    unended = (process for process in trained.processes if not process.has_ended)
    lacks_final_fingerprint = any(
        read_fingerprints(os.path.join(folder, p.name), []) for p in unended
    )
    if lacks_final_fingerprint and trained.ending.status == "finished":
        gaps.append(Gap("weights", "the final weights", _KILLED))
    code = used_code_of(stored, last)
    metric_kinds, possible_timings = classify_metrics(metrics, last, code)
    is_whole = len(attempts) == 1 and last.ending.status == "finished"
    return Result(
        metrics=metrics,
        weights=weights,
        ending=last.ending,
        metric_kinds=metric_kinds,
        has_final_weights=not trained.ending.is_cut_short and not lacks_final_fingerprint,
        gaps=tuple(dict.fromkeys(gaps)),
        possible_timings=possible_timings,
        outputs=hashes_of(last.outputs) if is_whole else {},
        start=start,
        chance_order=chance_order_of(last, stored.attempt_folder(last), metrics, code),
    )


def _training_of(stored: StoredRun, only: Attempt | None, gaps: list[Gap]) -> Training:
    """A single attempt keeps its own steps, as its Trial will. The earlier say where it began."""
    run = stored.run
    if only is None:
        return training_of(run, [(one, weights_of(stored, one, gaps)) for one in run.attempts])
    own = weights_of(stored, only, gaps)
    earlier = [
        (one, weights_of(stored, one, [])) for one in run.attempts if one.number < only.number
    ]
    training = training_of(run, [*earlier, (only, own)])
    start = training.start if training.attempt is only else Start()
    return Training(only, start._replace(has_real_steps=False, has_beginning=False), own)


def damage_of(stored: StoredRun, attempts: Iterable[Attempt]) -> list[Gap]:
    """A gap for each damaged or missing file in the records of the attempts."""
    gaps: list[Gap] = []
    for attempt in attempts:
        folder, is_cut_short = stored.attempt_folder(attempt), attempt.ending.is_cut_short
        gaps += (*of_kind(attempt.gaps, "damaged"), *find_damage(folder, is_cut_short=is_cut_short))
    return gaps


def used_code_of(stored: StoredRun, attempt: Attempt) -> UsedCode:
    def read(name: str) -> bytes | None:
        with contextlib.suppress(FormatError):
            return stored.objects.get(name)
        return None

    return UsedCode(attempt, read)


def weights_of(
    stored: StoredRun, attempt: Attempt, gaps: list[Gap]
) -> dict[int, list[Fingerprint]]:
    """The fingerprints by rank, with `stage` numbering the programs that trained in turn.

    In a run without ranks, all count as rank 0.
    """
    folder = stored.attempt_folder(attempt)
    is_partial = any(gap.what == SOME_TENSORS for gap in attempt.gaps)
    weights: dict[int, list[Fingerprint]] = {0: []}
    for process in sorted(attempt.processes, key=lambda process: process.position):
        if own := read_fingerprints(os.path.join(folder, process.name), gaps):
            earlier = weights.setdefault(process.rank, [])
            stage = earlier[-1].stage + 1 if earlier else 0
            earlier += (one._replace(stage=stage, partial=is_partial) for one in own)
    return weights
