import pytest

from samerun.environments.uv_run import uv_run_in, without_added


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
        found = uv_run_in(spell(text), ".")
        assert (" ".join(found.sync), " ".join(found.added)) == (sync, added)
        assert list(without_added(spell(text))) == spell(rest or text)


@pytest.mark.parametrize("text", ["python run --extra x", "uv sync --extra x", "uv"])
def test_other_commands_ask_for_nothing(text):
    assert uv_run_in(text.split(), ".") is None
