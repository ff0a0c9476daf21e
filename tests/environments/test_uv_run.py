import pytest

from samerun.environments.uv_run import parse_uv_run, without_extra_requirements


@pytest.mark.parametrize(
    ("text", "sync", "added", "rest"),
    [
        ("uv run --extra cpu -p 3.11 python a.py --extra x", "--extra cpu", "", None),
        ("uv --project=b run --all-groups -m a --with x", "--project b --all-groups", "", None),
        (
            "uv run --with a,b --with-editable=c a.py -w 1",
            "",
            "a b -e c",
            "uv run python a.py -w 1",
        ),
    ],
)
def test_what_uv_run_asks_for(text, sync, added, rest):
    for spell in (str.split, lambda words: ["bash", "-c", f"cd . && {words} | cat"]):
        found = parse_uv_run(spell(text), ".")
        assert (" ".join(found.sync), " ".join(found.added)) == (sync, added)
        assert list(without_extra_requirements(spell(text))) == spell(rest or text)


@pytest.mark.parametrize("text", ["python run --extra x", "uv sync --extra x", "uv"])
def test_other_commands_ask_for_nothing(text):
    assert parse_uv_run(text.split(), ".") is None
