"""Builds that PyPI lacks are found with no hints. A toy named torch stands for the real one."""

import base64
import functools
import http.server
import shutil
import tarfile
import threading

import pytest

from support.environments import TESTS_OWN, simple_index, wheel
from support.project import Folder, kinds_and_names

TRAIN = "import torch; print('loss', torch.VALUE)"
PASSWORD = "pa55-0f-the-index"
#: Like flash-attn's, it imports torch. What it makes fits only that torch, and is never the same.
BACKEND = """
    import os, torch, zipfile, hashlib, base64
    def build_wheel(to, *_, **__):
        open("{log}", "a").write(f"{{torch.VALUE}} ")
        code = f"import torch; assert torch.VALUE == {{torch.VALUE}}  # {{os.urandom(8).hex()}}"
        digest = base64.urlsafe_b64encode(hashlib.sha256(code.encode()).digest()).decode().strip("=")
        with zipfile.ZipFile(f"{{to}}/flash-1.0-py3-none-any.whl", "w") as built:
            built.writestr("flash.py", code)
            built.writestr("flash-1.0.dist-info/METADATA", open("PKG-INFO").read())
            built.writestr("flash-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-linux_x86_64")
            built.writestr("flash-1.0.dist-info/RECORD", f"flash.py,sha256={{digest}},{{len(code)}}\\nflash-1.0.dist-info/METADATA,,\\nflash-1.0.dist-info/WHEEL,,\\nflash-1.0.dist-info/RECORD,,\\n")
        return "flash-1.0-py3-none-any.whl"
"""


def torch_wheel(folder, version, value):
    return wheel(folder, "torch", version, {"torch/__init__.py": f"VALUE = {value}\n"})


@pytest.fixture
def main(project, environment):
    """The user's only index, in PyPI's place."""
    folder = project.outside / "main"
    torch_wheel(folder, "2.0", 1)
    wheel(folder, "lib", "1.0", {"lib.py": "VALUE = 10\n"})
    project.variables.update(PIP_INDEX_URL=simple_index(folder), PIP_CONFIG_FILE="/dev/null")
    project.activate(environment)
    return folder


@pytest.fixture
def cuda(project):
    """Like PyTorch's index, it has other packages too."""
    folder = project.outside / "cuda"
    torch_wheel(folder, "1.0+cu126", 3)
    torch_wheel(folder, "2.0+cu126", 2)
    wheel(folder, "lib", "1.0", {"lib.py": "VALUE = 666\n"})
    return folder


def tied_project(url):
    return f"""
        [project]
        name = "p"
        version = "0"
        requires-python = ">=3.10"
        dependencies = ["torch", "lib"]
        [tool.uv.sources]
        torch = {{ index = "cuda" }}
        [[tool.uv.index]]
        name = "cuda"
        url = "{url}"
        explicit = true
    """


def test_an_index_of_a_uv_project_serves_only_its_own_packages(project, main, cuda):
    project.write({"pyproject.toml": tied_project(simple_index(cuda))})
    project.write({"train.py": "import lib, torch; print('loss', torch.VALUE + lib.VALUE)"})
    users = {"UV_DEFAULT_INDEX": project.variables["PIP_INDEX_URL"]}
    project.call(TESTS_OWN.bin / "uv", "sync", env=users)
    project.run(".venv/bin/python", "train.py")
    shutil.rmtree(project / ".venv")
    for name in ("pyproject.toml", "uv.lock"):
        (project / name).unlink()
    assert project.replay()["unrestored"] == []
    answer = project.replay("last", "--with", "torch<2", verdict="diverged")
    assert [(c["name"], c["b"]) for c in answer["asked"]] == [("torch", "1.0+cu126")]
    assert "torch-2.0+cu126" in project.samerun("freeze", "--format", "pylock").stdout.replace(
        "%2B", "+"
    )


def test_a_strangers_package_does_not_stand_in_for_a_private_one(project, environment, main):
    private = project.outside / "private"
    environment.install("-f", torch_wheel(private, "2.0", 7).parent, "torch")
    project.write({"pyproject.toml": tied_project(simple_index(private))}).record(TRAIN)
    shutil.rmtree(environment.path)
    shutil.rmtree(private / "torch")
    assert "torch===2.0" in project.replay(verdict="unverified")["problem"]
    mirror = simple_index(torch_wheel(project.outside / "mirror", "2.0", 7).parent)
    assert project.replay(env={"PIP_INDEX_URL": mirror})["unrestored"] == []


class NeedsPassword(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        expected = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        is_known = self.headers["Authorization"] == f"Basic {expected}"
        return super().send_head() if is_known else self.send_error(401)

    def log_message(self, *_):
        pass


def test_an_index_in_requirements_gets_todays_password(project, environment, main, cuda):
    environment.install("-f", cuda, "torch")
    simple_index(cuda)
    handler = functools.partial(NeedsPassword, directory=cuda)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        line = f"--extra-index-url http://me:{{}}@127.0.0.1:{server.server_port}/\ntorch\n"
        project.write(
            {"requirements.txt": "-r deps/gpu.txt", "deps/gpu.txt": line.format("0ld-" + PASSWORD)}
        )
        project.record(TRAIN)
        shutil.rmtree(environment.path)
        assert PASSWORD not in str(project.replay(verdict="unverified"))
        project.write({"deps/gpu.txt": line.format(PASSWORD)})
        assert project.replay()["unrestored"] == []
        server.shutdown()
    assert PASSWORD.encode() not in project.stored()


def test_an_index_that_is_out_of_reach_does_not_keep_the_users_from_serving(
    project, environment, main
):
    environment.install("-f", main, "torch")
    with http.server.HTTPServer(("127.0.0.1", 0), NeedsPassword) as closed:
        project.write({"requirements.txt": f"-i http://127.0.0.1:{closed.server_port}/"})
    project.record(TRAIN)
    shutil.rmtree(environment.path)
    assert project.replay(env={"UV_HTTP_RETRIES": 0})["unrestored"] == []


def test_a_vendors_torch_is_taken_from_the_packages_at_hand(project, environment, main):
    script = "#!python\nimport torch; print('loss', torch.VALUE)"
    files = {
        "torch/__init__.py": "VALUE = 5",
        "torch/idle.py": "",
        "torch-2.6.0a0+nv24.12.data/scripts/go": script,
    }
    vendor = project.outside / "vendor"
    wheel(vendor, "torch", "2.6.0a0+nv24.12", files, ["cuda-toolkit"])
    wheel(vendor, "cuda-toolkit", "13.0", {})
    unused = wheel(vendor, "apex", "0.1", {"apex.py": ""})
    environment.install("-f", vendor, "-f", main, "torch==2.6.0a0+nv24.12", "lib", unused)
    shutil.rmtree(vendor)
    project.run("go")

    (environment.site / "torch/idle.py").write_text("# Patched")
    assert kinds_and_names(project.replay()["unrestored"]) == [("package", "torch")]
    (environment.site / "torch/idle.py").write_text("")
    assert project.replay()["unrestored"] == []

    # A new environment has it from the cached one, which the user's edits do not reach.
    (environment.site / "torch/__init__.py").write_text("VALUE = 6")
    shutil.rmtree(environment.path)
    wheel(main, "lib", "2.0", {"lib.py": ""})
    simple_index(main)
    assert project.replay("last", "--with", "lib==2.0")["unrestored"] == []


@pytest.mark.parametrize("requires", [[], ["torch"]], ids=["undeclared", "declared"])
def test_an_extension_is_reused_or_else_compiled_once_for_its_torch(
    project, environment, main, requires
):
    log, source = project.outside / "compiled", Folder(project.outside / "flash-1.0")
    source.write(
        {
            "backend.py": BACKEND.format(log=log),
            "PKG-INFO": "Metadata-Version: 2.2\nName: flash\nVersion: 1.0\nRequires-Dist: torch\n",
            "pyproject.toml": f'[build-system]\nrequires = {requires}\nbuild-backend = "backend"\nbackend-path = ["."]',
        }
    )
    with tarfile.open(main / "flash-1.0.tar.gz", "w:gz") as archive:
        archive.add(source.path, "flash-1.0")
    torch_wheel(main, "3.0", 3)
    wheel(main, "lib", "2.0", {"lib.py": ""})
    simple_index(main)

    def install(*packages):
        pip = (
            TESTS_OWN.bin / "uv",
            "pip",
            "install",
            "--no-build-isolation",
            "-p",
            environment.path,
        )
        for package in packages:
            project.call(
                *pip, "-i", project.variables["PIP_INDEX_URL"], "--reinstall-package=flash", package
            )

    environment.install("-f", main, "torch==2.0")
    environment.install("-f", main, "--no-deps", "flash")
    project.record("import flash; " + TRAIN)
    assert project.replay()["unrestored"] == []
    assert log.read_text() == "1 "

    # The user moves on, and uv's cache now has a build for the new torch.
    project.samerun("prune", "--environments", "--yes")
    install("torch==3.0", "flash")
    for more in ([], ["--with", "lib"]):
        assert kinds_and_names(project.replay("last", *more)["unrestored"]) == [
            ("package", "flash")
        ]
    assert log.read_text() == "1 3 1 "

    # Now nothing has a build.
    project.samerun("prune", "--environments", "--yes")
    project.replay("last", env={"UV_CACHE_DIR": project.outside / "empty"})
    assert log.read_text() == "1 3 1 1 "
