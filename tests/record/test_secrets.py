import pytest

from support.environments import TESTS_OWN
from support.project import gap_text, paths
from support.typed_keys import made_up

TOKEN = "hf_" + "AbC123" * 6
PRIVATE_KEY = (
    "-----BEGIN OPENSSH PRIVATE KEY-----\n"
    + "b3BlbnNzaC1rZXkt" * 4
    + "\n-----END OPENSSH PRIVATE KEY-----\n"
)


def test_arguments_variables_and_config_are_redacted_and_lookalikes_stay(project):
    script = """
        import argparse
        parser = argparse.ArgumentParser()
        for name in ("--hub_token", "--api-key", "--max_tokens", "--tokenizer", "overrides"):
            parser.add_argument(name, **({"nargs": "*"} if name == "overrides" else {}))
        print(parser.parse_args())
    """
    arguments = "--hub_token first-secret --api-key=second-secret --max_tokens 512 --tokenizer gpt2"
    variables = {"FOO": TOKEN, "TOKENIZERS_PARALLELISM": "false"}
    shown = project.record(script, *arguments.split(), "wandb.key=third-secret", env=variables)
    assert " ".join(shown["command"][2:]) == (
        "--hub_token <redacted> --api-key=<redacted> --max_tokens 512 --tokenizer gpt2 "
        "wandb.key=<redacted>"
    )
    assert shown["config"] == {
        "hub_token": "<redacted>",
        "api_key": "<redacted>",
        "max_tokens": "512",
        "tokenizer": "gpt2",
        "overrides": ["wandb.key=<redacted>"],
    }
    assert (shown["variables"]["FOO"], shown["variables"]["TOKENIZERS_PARALLELISM"]) == (
        "<redacted>",
        "false",
    )
    assert b"-secret" not in project.stored()


@pytest.mark.parametrize(
    "command",
    [
        "python train.py",
        "MY_PASSWORD=$(cat ../given) python train.py",
        "python -c \"import os; os.environ['MY_PASSWORD'] = open('../given').read(); import train\"",
    ],
    ids=["at launch", "by the shell", "by the script"],
)
def test_a_printed_secret_is_redacted_in_the_log_however_it_was_set(project, command):
    script = """
        import os, sys, time
        for character in "it is " + os.environ["MY_PASSWORD"] + "\\n":
            sys.stdout.write(character); sys.stdout.flush(); time.sleep(0.002)
    """
    project.write({"train.py": script}).outside.write({"given": "plain-looking"})
    variables = {"MY_PASSWORD": "plain-looking"} if command == "python train.py" else {}
    assert project.run("sh", "-c", command, env=variables).stdout == "it is plain-looking\n"
    assert project.log() == b"it is <redacted>\n"
    assert b"plain-looking" not in project.stored()


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("rank", [False, True], ids=["worker", "rank"])
def test_no_process_stores_a_secret_that_only_another_has_met(project, method, rank):
    script = f"""
        import multiprocessing, os, sys, torch.multiprocessing
        def work(_, queue):
            print("it is", *queue.get(), flush=True)
        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            queue = context.Queue()
            if {rank}:
                worker = torch.multiprocessing.start_processes(work, (queue,), 1, False, False, "{method}")
            else:
                (worker := context.Process(target=work, args=(0, queue))).start()
            queue.put((sys.argv[1], open("token.txt").read()))
            worker.join()
    """
    project.activate(TESTS_OWN)
    given, read = (f"{word}-looking" for word in ("given", "read"))  # This file is stored too.
    project.write({"train.py": script, "go.sh": 'python train.py "$2"', "token.txt": read})
    project.run("sh", "go.sh", "--api-key", given)
    logs = [path.read_text() for path in project.files("output.log")]
    assert logs == ["it is <redacted> <redacted>\n"] * 2
    assert not any(secret.encode() in project.stored() for secret in (given, read))
    shown = project.show()
    assert not [path for path in paths(shown["inputs"] + shown["outputs"]) if path.startswith("/")]


def test_a_trials_workers_may_share_their_secrets(project):
    script = """
        import multiprocessing, os
        os.environ["MY_PASSWORD"] = "given" + "-looking"
        context = multiprocessing.get_context("fork")
        (worker := context.Process(target=print, args=("loss 0.5", os.environ["MY_PASSWORD"]))).start()
        worker.join()
    """
    project.record(script)
    answer = project.replay("--current-env")
    assert (answer["verdict"], "/proc" in str(answer)) == ("identical", False)
    assert [path.read_text() for path in project.files("output.log")] == [
        "loss 0.5 <redacted>\n"
    ] * 4


def test_a_secret_in_an_uncaught_exception_is_redacted(project):
    project.write({"train.py": "import os; raise ValueError(os.environ['API_KEY'])"})
    project.run(code=1, env={"API_KEY": "plain-looking"})
    assert project.show()["error"] == "ValueError: <redacted>"
    assert b"plain-looking" not in project.stored()


@pytest.mark.parametrize("tracked", [True, False])
def test_credential_files_are_never_saved(project, tracked):
    project.write({".env": "A=from-dotenv", "deploy/server": PRIVATE_KEY, ".env.example": "A="})
    if tracked:
        project.commit()
    project.outside.write({"home/.netrc": "password from-netrc"})
    project.write({"hf_token.txt": "from-token-file"})
    shown = project.record(
        "import os; open(os.path.expanduser('~/.netrc')).read(); open('hf_token.txt').read()"
    )
    for secret in (b"from-dotenv", b"b3BlbnNzaC1rZXkt", b"from-netrc", b"from-token-file"):
        assert secret not in project.stored()
    for name in (".env", "deploy/server", ".netrc", "hf_token.txt"):
        assert name in gap_text(shown)
    assert [found["fingerprint"] for found in shown["inputs"]] == [None, None]
    assert ".env.example" in project.saved()


def test_an_input_that_holds_a_credential_is_compared_but_not_kept(project):
    project.commit(files={".gitignore": "local.yaml"})
    for rate in (1, 2):
        project.write({"local.yaml": f"lr: {rate}\ndb_password: from-the-config\n"})
        shown = project.record("open('local.yaml').read()")
    assert (paths(shown["inputs"]), shown["inputs"][0]["kept"]) == (["local.yaml"], False)
    assert b"from-the-config" not in project.stored()
    assert project.suspects() == [("input", "local.yaml")]


def test_a_token_in_a_tracked_file_is_saved_exactly_and_masked_in_patches(project):
    project.commit(files={"train.py": "x = 1\n"})
    project.record()
    project.record(f"x = 1\nlogin = '{TOKEN}'\n")
    assert TOKEN.encode() in project.saved()["train.py"]
    for output in (
        project.samerun("diff", "--patch"),
        project.samerun("diff", "--patch", "--json"),
    ):
        assert "+login = '<redacted>'" in output.stdout
        assert TOKEN not in output.stdout


def test_a_secret_from_a_file_that_was_not_saved_is_redacted_when_printed(project):
    project.write({".env": "MY_TOKEN=fromdotenv\n", "token.txt": "fromtokenfile\n"})
    project.write({"secrets.sh": "export WANDB_API_KEY=fromtheshell\n"})
    project.record("print(open('.env').read().split('=')[1], open('token.txt').read())")
    for secret in (b"fromdotenv", b"fromtokenfile", b"fromtheshell"):
        assert secret not in project.stored()


@pytest.mark.parametrize("ignored", ["local.py", ""], ids=["ignored", "untracked"])
def test_a_private_module_with_a_key_is_not_saved_and_the_run_still_replays(project, ignored):
    key, script = made_up("@HEX"), "import local; print('loss', local.RATE); print(local.API_KEY)"
    project.commit(files={".gitignore": f"__pycache__\n{ignored}", "train.py": script})
    project.write({"local.py": f"API_KEY = '{key}'\nRATE = 0.5\n"})
    assert "local.py: it seems to hold a secret" in gap_text(project.record())
    first = project.show()["id"]
    assert project.suspects(first, "now") == []
    assert project.replay(first)["unrestored"] == []
    project.samerun("pack", first, "-o", project.outside / "run.zip")

    project.write({"local.py": f"API_KEY = '{key}'\nRATE = 0.25\n"})
    project.record()
    assert project.suspects(first, "now") == [("file", "project/local.py")]
    assert project.suspects(first, "last", "--patch") == [("file", "project/local.py")]
    unrestored = project.replay(first, verdict="diverged")["unrestored"]
    assert [change["name"] for change in unrestored] == ["project/local.py"]
    assert key.encode() not in project.stored()


def test_a_module_that_git_tracks_and_the_script_of_the_command_are_saved_exactly(project):
    line = f"API_KEY = '{made_up('@HEX')}'\n"
    project.commit(files={"shared.py": line})
    project.record(f"import shared\n{line}")
    assert project.saved()["shared.py"] == line.encode()
    assert line.encode() in project.saved()["train.py"]
