import pytest

from samerun.workflows.floor.declared import declarations, requirements_in

FILES = {
    "requirements.txt": "-r more.txt\nlib{0} \\\n  --hash=sha256:00\nlib>=9; python_version < '3'\n",
    "requirements-dev.in": "# lib>=9\r\nLIB{0}  # Why.\r\n",
    "setup.cfg": "[options]\ninstall_requires =\n    lib{0}\n",
    "pyproject.toml": "[project.optional-dependencies]\ntrain = ['lib[fast]{0}']\n"
    "[dependency-groups]\ndev = [{{include-group = 'x'}}]\n",
}


def fits(files):
    gaps = []
    found = declarations(list(requirements_in(files, "3.11.7", gaps)), "lib", "1.4", ["1.2", "1.3"])
    return [declared.fit for declared in found], [gap.what for gap in gaps]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    ("specifier", "fit"),
    [
        ("", "too-low"),
        ("~=1.3", "too-low"),
        (">1.3", "right"),
        (">=1.4,<2", "right"),
        (">1.4", "too-high"),
        ("==1.5.*", "too-high"),
    ],
)
def test_each_kind_of_file_is_read_and_judged(specifier, fit, encoding):
    files = {name: text.format(specifier).encode(encoding) for name, text in FILES.items()}
    assert fits(files) == ([fit] * len(FILES), [])


def test_a_file_that_is_not_utf8_is_a_gap():
    assert fits({"requirements.txt": "lib>=1.4".encode("utf-16")}) == ([], ["requirements.txt"])


def test_a_requirement_that_admits_an_untested_release_is_not_called_right():
    wanted = list(
        requirements_in({"requirements.txt": b"lib>=1.2\nlib>=1.3\nlib>=1.4"}, "3.11", [])
    )
    found = declarations(wanted, "lib", "1.4", ["1.2"], ["1.3"])
    assert [declared.fit for declared in found] == ["too-low", "unknown", "right"]


def test_poetrys_own_spelling_is_read_and_a_broken_file_is_a_gap():
    poetry = b"[tool.poetry.dependencies]\npython = '^3.10'\nlib = {version = '^1.5'}\n"
    assert fits({"pyproject.toml": poetry, "setup.cfg": b"no section"}) == (
        ["too-high"],
        ["setup.cfg"],
    )
