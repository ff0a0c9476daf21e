"""A Trial reaches its own processes, and no server unless it is allowed to."""

import socket
import tempfile

import pytest

from support.environments import TESTS_OWN, program
from support.project import gap_text

UPLOADS = """
    import http.client, sys
    print("step 1 loss", sys.argv[1])
    link = http.client.HTTPConnection("127.0.0.1", {port})
    link.request("PUT", "/model", sys.argv[1])
    link.getresponse()
"""
SUITE = """
    seeds = [0]
    {top}
    [experiments.t]
    command = "python train.py 5"
    metrics.loss = {{ better = "lower" }}
"""


def test_an_upload_is_refused_and_named_unless_it_is_allowed(confined, port, objects):
    confined.record(UPLOADS.format(port=port), "9")
    objects["/model"] = b"newer"
    answer = confined.replay(verdict="failed")
    assert f"reaching 127.0.0.1:{port}; --allow-network" in answer["fix"]
    assert ("user namespaces are not" in gap_text(answer)) == (not confined.has_namespaces)
    assert objects == {"/model": b"newer"}
    assert "namespaces" not in gap_text(confined.replay("--allow-network"))
    assert objects == {"/model": b"9"}


def test_a_refusal_that_the_script_got_over_is_not_blamed_for_its_failure(project, port):
    script = f"""
        import contextlib, os, socket
        with contextlib.suppress(OSError):
            socket.create_connection(("127.0.0.1", {port})).close()
        if "EXTRA" in os.environ:
            import no_such_module
        print("loss 1")
    """
    project.record(script)
    answer = project.replay("--current-env", "--env", "EXTRA=1", verdict="failed")
    assert answer["fix"].startswith("add the package that has no_such_module")


def test_a_script_that_asks_whether_a_port_is_taken_gets_an_answer(confined, port):
    script = f"""
        import os, socket
        is_taken = socket.socket().connect_ex(("127.0.0.1", {port})) == 0
        assert is_taken != ("GO" in os.environ)
        print("loss 1")
    """
    confined.record(script)
    assert f"connecting to 127.0.0.1:{port}" in gap_text(confined.replay("--env", "GO=1"))


@pytest.mark.parametrize("variables", [{}, {"OMPI_MCA_oob_tcp_if_exclude": "docker0"}])
def test_open_mpi_starts_on_a_trials_loopback(project, variables):
    mpirun = [program("mpirun.openmpi"), "--allow-run-as-root", "-n", "1", "true"]
    script = f"""
        import os, subprocess
        if "GO" in os.environ:
            subprocess.run({list(map(str, mpirun))}, check=True)
        print("loss 1")
    """
    project.record(script, env=variables)
    project.replay("--env", "GO=1")


def test_bisect_names_the_server_and_the_way_out(project, port, objects):
    project.write({"train.py": UPLOADS.format(port=port)})
    for name, loss in (("good", "1"), ("bad", "9")):
        project.run("python", "train.py", loss, flags=["--name", name])
    objects.clear()
    said = project.samerun("bisect", "good", "bad", code=3).stdout
    assert f"127.0.0.1:{port}" in said
    assert "--allow-network" in said
    assert not objects
    assert "--allow-network" in project.samerun("bisect", "good", "bad", "--allow-network").stdout
    assert objects


@pytest.mark.parametrize(
    ("top", "flags", "is_allowed"),
    [("", [], False), ("", ["--allow-network"], True), ("allow_network = true", [], True)],
)
def test_compare_is_allowed_by_the_option_or_the_suite(
    project, port, objects, top, flags, is_allowed
):
    files = {"train.py": UPLOADS.format(port=port), "samerun.toml": SUITE.format(top=top)}
    project.commit(files=files)
    said = project.samerun("compare", "--current-env", *flags, code=0 if is_allowed else 3).stdout
    assert bool(objects) == is_allowed
    assert (f"127.0.0.1:{port}" in said and "allow_network" in said) != is_allowed


def test_the_suites_switch_is_no_text(project):
    project.commit(files={"samerun.toml": SUITE.format(top='allow_network = "false"')})
    assert "use true or false" in project.samerun("compare", code=2).stderr


def test_the_kernel_refuses_other_programs(project, port, objects):
    upload = f"printf 'PUT /m HTTP/1.0\\nContent-Length: 1\\n\\nx' > /dev/tcp/127.0.0.1/{port}"
    project.write(
        {"train.py": "print('loss 1')", "go.sh": f"#!/bin/bash -e\npython train.py\n{upload}"}
    )
    project.run("./go.sh")
    objects.clear()
    assert "--allow-network" in project.replay(verdict="failed")["fix"]
    assert not objects


def test_a_refusal_that_the_script_swallows_is_named_all_the_same(confined):
    with (
        tempfile.TemporaryDirectory() as short,
        socket.socket(socket.AF_UNIX) as daemon,
        socket.socket(type=socket.SOCK_DGRAM) as collector,
    ):
        daemon.bind(f"{short}/daemon")
        daemon.listen()
        collector.bind(("127.0.0.1", 0))
        confined.record(f"""
            import contextlib, socket
            with contextlib.suppress(OSError):
                socket.socket(socket.AF_UNIX).connect("{short}/daemon")
            with contextlib.suppress(OSError):
                socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", {collector.getsockname()})
            print("loss 1")
        """)
        collector.recv(1)
        gaps = gap_text(confined.replay())
        assert f"connecting to {short}/daemon" in gaps
        assert f"connecting to 127.0.0.1:{collector.getsockname()[1]}" in gaps
        with pytest.raises(BlockingIOError):
            collector.recv(1, socket.MSG_DONTWAIT)


def test_a_name_is_refused_before_it_is_looked_up(project):
    """Only in a network namespace, where a fault could reach nothing."""
    script = """
        import os, socket
        if "GO" in os.environ:
            assert [name for _, name in socket.if_nameindex()] == ["lo"]
            socket.create_connection(("store.invalid", 443))
        print("loss 1")
    """
    project.record(script)
    assert "reaching store.invalid:443" in project.replay("--env", "GO=1", verdict="failed")["fix"]


def test_it_reaches_its_own_processes_by_any_name_of_the_host(confined):
    confined.record("""
        import socket, subprocess, sys
        server = socket.create_server(("", 0))
        for host in ("127.0.0.1", "localhost", socket.gethostname()):
            client = f"import socket; socket.create_connection({(host, server.getsockname()[1])})"
            subprocess.run([sys.executable, "-c", client], check=True)
            server.accept()
        print("loss 1")
    """)
    assert "connecting to" not in gap_text(confined.replay())


def test_a_cached_hub_model_loads_at_once(confined, port):
    confined.activate(TESTS_OWN)
    repository, commit = "home/.cache/huggingface/hub/models--someone--tiny", "a" * 40
    confined.outside.write(
        {f"{repository}/refs/main": commit, f"{repository}/snapshots/{commit}/config.json": "7"}
    )
    confined.commit(
        files={
            "samerun.toml": SUITE.format(top=""),
            "train.py": """
                from huggingface_hub import hf_hub_download
                print("loss", open(hf_hub_download("someone/tiny", "config.json")).read())
            """,
        }
    )
    endpoint = {"HF_ENDPOINT": f"http://127.0.0.1:{port}"}
    said = confined.samerun("compare", "--current-env", env=endpoint).stdout
    assert said.startswith("Identical")
    assert "connecting to" not in said
