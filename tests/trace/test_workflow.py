"""Which Trials `trace` asks for, and what it says of them. The Trials are made up."""

import itertools
import json

import pytest

from samerun.model.change import Change
from samerun.model.progress import Progress
from samerun.model.result import Divergence, Judgement, Noise
from samerun.model.weights import Fingerprint, is_sampled
from samerun.render.terminal.bisect import bisection_text
from samerun.render.terminal.trace import trace_data, trace_text
from samerun.render.terminal.widgets import uncoloured_text
from samerun.runs.open import open_run
from samerun.trials.trial import TrialResult
from samerun.workflows.bisect.bisect import Bisection, Cause
from samerun.workflows.bisect.narrow.search import Blame
from samerun.workflows.search.outcome import FOUND
from samerun.workflows.search.space import SearchOptions, Variant
from samerun.workflows.trace import trace as workflow
from samerun.workflows.trace.replays import StepReplay
from support.traces import one_operation

STEPS = 100


def fingerprints(weight_at, steps):
    return {
        0: [
            Fingerprint("optimizer 0", n, ("w",), f"{hash(weight_at(n)) % 2**64:016x}")
            for n in steps
        ]
    }


class Training:
    """Two runs whose one weight is the step's number, until B's is a half more."""

    def __init__(self, plan, monkeypatch):
        self.plan, self.asked = plan, []
        self.parts_at, self.chance = 1, itertools.repeat(0)
        #: What is added to the weight in any replay, and in a traced one.
        self.replay_error = self.tracing_error = 0
        monkeypatch.setattr(workflow, "replay_to_step", self.replay)

    def scale(self, label, step):
        return 1.5 if label == "b" and step >= self.parts_at else 1.0

    def replay(self, subjects, request, *_, is_traced):
        self.asked.append((request.step, is_traced, "".join(one.label for one in subjects)))
        return [self.one_replay(one.label, request.step, is_traced) for one in subjects]

    def one_replay(self, label, last, is_traced):
        noise = next(self.chance)
        error = noise + self.replay_error + is_traced * self.tracing_error
        weights = fingerprints(
            lambda n: n * self.scale(label, n) + error * bool(n), range(last + 1)
        )
        scale = self.scale(label, last)
        traces = {0: one_operation(scale, scale + noise)} if is_traced else {}
        return StepReplay(open_run(label), TrialResult(), weights, traces)

    def trace(self, step=None):
        sampled = [n for n in range(STEPS) if is_sampled(n, None)]
        weights = [fingerprints(lambda n, own=own: n * self.scale(own, n), sampled) for own in "ab"]
        plan = self.plan._replace(weights=weights, judgement=Judgement("diverged"), step=step)
        answer = workflow.trace(plan, None, Progress())
        self.text = " ".join(uncoloured_text(trace_text(answer, None, everything=False)).split())
        return json.loads(json.dumps(trace_data(answer, None), allow_nan=False))


@pytest.fixture
def runs(project, monkeypatch):
    project.commit("Begin", {"train.py": "import sys; print('loss', sys.argv[1])"})
    for name, loss in (("a", 1), ("b", 2)):
        project.run("python", "train.py", loss, flags=["--name", name])
    monkeypatch.chdir(project.path)
    return open_run("a"), open_run("b")


@pytest.fixture
def training(runs, monkeypatch):
    return Training(workflow.plan_trace(*runs, SearchOptions(), None), monkeypatch)


def test_a_step_with_a_fingerprint_takes_one_trial_of_each_run(training):
    training.parts_at = 5
    answer = training.trace()
    assert training.asked == [(5, True, "ab")]
    assert (answer["verdict"], answer["optimizer_step"]) == ("found", 5)
    assert answer["fidelity"] == {"a": "exact", "b": "exact"}
    assert (
        answer["operation"].items()
        >= {
            "name": "aten.mul",
            "phase": "forward",
            "module": "head",
            "location": "train.py:1",
            "differs": "arguments",
            "arguments": {"other": ["1.0", "1.5"]},
            "size": pytest.approx(1 / 3),
        }.items()
    )


def test_a_step_between_two_fingerprints_is_first_found_without_tracing(training):
    training.parts_at = 37
    answer = training.trace()
    assert training.asked == [(48, False, "ab"), (37, True, "ab")]
    assert (answer["optimizer_step"], answer["fidelity"]["b"]) == (37, "exact")


def test_a_chosen_step_that_is_equal_is_identical(training):
    training.parts_at = 5
    answer = training.trace(step=4)
    assert (answer["verdict"], answer["operation"]) == ("identical", None)
    assert training.text.startswith("Identical in step 4")


def test_a_resumed_run_is_traced_no_earlier_than_its_first_step(training):
    training.plan = training.plan._replace(steps_before=(0, 6))
    assert training.trace()["optimizer_step"] == 7


def test_it_says_so_if_tracing_changed_the_weights(training):
    training.tracing_error = 0.001
    answer = training.trace()
    assert (answer["verdict"], answer["fidelity"]["a"]) == ("found", "changed-by-tracing")
    assert "the traced step of a: tracing changed its weights" in training.text


def test_replays_that_do_not_give_the_record_prove_nothing(training):
    training.replay_error = 0.001
    answer = training.trace()
    assert (answer["verdict"], answer["fidelity"]["a"]) == ("unverified", "not-reproduced")
    assert "The replays first differ at aten.mul" in training.text


def test_runs_that_do_not_repeat_are_traced_three_times(training):
    training.chance = itertools.count(1e-7, 1e-7)
    answer = training.trace()
    assert training.asked == [(1, True, "ab"), (1, True, "abab")]
    assert (answer["operation"]["differs"], answer["is_noise"]) == ("arguments", False)
    assert answer["operation"]["noise"] < 1e-6


@pytest.mark.parametrize(
    ("noise", "expected"),
    [
        (Noise("beyond", step=9), (9, "arguments", None)),
        (Noise("within", through_step=96), (1, "output", "torch.set_num_threads(1)")),
    ],
)
def test_where_the_first_step_has_only_noise_a_later_one_is_looked_for(
    training, monkeypatch, noise, expected
):
    training.parts_at, training.chance = 9, itertools.count(1e-7, 1e-7)
    monkeypatch.setattr(workflow._Tracer, "_choose_step", lambda _: workflow.TraceRequest(1))
    monkeypatch.setattr(workflow, "measure_noise", lambda *_: noise)
    answer = training.trace()
    assert (answer["optimizer_step"], answer["operation"]["differs"], answer["setting"]) == expected


@pytest.mark.parametrize(("step", "is_torch"), [(3, True), (3, False), (None, True)])
def test_bisect_offers_a_trace_of_its_two_trials_if_torchs_weights_differ_at_a_step(
    runs, step, is_torch
):
    good, bad = runs
    processes = tuple(one._replace(has_trained=is_torch) for one in bad.run.last.processes)
    attempts = (bad.run.last._replace(processes=processes),)
    runs = good, bad._replace(run=bad.run._replace(attempts=attempts))
    judgement = Judgement("diverged", divergence=Divergence(optimizer_step=step))
    variant, change = Variant({}, "GOOD"), Change("variable", "LR", "1", "2")
    cause = Cause(Blame((change,), variant, variant), before="1a", after="2b")
    answer = Bisection(*runs, 1, FOUND, judgement, (), (cause,))
    text = uncoloured_text(bisection_text(answer, everything=False))
    assert ("samerun trace 1a 2b" in text) == bool(step and is_torch)


def test_runs_without_torch_and_bad_requests_get_a_plain_answer(project, runs):
    said = project.samerun("trace", "a", "b", code=3).stdout
    assert said.startswith("Unverified: trace follows PyTorch's operations, and a ran none\n")
    assert "samerun bisect" in said
    assert project.json("trace", "a", "a")["verdict"] == "identical"
    assert (
        "is not an HTML file" in project.samerun("trace", "a", "b", "-o", "train.py", code=2).stderr
    )
    assert project.json("ls", "--trials")["runs"][2:] == []
