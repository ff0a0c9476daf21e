"""Causes among packages, down to the release, and the floors of packages."""

from support.environments import wheel
from support.project import gap_text, kinds_and_names, named
from support.searching import answer_of, bisect, effect_of, loss_shown_by, record, train

#: An index lists them in the order of their spelling, which is not that of their age.
RELEASES = ["1.0", "1.1", "1.2", "1.9", "1.10", "1.11", "2.0", "2.1"]


def publish(folder, name, code_of, requires=lambda release: ()):
    for number, release in enumerate(RELEASES):
        wheel(folder, name, release, {f"{name}.py": code_of(number)}, requires(number))


def install(project, environment, index, *requirements):
    environment.install("--find-links", project.use_index(index), *requirements)
    project.activate(environment)


def test_a_package_is_narrowed_to_adjacent_releases_and_moves_only_what_it_requires(
    project, environment, tmp_path
):
    index = tmp_path / "index"
    publish(index, "base", lambda n: "NEW = 1" * (n >= 2))
    publish(index, "other", lambda n: "")
    publish(
        index,
        "lib",
        lambda n: "from base import NEW\n" * (n >= 3) + f"X = {1 + (n >= 4)}",
        lambda n: ["base>=1.2"] * (n >= 3),
    )
    wheel(index, "lib", "1.10rc1", {"lib.py": "X = 2"})
    project.write({"train.py": train("import base, lib, other", "lib.X")})
    for name, release in (("good", "1.0"), ("bad", "2.0")):
        install(project, environment, index, *(f"{p}=={release}" for p in ("base", "lib", "other")))
        record(project, name)
    (cause,) = bisect(project)["causes"]
    assert (cause["name"], cause["a"], cause["b"], effect_of(cause)) == (
        "lib",
        "1.9",
        "1.10",
        (1, 2),
    )
    assert [(c["name"], c["a"], c["b"]) for c in cause["needs"]] == [("base", "1.0", "2.0")]
    assert cause["replay"] == "samerun replay good --with lib==1.10 --with base==2.0"
    assert loss_shown_by(project, cause) == 2
    assert named(project.show(cause["after"])["packages"], "other")["version"] == "1.0"


def test_packages_that_pin_each_other_are_narrowed_by_the_one_that_requires_the_other(
    project, environment, tmp_path
):
    index = tmp_path / "index"
    publish(index, "core", lambda n: f"N = {n}")
    publish(
        index,
        "lib",
        lambda n: f"import core\nassert core.N == {n}\nX = {1 + (n >= 6)}",
        lambda n: [f"core=={RELEASES[n]}"],
    )
    project.write({"train.py": train("import lib", "lib.X")})
    for name, release in (("good", "2.1"), ("bad", "1.10")):
        install(project, environment, index, f"lib=={release}")
        record(project, name)
    (cause,) = bisect(project)["causes"]
    assert (cause["name"], cause["a"], cause["b"]) == ("lib", "2.0", "1.11")
    assert kinds_and_names(cause["needs"]) == [("package", "core")]


def test_floors_come_with_the_error_below_and_judge_what_is_declared(
    project, environment, tmp_path
):
    index = tmp_path / "index"
    publish(index, "lib", lambda n: f"X = {1 + (n >= 6)}" * (n >= 4), lambda n: ["gone"] * (n == 3))
    publish(index, "other", lambda n: "", lambda n: ["lib>=2"] * (n == 7))
    declared = {
        "setup.py": "",
        "pyproject.toml": '[project]\ndependencies = ["Lib>=1.1", "other>=2"]\n',
        "requirements.txt": "\ufefflib>=1.10  # enough\r\n",
    }
    project.commit("Train", {"train.py": train("import lib, other", "lib.X"), **declared})
    install(project, environment, index, "lib", "other")
    record(project, "good")
    answer = answer_of(project, "floor", "good", "LIB", "other", verdict="found")
    assert answer["floors"] == {"lib": "1.10", "other": "1.0"}
    assert "together" not in gap_text(answer)
    assert "lib 1.10: an installer would refuse it" in gap_text(answer)
    assert "setup.py: its requirements are not read" in gap_text(answer)
    assert "gone" in answer["packages"][0]["why_untested"]
    done = project.samerun("floor", "good", "lib", "other")
    below = done.stdout.partition("samerun logs ")[2][:12]
    assert done.stdout.startswith(
        "lib>=1.10\n"
        f"  with 1.2  AttributeError: module 'lib' has no attribute 'X' (samerun logs {below})\n"
        "  untested  1.9\n"
        "  with 1.9  "
    )
    assert (
        "  declared  Lib>=1.1 in pyproject.toml is too low\n"
        "  declared  lib>=1.10 in requirements.txt is right\n"
        "other>=1.0\n"
        "  oldest    the index has no older release for this Python\n"
        "  declared  other>=2 in pyproject.toml is higher than it needs to be\n"
    ) in done.stdout
    assert "AttributeError" in project.samerun("logs", below).stdout
    assert project.git("status", "--porcelain") == ""

    same = answer_of(project, "floor", "good", "lib", "--same-result", verdict="found")
    assert (same["floors"], same["packages"][0]["error"]) == (
        {"lib": "2.0"},
        "it gives another result",
    )
    assert "had no package lob" in project.samerun("floor", "good", "lob", code=2).stderr
