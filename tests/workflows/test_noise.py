"""`replay`, `diff` and `bisect` of a training that never repeats exactly, with a fake runner."""

import pytest

from samerun.model.progress import Progress
from samerun.render.terminal.diff import answer_lines
from samerun.workflows.bisect.bisect import bisect, plan_bisection
from samerun.workflows.diff.diff import diff
from samerun.workflows.replay import ReplayOptions, plan_replay, replay
from samerun.workflows.search.space import SearchOptions
from support.noisy_training import NoisyTraining

FILES = {f"{name}.py": "1" for name in ("lr", "pull", "late", "late_lr", "report", *"abcdefghi")}
NINE_HARMLESS = {f"{name}.py": "2" for name in "abcdefghi"}
COMMENT = {"pull.py": "1  # a comment"}


@pytest.fixture
def runner(runner):
    runner.train = NoisyTraining()
    return runner


def record(runner, name, changed=()):
    return runner.record(name, {**FILES, **dict(changed)})


def replayed(runner, run, **options):
    options, runner.steps = ReplayOptions(**options), 0
    return replay(run, plan_replay(run, options), options, runner, Progress())


def bisected(runner, good, bad, **options):
    runner.steps = 0
    return bisect(
        plan_bisection(good, bad, SearchOptions(**options), None, None), runner, Progress()
    )


def causes(answer):
    return [change.name for cause in answer.causes for change in cause.blame.changes]


@pytest.mark.parametrize("has_weights", [True, False])
def test_a_noisy_replay_is_within_noise_after_three_short_repeats(runner, has_weights):
    runner.train = NoisyTraining(noise=1e-4, has_weights=has_weights)
    answer = replayed(runner, record(runner, "base"))
    noise = answer.judgement.noise
    assert (answer.verdict, noise.repeats, noise.through_step) == ("within-noise", 3, 32)
    assert 0 < noise.ratio < 3
    assert not answer.is_unexplained
    if has_weights:
        assert runner.steps == 1500 + 3 * 32


@pytest.mark.parametrize(("repeat", "verdict"), [(0, "diverged"), (5, "within-noise")])
def test_repeat_sets_the_count(runner, repeat, verdict):
    runner.train.noise = 1e-3
    answer = replayed(runner, record(runner, "base"), repeat=repeat)
    assert (answer.verdict, answer.judgement.noise.repeats) == (verdict, repeat)
    assert len(runner.trials) == 1 + repeat


def test_repeats_do_not_write_over_what_the_replay_was_allowed_to(runner, tmp_path):
    runner.train.noise = 1e-3
    answer = replayed(runner, record(runner, "base"), writable=(str(tmp_path),))
    assert (answer.verdict, len(runner.trials)) == ("diverged", 1)


@pytest.mark.parametrize("has_weights", [True, False])
@pytest.mark.parametrize("setting", ["lr", "pull", "late", "late_lr", "report", "length"])
def test_a_change_of_one_percent_is_no_noise_wherever_it_acts(runner, setting, has_weights):
    runner.train = NoisyTraining(steps=600, noise=1e-4, has_weights=has_weights)
    run = record(runner, "base")
    answer = replayed(runner, run, variables={setting: "1.01"})
    assert answer.verdict == "diverged"
    assert answer.judgement.noise is None or answer.judgement.noise.finding == "beyond"


@pytest.mark.parametrize(
    ("setting", "value"),
    [("pull", "1.01"), ("late", "1.5"), ("late_lr", "1.0001"), ("length", "0.9")],
)
def test_a_change_that_is_not_on_record_is_no_noise_either(runner, setting, value):
    runner.train = NoisyTraining(steps=600, noise=1e-4)
    run = record(runner, "base")
    runner.train.unrecorded = {setting: value}
    answer = replayed(runner, run)
    assert (answer.verdict, answer.judgement.noise.finding) == ("diverged", "beyond")
    assert answer.is_unexplained


def test_a_change_that_could_act_later_passes_only_once_the_whole_run_was_repeated(runner):
    runner.train.noise = 1e-4
    answer = replayed(runner, record(runner, "base"), variables={"HARMLESS": "1"})
    assert (answer.verdict, answer.judgement.noise.through_step) == ("within-noise", 1500)


def test_a_small_difference_from_a_script_that_repeats_exactly_is_no_noise(runner):
    runner.train = NoisyTraining(steps=100, noise=0)
    answer = replayed(runner, record(runner, "base"), variables={"pull": "1.001"})
    assert (answer.verdict, answer.judgement.noise.finding) == ("diverged", "exact")
    assert len(runner.trials) == 2


def test_runs_that_part_at_once_and_by_far_are_not_called_noise(runner):
    runner.train = NoisyTraining(steps=100, noise=0.5)
    run = record(runner, "base")
    assert (replayed(runner, run).verdict, len(runner.trials)) == ("diverged", 1)
    answer = replayed(runner, run, repeat=2)
    assert (answer.verdict, answer.judgement.noise.finding) == ("diverged", "chance")


def test_diff_runs_nothing_and_uses_what_a_replay_measured(runner):
    runner.train.noise = 1e-3
    base = record(runner, "base")
    for name, changed in {
        "comment": COMMENT,
        "pull": {"pull.py": "1.1"},
        "late": {"late.py": "1.1"},
    }.items():
        record(runner, name, changed)
    unsure = diff("base", "comment")
    assert (unsure.judgement.verdict, unsure.may_be_noise, runner.trials) == ("diverged", True, [])
    assert "may be noise" in " ".join(answer_lines(unsure))

    replay_id = replayed(runner, base).run_id
    for other in ("comment", replay_id):
        assert diff("base", other).judgement.verdict == "within-noise"
    assert diff("base", "pull").judgement.noise.finding == "beyond"
    assert diff("base", "late").judgement.verdict == "diverged"


def test_an_identical_replay_shows_diff_that_a_small_difference_is_no_noise(runner):
    runner.train.noise = 0
    base = record(runner, "base")
    record(runner, "pull", {"pull.py": "1.00001"})
    assert replayed(runner, base, variables={"OTHER": "1"}).verdict == "identical"
    assert diff("base", "pull").may_be_noise
    assert replayed(runner, base).verdict == "identical"
    assert "no noise was seen: 1 repeat" in " ".join(answer_lines(diff("base", "pull")))


def test_two_recorded_runs_of_one_setup_are_evidence_for_others_and_not_for_themselves(runner):
    runner.train.noise = 1e-3
    for name in ("base", "again"):
        record(runner, name)
    record(runner, "comment", COMMENT)
    assert diff("base", "again").may_be_noise
    assert diff("base", "comment").judgement.verdict == "within-noise"


def test_diff_does_not_take_another_learning_rate_for_noise(runner):
    record(runner, "base")
    record(runner, "lr", {"lr.py": "1.01"})
    assert diff("base", "lr").judgement.noise is None


@pytest.mark.parametrize("cause", ["lr.py", "pull.py"])
@pytest.mark.parametrize("noise", [0, 1e-4])
def test_one_cause_among_ten_costs_less_than_one_run_however_long_that_is(runner, cause, noise):
    costs = []
    for steps in (1500, 6000):
        runner.train = NoisyTraining(steps, noise)
        good = record(runner, "good", {"length.py": f"1 # {steps}"})
        bad = record(runner, "bad", {"length.py": f"1 # {steps}", **NINE_HARMLESS, cause: "1.01"})
        answer = bisected(runner, good, bad, fresh=True)
        assert (answer.outcome.verdict, causes(answer)) == ("found", [f"project/{cause}"])
        assert (answer.stop_step, answer.outcome.steps) == (32, runner.steps)
        assert any("step 32" in gap.what for gap in answer.outcome.gaps)
        costs.append(runner.steps)
    assert costs[0] == costs[1] < 750


@pytest.mark.parametrize("noise", [0, 1e-4])
def test_bisect_finds_a_cause_that_acts_from_step_400(runner, noise):
    runner.train.noise = noise
    good, bad = record(runner, "good"), record(runner, "bad", {"a.py": "2", "late.py": "1.5"})
    answer = bisected(runner, good, bad)
    assert (causes(answer), answer.stop_step) == (["project/late.py"], 512)


def test_bisect_names_no_step_past_the_end_of_a_short_run(runner):
    runner.train = NoisyTraining(steps=20, noise=1e-4)
    answer = bisected(runner, record(runner, "good"), record(runner, "bad", {"pull.py": "1.1"}))
    assert (causes(answer), answer.stop_step) == (["project/pull.py"], None)
    assert not any("what follows" in gap.what for gap in answer.outcome.gaps)


def test_the_effect_of_a_cause_is_on_the_metric_that_moves_by_more_than_noise(runner):
    training = NoisyTraining(steps=20, noise=1e-4)

    def with_a_test_loss(files, setup):
        for logged, fingerprint in training(files, setup):
            yield logged and {**logged, "test_loss": float(files["a.py"])}, fingerprint

    runner.train = with_a_test_loss
    (cause,) = bisected(runner, record(runner, "good"), record(runner, "bad", {"a.py": "2"})).causes
    assert cause.effect == ("test_loss", 1, 2)


def test_steps_says_how_far_bisect_looks(runner):
    runner.train.noise = 0
    good, late = record(runner, "good"), record(runner, "late", {"late.py": "1.5"})
    both = record(runner, "both", {"late.py": "1.5", "pull.py": "1.1"})
    assert causes(bisected(runner, good, both)) == ["project/pull.py"]
    assert sorted(causes(bisected(runner, good, both, steps=450))) == [
        "project/late.py",
        "project/pull.py",
    ]
    outcome = bisected(runner, good, late, steps=100).outcome
    assert (outcome.verdict, outcome.trials) == ("same", 0)
    assert "through step 100" in outcome.problem


@pytest.mark.parametrize(("changed", "through_step"), [(COMMENT, 32), (NINE_HARMLESS, 1500)])
def test_bisect_blames_nothing_for_noise(runner, changed, through_step):
    runner.train.noise = 1e-4
    good, bad = record(runner, "good"), record(runner, "bad", changed)
    answer = bisected(runner, good, bad)
    assert (answer.outcome.verdict, answer.causes) == ("within-noise", ())
    assert answer.judgement.noise.through_step == through_step
    again = bisected(runner, good, bad).outcome
    assert (again.verdict, again.trials) == ("within-noise", 0)
    assert diff("good", "bad").judgement.verdict == "within-noise"


@pytest.mark.parametrize("setting", ["pull", "late"])
def test_a_record_that_its_trials_cannot_repeat_is_not_within_noise(runner, setting):
    runner.train = NoisyTraining(600, 1e-4)
    good = record(runner, "good")
    runner.train.unrecorded = {setting: "1.5" if setting == "late" else "1.01"}
    bad = record(runner, "bad", {"a.py": "2"})
    runner.train.unrecorded = {}
    outcome = bisected(runner, good, bad).outcome
    assert outcome.verdict == "not-reproduced"
    assert outcome.problem.startswith("BAD")


@pytest.mark.parametrize("noise", [0, 1e-4])
def test_with_room_for_three_trials_the_search_takes_fewer_rounds(runner, noise):
    runner.train.noise = noise
    good, bad = record(runner, "good"), record(runner, "bad", {**NINE_HARMLESS, "pull.py": "1.01"})
    alone = bisected(runner, good, bad, fresh=True).outcome.trials
    runner.width = 3
    answer = bisected(runner, good, bad, fresh=True)
    rounds = answer.outcome.trials - sum(size - 1 for size in runner.batches)
    assert causes(answer) == ["project/pull.py"]
    assert max(runner.batches) == 3
    assert rounds <= alone - 2
