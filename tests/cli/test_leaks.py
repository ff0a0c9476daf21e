"""No key is in anything that is made to be sent on."""

import base64
import gzip
import io
import pickle
import zipfile

import pytest

from samerun.redaction.redactor import Redactor
from samerun.scanning.scanner import SecretScanner
from support.project import gap_text
from support.searching import bisect, record, train
from support.suites import begin, branch
from support.trackers import Offline
from support.typed_keys import WAYS, made_up

KEY, PASSWORD, ISSUED = made_up("@HEX"), made_up("@WORD"), made_up("@GROQ")


def packed_bytes(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def leaked(text):
    return [way.template for way in WAYS if way.key in text]


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


def test_no_way_to_type_a_key_gets_it_into_a_patch_a_report_or_a_pack(project):
    project.commit(files={"train.py": "print('step=1 loss=1')\n"})
    project.run(flags=["--name", "before"])
    project.commit(files={f"ways/{way.name}": way.text for way in WAYS})
    project.record()

    patch = project.samerun("diff", "before", "last", "--patch", "--all", code=None).stdout
    project.samerun("report", "before", "last", "-o", project.outside / "report.html")
    report = (project.outside / "report.html").read_text()
    data = project.samerun("diff", "before", "last", "--patch", "--json", code=None).stdout
    assert len(WAYS) >= 40
    assert [way.name for way in WAYS if f"b/project/ways/{way.name}" not in data] == []
    assert "<redacted>" in patch
    assert "&lt;redacted&gt;" in report
    assert leaked(patch + report + data) == []

    refusal = project.samerun("pack", "-o", "run.zip", code=2).stderr
    assert f"and {len(WAYS) - 5} more" in refusal
    project.samerun("pack", "-o", "run.zip", "--exclude", "ways/*")
    assert leaked(refusal + packed_bytes(project / "run.zip").decode(errors="replace")) == []


@pytest.mark.parametrize("way", WAYS, ids=lambda way: way.name)
def test_each_way_is_found_by_itself(way):
    assert way.key not in SecretScanner().text(way.text)
    assert SecretScanner().finds_in_file(way.text.encode(), way.name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", 'os.environ["WANDB_API_KEY"] = args.key'),
        ("a.py", 'os.environ["WANDB_API_KEY"] = "your-api-key"'),
        ("a.py", 'NEEDED = ("HF_TOKEN", "WANDB_API_KEY")'),
        ("a.py", 'words = ["secret", "garden", "password", "please"]'),
        ("a.py", 'token = client.get_secret("training")'),
        ("a.py", "requests.get(url, auth=(user, password))"),
        ("a.py", f'load(revision="{KEY}")'),
        ("a.py", 'batch["label_key"] = "target"'),
        ("a.ipynb", '{"source": ["self.password = password\\n", "login(token=my_token)\\n"]}'),
        ("a.sh", 'wandb login "$WANDB_API_KEY"; curl -u "$USER:$PASSWORD" https://data.invalid'),
        ("a.sh", f"gpg --recv-keys {KEY}; docker run -u 1000:1000 -p 8888:8888 image"),
        ("a.md", 'Run it with PASSWORD="example" and mysql://root@localhost/runs'),
        ("a.md", "![](https://cover.invalid/badge.svg?token=q8Zr2LmX0v) f(password=sftp_password)"),
        ("a.toml", 'env = ["AWS_SECRET_ACCESS_KEY=foobar_secret"]'),
        ("a.py", 'os.environ["GOOGLE_APPLICATION_CREDENTIALS"] = "/keys/project.json"'),
        ("a.py", 'ACCESS_TOKEN_HEADER = "X-Access-Token"'),
        ("a.txt", "Try `--key=value`, or wandb login to go on."),
    ],
    ids=lambda value: value[:5],  # pytest puts the id in a variable, where it would be learnt.
)
def test_a_file_that_only_speaks_of_keys_is_let_through(name, text):
    assert not SecretScanner().finds_in_file(text.encode(), name)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_is_read_by_its_entries(protocol):
    def is_found(value):
        return SecretScanner().finds_in_file(pickle.dumps(value, protocol), "state.pkl")

    assert is_found({"step": 3, "hub": made_up("@HF")})
    assert is_found({"names": ["password"], "db": {"port": 1, "password": PASSWORD}})
    assert is_found({"wandb_key": KEY})
    assert not is_found({"words": ["password", "pass-through", "token", KEY], "password": 7})


@pytest.mark.parametrize(
    "content",
    [
        zipped("model/data.pkl", pickle.dumps({"args": {"api_key": KEY}})),
        gzip.compress(f"wandb login {KEY}\n".encode()),
        gzip.compress(zipped("a.py", f"Groq('{ISSUED}')")),
        b"\0\1\2" + f"export WANDB_API_KEY={KEY}".encode() + b"\0",
    ],
    ids=["checkpoint", "gzip", "nested", "binary"],
)
def test_archives_and_binary_files_are_looked_into(content):
    assert SecretScanner().finds_in_file(content, "data.bin")


@pytest.mark.parametrize("start", [b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"x\x9c", b"\x80\x04u"])
def test_a_damaged_archive_or_pickle_is_no_error(start):
    assert not SecretScanner().finds_in_file(start + bytes(range(256)), "data.bin")


def test_a_pickle_that_the_run_read_is_refused_by_name(project):
    project.commit(files={".gitignore": "*.pkl"})
    (project / "state.pkl").write_bytes(pickle.dumps({"hub": made_up("@HF")}))
    project.record("import pickle; pickle.load(open('state.pkl', 'rb'))")
    assert "secret in state.pkl" in project.samerun("pack", "-o", "run.zip", code=2).stderr


def test_a_key_that_the_shell_echoes_does_not_reach_the_log(project):
    project.outside.write({"given": KEY})
    project.write({"go.sh": 'wandb() { :; }\nK=$(cat ../given)\nset -x\nwandb login "$K"\n'})
    assert KEY in project.run("sh", "go.sh").stderr
    assert project.log() == b"+ wandb login <redacted>\n+ :\n"


def test_a_log_with_a_key_is_masked_in_a_report_and_can_be_left_out_of_a_pack(project):
    project.write({"train.py": "import sys; print('with', sys.stdin.read()[::-1]); sys.exit(1)"})
    project.run(input=ISSUED[::-1], code=1)
    project.samerun("report", "last", "-o", "report.html")
    assert "with &lt;redacted&gt;" in (project / "report.html").read_text()
    assert "--exclude '*.log'" in project.samerun("pack", "-o", "run.zip", code=2).stderr
    answer = project.json("pack", "-o", "run.zip", "--exclude", "*.log")
    assert "output.log: excluded" in gap_text(answer)
    assert ISSUED.encode() not in packed_bytes(project / "run.zip")
    assert project.show("run.zip")["exit_code"] == 1


def test_a_typed_key_is_known_again_where_the_run_printed_it(project):
    """It is no global, which the recorder would meet in the config, and might redact itself."""
    script = f"def main():\n    api_key = '{KEY}'\n    print('with', api_key)\nmain()\nexit(1)\n"
    project.commit(files={"train.py": script})
    project.run(code=1)
    project.samerun("report", "last", "-o", "report.html")
    assert "with &lt;redacted&gt;" in (project / "report.html").read_text()
    refusal = project.samerun("pack", "-o", "run.zip", "--exclude", "train.py", code=2).stderr
    assert "output.log holds a secret" in refusal


def test_the_patches_of_bisect_are_masked(project):
    project.commit(files={"train.py": train("from settings import A", "A"), "settings.py": "A = 1"})
    record(project, "good")
    project.commit(f"Use {ISSUED}", {"settings.py": f"A = len(['{ISSUED}', 2])"})
    record(project, "bad")
    answer = bisect(project)
    assert "+A = len(['<redacted>', 2])" in answer["causes"][0]["patch"]
    assert ISSUED not in str(answer)


def test_a_comparison_is_masked_in_every_form(project):
    begin(project)
    branch(project, "broken", {"settings.py": f"raise ValueError('{ISSUED}')"})
    for form in ([], ["--markdown"], ["--json", "-o", "report.html"]):
        done = project.samerun("compare", "broken", *form, code=1)
        assert "redacted" in done.stdout
        assert ISSUED not in done.stdout + done.stderr
    assert ISSUED not in (project / "report.html").read_text()


def test_an_export_is_masked(api):
    api.record(f"import samerun; samerun.start('a', {{'client': '{ISSUED}'}}).log({{'loss': 1}})")
    offline = Offline(api)
    offline.samerun("export", "a", "--to", "tensorboard", "--into", "there")
    (run,) = offline.stored_by("tensorboard", "there")
    assert "redacted" in run["facts"]["samerun/config"]
    assert ISSUED not in str(run)


@pytest.mark.parametrize("text", ["(with {})", "[{}, 2]", "It is {}.", "\x1b[31m{}\x1b[0m", "<{}>"])
def test_a_key_is_found_next_to_punctuation(text):
    assert SecretScanner().text(text.format(ISSUED)) == text.format("<redacted>")


def test_a_key_in_base64_is_masked():
    encoded = base64.b64encode(f"client = Groq('{ISSUED}')".encode()).decode()
    assert SecretScanner().text(f"data: {encoded}\nlr: 1\n") == "data: <redacted>\nlr: 1\n"


def test_a_removed_private_key_is_masked_in_a_patch():
    edge = "-----{} PRIVATE KEY-----"
    lines = [edge.format("BEGIN"), made_up("@MIXED", 1), made_up("@MIXED", 2), edge.format("END")]
    assert Redactor().text("".join(f"-{line}\n" for line in lines)) == "-<redacted>\n"


def test_settings_come_out_of_the_scanner_as_they_were_recorded():
    assert SecretScanner().variables({"A": ISSUED}) == Redactor().variables({"A": ISSUED})
