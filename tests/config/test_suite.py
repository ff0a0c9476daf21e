import pytest

from samerun.config.suite import Criterion
from samerun.config.suite_file import parse_suite, select_experiments
from samerun.model.errors import SamerunError
from samerun.model.resources import Resources

WHOLE = """
seeds = [3, 4]
install = ["-e", ".[train]"]
prepare = "python prepare.py"
env = { DEBUG = 1 }
timeout = "2h"

[executor]
partition = "gpu"
slurm = { constraint = "h100" }

[experiments.digits]
command = "python train.py --seed {seed} --name 'a b'"
tags = ["tiny"]
metrics.val_loss = { better = "lower", tolerance = 0.02 }
metrics."Perf/SPS" = { better = "higher" }

[experiments.large]
command = "python prep.py && torchrun train.py"
cwd = "lm"
env = ["DATA", "MODE=é"]
seeds = [0]
cpus = 16
gpus = 4
memory = "64G"
metrics.acc = { better = "higher", tail = 5, tolerance = "0.5%" }
"""
TINY = '[experiments.a]\ncommand = "python t.py"\nmetrics.loss = { better = "lower" }\n'


def parse(text, name="samerun.toml"):
    return parse_suite(text.encode(), name)


def test_every_key_is_read():
    suite = parse(WHOLE)
    digits, large = suite.experiments
    assert (suite.install, suite.prepare.command) == (("-e", ".[train]"), ("python", "prepare.py"))
    assert (suite.executor.partition, suite.executor_options["slurm"]) == (
        "gpu",
        {"constraint": "h100"},
    )
    assert digits.command == ("python", "train.py", "--seed", "{seed}", "--name", "a b")
    assert (digits.seeds, digits.resources, digits.threads) == (
        (3, 4),
        Resources(time_limit_s=7200),
        1,
    )
    assert digits.criteria == (
        Criterion("val_loss", "lower", 0.02),
        Criterion("Perf/SPS", "higher", 0.01),
    )
    assert large.command == ("bash", "-eo", "pipefail", "-c", "python prep.py && torchrun train.py")
    assert large.variables == {"DEBUG": "1", "DATA": None, "MODE": "é"}
    assert (large.resources, large.threads, large.cwd) == (
        Resources(16, 4, 64 * 2**30, 7200),
        4,
        "lm",
    )
    assert large.criteria == (Criterion("acc", "higher", 0.005, "tail", 5),)


@pytest.mark.parametrize(
    "content",
    [
        WHOLE.encode("utf-8-sig"),
        WHOLE.replace("\n", "\r\n").encode(),
        WHOLE.replace("\n", "\r").encode(),
        WHOLE.replace("better", "Better")
        .replace('"lower"', '"LOWER"')
        .replace("seeds", "Seeds")
        .encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content):
    assert parse_suite(content, "samerun.toml") == parse(WHOLE)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_file_that_is_not_utf8_is_refused(encoding):
    with pytest.raises(SamerunError, match=r"samerun\.toml is not UTF-8 text; save it as UTF-8"):
        parse_suite(f"# Zoë's\n{TINY}".encode(encoding), "samerun.toml")


def test_a_no_break_space_is_kept_in_a_string_and_named_outside_one():
    (experiment,) = parse(TINY + 'cwd = "a\N{NO-BREAK SPACE}b"').experiments
    assert experiment.cwd == "a\N{NO-BREAK SPACE}b"
    with pytest.raises(SamerunError, match=r"line 1, column 6.*no-break spaces"):
        parse("seeds\N{NO-BREAK SPACE}= [1]")


def test_the_same_keys_stand_in_pyproject_toml():
    nested = TINY.replace("[experiments", "[tool.samerun.experiments")
    assert parse(nested, "pyproject.toml") == parse(nested) == parse(TINY)
    assert parse('[project]\nname = "x"', "pyproject.toml") is None
    with pytest.raises(SamerunError, match=r"pyproject.toml: tool.samerun.experiments.a.cpus is 0"):
        parse(nested + "cpus = 0", "pyproject.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            TINY.replace("lower", "smaller"),
            'experiments.a.metrics.loss.better is "smaller"; use "lower" or "higher"',
        ),
        (
            TINY.replace("command", "comand"),
            "experiments.a.comand is no setting; did you mean command?",
        ),
        (
            TINY.replace("t.py", "t.py {sed}"),
            "experiments.a.command holds {sed}; did you mean {seed}?",
        ),
        (TINY.replace("t.py", "'t.py"), "mend its quoting (no closing quotation)"),
        (TINY.replace("loss", "val.loss"), 'quote a name with a dot, as in metrics."val.loss"'),
        (
            TINY.replace('better = "lower"', "tolerance = 1"),
            "metrics.loss.better is missing; add better =",
        ),
        (TINY.replace('"lower"', '"lower", tolerance = -1'), "tolerance is -1; use a share"),
        (TINY.replace('"lower"', '"lower", tail = 1.5'), "tail is 1.5; use a number of points"),
        (
            '[experiments.a]\ncommand = "x"',
            "experiments.a.metrics is missing; add metrics.val_loss",
        ),
        ('[experiments."a b"]', 'experiments."a b".command is missing'),
        ("[[experiments]]", "experiments is [{}]; use a table"),
        ('prepare = "python\N{NO-BREAK SPACE}a.py"', "replace its no-break spaces"),
        ("seeds = 5", "seeds is 5; list from 1 to 1,000 seeds"),
        ("seeds = [1, 1]", "list each seed once"),
        ("seeds = [true]", "seeds is true; use a whole number"),
        ("python = 3.10", 'use a version in quotes, such as "3.11"'),
        ("memory = 16", 'use a size with its unit, such as "16G"'),
        ('timeout = "soon"', 'timeout is "soon"; use a number of seconds'),
        ('data = [".."]', "that holds the code too"),
        ('scrape = ["a=("]', "scrape has a bad rule: 'a=(': not a regular expression"),
        (TINY + 'cwd = "../x"', "use a folder within the project"),
        ("seeds = [1", "samerun.toml is not valid TOML"),
    ],
)
def test_a_mistake_is_named_by_its_key_with_the_fix(text, message):
    with pytest.raises(SamerunError, match=r"^samerun\.toml") as caught:
        parse(text)
    assert message in str(caught.value)


def test_experiments_are_picked_by_name_or_tag():
    suite = parse(WHOLE)
    assert [one.name for one in select_experiments(suite, ("Tiny",))] == ["digits"]
    assert [one.name for one in select_experiments(suite, ("large", "tiny"))] == ["digits", "large"]
    with pytest.raises(SamerunError, match="there are digits, tiny, large"):
        select_experiments(suite, ("small",))
