"""A long install says what is left, by the words of the real uv."""

import functools
import http.server
import os
import sys
import threading

import pytest

from samerun.environments.uv_progress import report
from samerun.environments.venv import UvCommand, Venv
from samerun.probes.command import ProbeError
from support.environments import wheel
from support.progress import Updates


@pytest.fixture
def venv(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    venv = Venv(str(tmp_path / "venv"))
    venv.create(sys.executable)
    return venv


def test_downloads_count_by_their_size(venv, tmp_path):
    progress = Updates(("Downloading packages (MiB)", 2, 5))

    class Index(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            if "slow" in self.path:
                output.write(source.read(1 << 20))
                progress.has_come.wait(25)
            super().copyfile(source, output)

    for name, size_mib in (("quick", 2), ("slow", 3)):
        wheel(tmp_path / "index", name, "1", {f"{name}.py": "#" * (size_mib << 20)})
    handler = functools.partial(Index, directory=tmp_path / "index")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = "--no-index", "--find-links", f"http://127.0.0.1:{server.server_port}/"
        command = UvCommand(("pip", "sync", "-", *options), os.getcwd(), "quick==1\nslow==1")
        try:
            venv.run(command, progress=progress)
        finally:
            server.shutdown()
    assert progress.has_come.is_set(), progress.all


def test_an_error_comes_without_what_uv_said_before_it(venv, tmp_path):
    command = UvCommand(("pip", "install", "--no-index", "absent"), str(tmp_path))
    with pytest.raises(ProbeError, match=r"^(error:|×) No solution found"):
        venv.run(command, progress=Updates())


@pytest.mark.parametrize(
    ("said", "update"),
    [
        # As uv 0.9 says that a download is done.
        ("Downloading a (1.5GiB)\nDownloading b (4.0MiB)\n Downloading b\n", (4, 1540)),
        ("   Building a==1\n   Building b @ git+https://x\n      Built a==1\n", ("Building b",)),
    ],
)
def test_what_is_under_way_is_reported(said, update):
    report(said, progress := Updates())
    assert [one[-len(update) :] for one in progress.all] == [update]
