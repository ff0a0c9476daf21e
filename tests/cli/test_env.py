import json
import platform
import re
import sys
from pathlib import Path

import pytest

from samerun.store.store import current_user
from support.environments import CHECKOUT, TESTS_OWN, other_python, pyproject, wheel
from support.gpus import install_fake_driver
from support.project import Folder


@pytest.fixture
def project(project, environment):
    project.activate(environment)
    return project


def test_it_describes_the_active_environment_and_writes_nothing(project, environment, tmp_path):
    library = Folder(tmp_path / "library")
    commit = library.commit(files={"pyproject.toml": pyproject("mylib"), "mylib.py": ""})
    environment.install(
        "-e", library.path, wheel(tmp_path / "w", "numpy", "9", {"numpy.py": "1 / 0"})
    )
    library.write({"mylib.py": "edited = True"})
    before = sorted(tmp_path.rglob("*"))
    text, data = project.samerun("env").stdout, project.json("env")
    assert sorted(tmp_path.rglob("*")) == before
    assert [package["name"] for package in data["packages"]] == ["mylib", "numpy"]
    assert (data["sources"][0]["commit"], data["sources"][0]["dirty"]) == (commit, True)
    assert f"at {commit} on main, dirty (mylib.py)" in text.partition("<details>")[0]
    assert "| torch | not installed |" in text


def test_another_environment_can_be_chosen(project, bare):
    tail = "/".join(bare.path.parts[-2:])
    for chosen in (bare.path, bare.bin / "python"):
        assert project.json("env", "--python", chosen)["python"]["prefix"].endswith(tail)
    assert project.json("env", env={"VIRTUAL_ENV": bare.path})["python"]["prefix"].endswith(tail)
    old = other_python("2.7", "3.6", "3.7", "3.8", "3.9")
    assert project.json("env", "--python", old)["python"]["version"] < "3.9.99"
    assert "no such interpreter" in project.samerun("env", "--python", "nowhere", code=2).stderr
    assert "not a Python" in project.samerun("env", "--python", "true", code=2).stderr


def test_it_names_no_user_home_or_host_and_only_allowed_variables(project, environment):
    home, user, host = Path(project.variables["HOME"]), current_user(), platform.node()
    library = Folder(home / "library")
    library.commit(f"By {user}", {"pyproject.toml": pyproject("mylib"), "mylib.py": ""})
    library.git("switch", "-c", f"{user}/topic")
    library.git("remote", "add", "origin", f"https://a:secret-1@example.invalid/{user}/mylib")
    environment.install("-e", library.path)
    allowed = {
        "NCCL_DEBUG_FILE": f"{home}/{host}.log",
        "GLOO_SOCKET_IFNAME": "eth0",
        "PYTHONPATH": f"/scratch/{user}",
    }
    variables = {
        **allowed,
        "MY_SETTING": "private",
        "TORCH_HUB_TOKEN": "secret-2",
        "SLURM_JOB_ID": "4711",
    }
    data = project.json("env", env=variables)
    assert data["variables"] == {
        "GLOO_SOCKET_IFNAME": "eth0",
        "NCCL_DEBUG_FILE": "~/<host>.log",
        "PYTHONPATH": "/scratch/<user>",
        "TORCH_HUB_TOKEN": "<redacted>",
    }
    printed = json.dumps(data) + project.samerun("env", env=variables).stdout
    assert not re.search(rf"{home}|\b({user}|{host})\b|private|secret-|\"4711", printed)


def test_it_points_out_what_is_wrong(project, environment, tmp_path):
    needs = ["old>=2", "absent", "fine", "windows; sys_platform == 'win32'", "more; extra == 'all'"]
    version = "__version__ = '2.9.0+cu130'\ndebug = False\ncuda: Optional[str] = '13.0'\n"
    wheels = [
        wheel(
            tmp_path / "w",
            "torch",
            "2.9.0+cu130",
            {"torch/__init__.py": "", "torch/version.py": version},
            needs,
        ),
        wheel(tmp_path / "w", "nvidia-nccl-cu13", "2.27.7", {}),
        *(wheel(tmp_path / "w", name, "1.0", {f"{name}.py": ""}) for name in ("old", "fine")),
    ]
    environment.install("--no-deps", *wheels)
    project.write({"fine.py": ""})
    data = project.json("env")
    assert data["problems"][:2] == [
        "torch 2.9.0+cu130 requires old>=2, but 1.0 is installed",
        "torch 2.9.0+cu130 requires absent, but it is not installed",
    ]
    assert re.fullmatch(r"fine 1.0 is shadowed by .*/project/fine.py", data["problems"][2])
    if not data["machine"]["gpus"]:
        assert data["problems"][3:] == [
            "torch is built for CUDA 13.0, but no NVIDIA driver was found"
        ]
    assert data["tools"]["nccl"] == "2.27.7 (nvidia-nccl-cu13)"

    text = install_fake_driver(project).samerun("env").stdout
    assert "- torch is built for CUDA 13.0, but the driver for 12.4" in text
    assert "| GPUs | 2 × Fake H100 (80 GiB, capability 9.0, PCIe gen 5 x16, 4 NVLinks) |" in text
    assert "NVLink" in project.json("env")["machine"]["interconnect"]
    assert "GPU-7" not in json.dumps(project.json("env"))
    (environment.site / "torch/version.py").write_text(version.replace("'13.0'", "'12.8'"))
    assert project.json("env")["torch"]["cuda_available"] is True
    assert project.json("env", env={"CUDA_VISIBLE_DEVICES": ""})["torch"]["cuda_available"] is False


def test_it_agrees_with_collect_env_and_the_manual_has_each_of_its_fields(project):
    project.activate(TESTS_OWN)
    script = "import json, torch.utils.collect_env as c; print(json.dumps([c.get_env_info()._asdict(), c.env_info_fmt]))"
    theirs, template = json.loads(project.call("python", "-c", script).stdout.splitlines()[-1])
    ours = project.json("env")
    torch, tools, machine = ours["torch"], ours["tools"], ours["machine"]
    assert torch["version"] == theirs["torch_version"]
    assert str(torch["debug"]) == theirs["is_debug_build"]
    assert torch["cuda"] == theirs["cuda_compiled_version"]
    assert str(torch["cuda_available"]) == theirs["is_cuda_available"]
    assert str(torch["xpu_available"]) == theirs["is_xpu_available"]
    assert str(torch["xnnpack"]) == theirs["is_xnnpack_available"]
    assert (tools["gcc"], tools["clang"]) == (theirs["gcc_version"], theirs["clang_version"])
    assert tools["cmake"] == (
        theirs["cmake_version"] and theirs["cmake_version"].removeprefix("version ")
    )
    assert f"{machine['os']} ({machine['architecture']})" == theirs["os"]
    assert machine["libc"].replace(" ", "-") == theirs["libc_version"]
    assert (
        theirs["python_version"].split()[:-2]
        == f"{ours['python']['version']} {ours['python']['build']}".split()
    )
    assert ours["cpu_details"].splitlines()[0] == theirs["cpu_info"].splitlines()[0]
    assert set(theirs["pip_packages"].splitlines()) <= {
        f"{p['name']}=={p['version']}" for p in ours["packages"]
    }
    manual = (CHECKOUT / "docs/reference/environment.md").read_text()
    for field in re.findall(r"(?m)^([A-Z][^:{]*):", template):
        assert f"| {field} |" in manual


def test_the_function_gives_the_same_report(project):
    project.activate(TESTS_OWN)
    script = (
        "import json, samerun; e = samerun.environment(); print(json.dumps([str(e), e.to_dict()]))"
    )
    text, data = json.loads(project.call("python", "-c", script).stdout)
    theirs = project.json("env")
    for key in ("machine", "packages", "sources", "variables", "torch", "tools", "problems"):
        assert data[key] == theirs[key]
    assert text.partition("<details>")[0] == project.samerun("env").stdout.partition("<details>")[0]
    assert not project.store.exists()


def test_users_text_stays_text_in_markdown(project, environment, tmp_path):
    library = Folder(tmp_path / "a|b<i>")
    library.write({"pyproject.toml": pyproject("mylib"), "mylib.py": ""})
    environment.install("-e", library.path)
    text = project.samerun("env", env={"NCCL_DEBUG": "```\n# x\x1b[2J"}).stdout
    assert r"a\|b\<i\>" in text
    assert "````text\nNCCL_DEBUG=```\\n# x\\x1b[2J\n````" in text


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("  ", "\N{NO-BREAK SPACE}" * 2).encode(),
        lambda text: f"It fails {{here}}:\r\n\r\n```json\r\n{text}```\r\nThanks, Zoë".encode(),
        lambda text: "".join(
            f"> {line}\n" for line in f"$ samerun env --json\n{text}".splitlines()
        ).encode(),
        lambda text: json.dumps(dict(reversed(json.loads(text).items()))).encode(),
    ],
    ids=["BOM", "CRLF", "from a web page", "in a fence", "quoted", "reformatted"],
)
def test_a_saved_report_is_read_as_people_pass_it_on(project, saved):
    text = project.samerun("env", "--json", env={"OMP_NUM_THREADS": "3"}).stdout
    project.outside.write({"theirs.json": saved(text)})
    assert project.suspects("../theirs.json", "now") == [("variable", "OMP_NUM_THREADS")]


def test_a_file_that_is_no_report_is_named(project):
    text = project.samerun("env", "--json").stdout
    files = {
        "cut short": text[:200],
        "the Markdown form": project.samerun("env").stdout,
        "no such JSON": "",
        "not UTF-8 text": text.encode("utf-16"),
        "it is a run": json.dumps(project.record("")),
        "python.version: expected text": text.replace(f'"{sys.version.split()[0]}"', "3", 1),
        "format 2": text.replace('"format": 1', '"format": 2'),
    }
    for problem, content in files.items():
        error = (
            project.write({"theirs.json": content})
            .samerun("diff", "theirs.json", "now", code=2)
            .stderr
        )
        assert error.startswith("error: theirs.json")
        assert problem in error
    assert (
        "no run or file 'absent.json'"
        in project.samerun("diff", "absent.json", "now", code=2).stderr
    )


def test_python_dash_m_describes_that_python(project):
    printed = project.call(sys.executable, "-m", "samerun", "env", "--json").stdout
    assert "samerun" in [package["name"] for package in json.loads(printed)["packages"]]


def test_other_hosts_and_logins_are_hidden_too(project, environment, tmp_path):
    library = Folder(tmp_path / "library")
    library.commit(files={"pyproject.toml": pyproject("mylib"), "mylib.py": ""})
    library.git("remote", "add", "origin", "ssh://someone@box7.invalid/mylib")
    environment.install("-e", library.path)
    variables = {
        "NCCL_RAS_ADDR": "box7:1",
        "TORCH_STORE": "tcp://box7:2",
        "CUDA_VISIBLE_DEVICES": "GPU-b07b07b0-7777",
    }
    assert not re.search(
        "someone|box7|b07b07", project.samerun("env", "--json", env=variables).stdout
    )


def test_source_installs_that_are_shadowed_or_have_no_commit_on_record(
    project, environment, tmp_path
):
    for name, how in (("edited", ["-e"]), ("built", [])):
        commit = Folder(tmp_path / name).commit(
            files={"pyproject.toml": pyproject(name), f"{name}.py": ""}
        )
        environment.install(*how, tmp_path / name)
    assert project.json("env", cwd=tmp_path / "edited")["problems"] == []
    project.outside.write({"before.json": project.samerun("env", "--json").stdout})
    data = project.write({"edited.py": ""}).json("env")
    assert data["problems"][0].startswith("edited 0.1.0 is shadowed by")
    assert data["gaps"][0]["why"].endswith(f"that is now at {commit}, clean")
    assert project.suspects("../before.json", "now") == [("package", "edited")]
    assert project.record("import built")["obstacles"] == []
