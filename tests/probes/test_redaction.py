import string

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samerun.record.logs.config import ConfigReader
from samerun.redaction.redactor import Redactor
from samerun.redaction.secret_names import is_credential_file

RANDOM = "q8Zr2LmX0vTb7YwK"
SECRET_NAMES = """
    HF_TOKEN WANDB_API_KEY AWS_SECRET_ACCESS_KEY PGPASSWORD DB_PASS DB_PW PASS SSHPASS MY_TOKEN
    SERVICE_KEY RABBITMQ_DEFAULT_PASS API_KEYS HF_TOKENS GITHUB_TOKEN_PROD --hub_token --api-key
    --token --pw wandb.key apiKey client_secret --upload_token OTEL_EXPORTER_OTLP_HEADERS
"""


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_a_secret_is_known_by_its_name(name):
    assert Redactor().setting(name, "plainletters") == "<redacted>"


@pytest.mark.parametrize(
    "name", ["TOKEN_PROD", "WANDB_KEY_ME", "--x_key", "DOCKER_AUTH_CONFIG", "KEYS"]
)
def test_an_ambiguous_name_hides_a_value_that_looks_random(name):
    assert Redactor().setting(name, RANDOM) == "<redacted>"


@pytest.mark.parametrize(
    "setting",
    """
    --max_tokens=512 --tokenizer=gpt2 TOKENIZERS_PARALLELISM=false --eos_token=</s> --token=<pad>
    --sink_token=128 --y_key=val_accuracy --time_key=timestamp --sos_token=start PWD=/home/a
    --secret_loss_weight=1.5 --use_auth_token=True SSH_AUTH_SOCK=/tmp/agent.1 --two_pass=yes
    HF_TOKEN_PATH=/secrets/hf GIT_AUTHOR_NAME=Test --keypoints=17 TOKEN_LIMIT=4096
    --model_key=resnet50 DATASET_KEY=cifar10 --s3_key=data/v2/train.csv --secret_bits=48
    --run=task-0123456789abcdefghijklmn --model=hf_pretrainedmodelname
    force_key=${globals.forces_key} out_key=${..keys[0]}_mean api_key=${oc.env:API_KEY} apikey=???
    """.split(),  # noqa: SIM905
)
def test_a_harmless_setting_stays(setting):
    assert Redactor().command(["x", setting]) == ("x", setting)


@pytest.mark.parametrize(
    ("url", "usable"),
    [
        ("https://user:TOKEN@host/a.git", "https://host/a.git"),
        ("https://TOKEN@host/a.git", "https://host/a.git"),
        ("https://TOKEN:@host/a.git", "https://host/a.git"),
        ("git+https://user:p@ss@host/a.git@main", "git+https://host/a.git@main"),
        ("s3://id:with/slash@bucket/key", "s3://bucket/key"),
        ("https://host/a.whl?token=TOKEN&x=1", "https://host/a.whl?token=<redacted>&x=1"),
        *(
            (url, url)
            for url in ("git@host:a.git", "ssh://git@host/a", "https://host:80/a@v1", "file:///a@b")
        ),
    ],
)
def test_credentials_leave_a_url(url, usable):
    assert Redactor().url(url) == usable


@pytest.mark.parametrize(
    ("command", "stored"),
    [
        ("--opts wandb.key abcdefg lr 1", "--opts wandb.key ? lr 1"),
        ("--api-keys first-1 second-2 --lr 1", "--api-keys ? ? --lr 1"),
        (
            "--password caption --caption_key x --copy caption",
            "--password ? --caption_key x --copy ?",
        ),
        ("password=${oc.env:PW,hunter2} api_key=${prefix}abcdefg", "password=? api_key=?"),
        ("credentials=admin_hunter2", "credentials=?"),
        ("--use-auth-token --lr 1", "--use-auth-token --lr 1"),
        ("make.secret.py data", "make.secret.py data"),
    ],
)
def test_a_command_keeps_its_options(command, stored):
    assert " ".join(Redactor().command(command.split())) == stored.replace("?", "<redacted>")


@pytest.mark.parametrize(
    "text",
    [
        "python t.py --api-key SECRET --lr 1",
        "Authorization: Basic SECRET",
        "Authorization=Bearer SECRET",
        "+ export MY_TOKEN=SECRET",
        '{"db_password": "SECRET"}',
        "Namespace(api_key='SECRET')",
        'os.environ.get("DB_PASSWORD", "SECRET")',
        "ERROR: no access to https://me:SECRET@index.invalid/simple",
        "https_proxy=bob:SECRET@proxy.invalid:8080",
        "connecting to bob:SECRET@localhost",
        "--db bob:SECRET@10.0.0.1",
        "bob:SECRET@db.invalid/runs",
        "bob:SECRET@mongo:27017",
        "bob:SECRET@tcp(db:3306)/runs",
    ],
)
def test_free_text_loses_its_secret_and_nothing_else(text):
    redacted = Redactor().text(text.replace("SECRET", "lettersonly"))
    assert redacted == text.replace("me:", "").replace("SECRET", "<redacted>")


@pytest.mark.parametrize(
    "text",
    [
        "next token: the",
        "token_loss=1.4285714285714285e-05 secret_acc: 0.99218750",
        "def load(api_key: str): return get(api_key=api_key)",
        "KeyError: missing key: layers.0.weight",
        "1,024 tokens/s, loss=0.3",
        '{"password": 2048, "token": 7}',
        "I forgot my password: please help",
        "password = args.password",
        "api_key: ${API_KEY}",
        "apikey: ???",
        "sorted(rows, key=len)",
        "mailto:somebody@example.invalid",
        "pytorch:latest-runtime@sha256:1234abcd",
        "valid:recall@10:0.2500,test:recall@10:0.1250",
        "me:${PASSWORD}@proxy.invalid:8080",
    ],
)
def test_ordinary_text_stays(text):
    assert Redactor().text(text) == text


@pytest.mark.parametrize("place", [0, 1, 500, 1000])
@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_secret_is_found_among_lines_that_differ_only_in_their_digits(place, ending):
    lines = [f"step {step} loss 0.{step}" for step in range(1000)]
    lines.insert(place, f"api_key={RANDOM}")
    log = "\n".join(lines) + ending
    assert Redactor().text(log) == log.replace(RANDOM, "<redacted>")


def test_a_secret_is_found_on_every_line_of_a_loop():
    log = "".join(f"step {step} api_key={RANDOM}\n" for step in range(1000))
    assert Redactor().text(log) == log.replace(RANDOM, "<redacted>")


def test_a_shape_is_found_after_a_colour_code():
    assert Redactor().text(f"\x1b[31mhf_{RANDOM}{RANDOM}\x1b[0m") == "\x1b[31m<redacted>\x1b[0m"


@given(st.text(string.ascii_letters + string.digits + "+/-", min_size=12), st.text(), st.text())
def test_a_secret_that_was_met_is_found_in_any_text(secret, before, after):
    redactor = Redactor()
    redactor.variables({"API_KEY": secret})
    assert secret not in redactor.text(before + secret + after)


@pytest.mark.parametrize(
    "path",
    [
        ".env",
        "a/.env.local",
        "/h/.aws/config",
        "id_rsa",
        "a.pem",
        "hf/token",
        "API_KEY.txt",
        "secrets.yaml",
    ],
)
def test_credential_files_are_known_by_name(path):
    assert is_credential_file(path)


@pytest.mark.parametrize(
    "path",
    [
        ".env.example",
        "tokenizer.json",
        "tokens.txt",
        "token.py",
        "special_tokens_map.json",
        "keys.csv",
    ],
)
def test_files_with_similar_names_are_not(path):
    assert not is_credential_file(path)


def test_a_word_that_may_be_a_secret_is_not_taken_out_of_other_text():
    redactor = Redactor()
    assert redactor.command(["--key", "reward"]) == ("--key", "<redacted>")
    assert redactor.text("reward=0.5") == "reward=0.5"


@pytest.mark.parametrize(
    "config",
    [
        {"secrets": {"wandb": RANDOM}},
        {"tokens": {"hf": RANDOM}},
        {"db": {"pwd": RANDOM}},
        {"env": [{"name": "WANDB_API_KEY", "value": RANDOM}]},
        {"headers": [["Authorization", f"Token {RANDOM}"]]},
        {"copy": RANDOM, "credentials": {"a": {"b": [RANDOM]}}},
    ],
)
def test_a_secret_is_found_at_any_depth_of_a_config(config):
    stored = ConfigReader(Redactor()).read({**config, "data": {"key": "text", "max_tokens": 9}})
    assert RANDOM not in str(stored)
    assert stored["data"] == {"key": "text", "max_tokens": 9}


@pytest.mark.parametrize(
    ("code", "holds_one"),
    [
        ("self.password = password", False),
        ("def login(password: str, secret: bytes): ...", False),
        ("url = f'https://{token}@host'", False),
        ("_CREDENTIAL = 'left out of the snapshot'", False),
        ("password = 'hunter2'", True),
        ("connect('postgres://me:pass@host')", True),
        ("# api_key = q8Zr2LmX0vTb", True),
        ("login(hf_" + "abcdefgh" * 4 + ")", True),
    ],
)
def test_python_that_only_speaks_of_secrets_holds_none(code, holds_one):
    assert (Redactor().content(code.encode(), "a.py") != code.encode()) == holds_one


def test_a_class_in_a_config_is_its_name_even_if_it_looks_like_an_array():
    assert ConfigReader(Redactor()).read({"dtype": numpy.float32}) == {"dtype": "numpy.float32"}


def test_a_name_for_credentials_stays_only_in_the_catalog_of_kedro():
    catalog = "cars:\n  type: pandas.CSVDataset\n  credentials: dev_s3\n"
    assert Redactor().text(catalog) == catalog
    assert "dev_s3" not in Redactor().text(catalog.replace("pandas.CSVDataset", "postgres"))
    assert "q8zr" not in Redactor().text(catalog.replace("dev_s3", "dev_q8zr2lmx0vtb"))
