"""Ways in which tutorials type keys. All are made up as the tests run, so none is in this file."""

import json
import random
import string
from typing import NamedTuple

_HEX = "0123456789abcdef"
_MIXED = string.ascii_letters + string.digits
#: What stands for a key in a way: its prefix, its alphabet and its length.
_KINDS = {
    "@HEX": ("", _HEX, 40),
    "@SHORTHEX": ("", _HEX, 32),
    "@MIXED": ("", _MIXED, 40),
    "@WORD": ("Tr0ub-", string.ascii_lowercase, 7),
    "@LETTERS": ("", string.ascii_lowercase, 11),
    "@HF": ("hf" + "_", string.ascii_letters, 34),
    "@OPENAI": ("sk" + "-proj-", _MIXED, 48),
    "@GROQ": ("gsk" + "_", _MIXED, 52),
    "@REPLICATE": ("r8" + "_", _MIXED, 37),
    "@DATABRICKS": ("da" + "pi", _HEX, 32),
    "@STRIPE": ("sk" + "_live_", _MIXED, 24),
    "@PERPLEXITY": ("pp" + "lx-", _MIXED, 48),
}

_PYTHON = [
    'os.environ["WANDB_API_KEY"] = "@HEX"',
    "os.environ['AWS_SECRET_ACCESS_KEY'] = '@MIXED'",
    "os.environ['MLFLOW_TRACKING_PASSWORD'] = '@WORD'",
    'os.environ["KAGGLE_KEY"]="@SHORTHEX"',
    'os.environ.setdefault("COMET_API_KEY", "@MIXED")',
    'os.environ.update({"NEPTUNE_API_TOKEN": "@MIXED"})',
    'os.putenv("DB_PASSWORD", "@LETTERS")',
    'os.getenv("DB_PASSWORD", default="@WORD")',
    'os.environ.get("API_KEY") or "@MIXED"',
    "cfg['password'] = '@WORD'",
    "cfg['db']['password'] = '@LETTERS'",
    'cfg.wandb.api_key = "@HEX"',
    'API_KEY: str = "@MIXED"',
    'API_KEY = (\n    "@MIXED"\n)',
    'SECRET_KEY      = b"@WORD"',
    'TOKEN = """@MIXED"""',
    'password = "correct horse @LETTERS"',
    'wandb_api = "@HEX"',
    'wandb.login(key="@HEX")',
    'wandb.login("allow", "@HEX")',
    'mine = "@HEX"\nwandb.login(key=mine)',
    'os.system("wandb login @HEX")',
    'subprocess.run(["wandb", "login", "@HEX"])',
    'subprocess.run(["upload", "--password", "@WORD"])',
    "# my wandb key is @HEX",
    'login("@HF")',
    'client = OpenAI(api_key="@OPENAI")',
    'client = OpenAI(api_key=SecretStr("@MIXED"))',
    'Experiment(\n    api_key="@MIXED",\n)',
    'ngrok.set_auth_token("@MIXED")',
    'boto3.client("s3", aws_secret_access_key="@MIXED")',
    'spark.conf.set("fs.s3a.secret.key", "@MIXED")',
    'requests.get(url, auth=("me", "@WORD"))',
    'session.auth = (user, "@LETTERS")',
    'requests.get(url, auth=HTTPBasicAuth("me", "@WORD"))',
    'headers = {"Authorization": "Bearer @MIXED"}',
    'headers["X-Api-Key"] = "@MIXED"',
    'ftp.login("me", "@WORD")',
    'create_engine("postgresql://me:@WORD@db.invalid/runs")',
    'psycopg2.connect("host=db.invalid user=me password=@WORD")',
    'pyodbc.connect("Server=db.invalid;Uid=me;Pwd=@WORD;")',
    'urlopen("https://data.invalid/x?api_key=@SHORTHEX&n=1")',
    'parser.add_argument("--api-key", type=str, default="@MIXED")',
    'client = Groq("@GROQ")',
    'client = replicate.Client("@REPLICATE")',
    'connect(host, "@DATABRICKS")',
    'billing = Client("@STRIPE")',
    'search = Client("@PERPLEXITY")',
]
_SHELL = [
    "wandb login @HEX",
    "python -m wandb login --relogin --host https://wandb.invalid @HEX",
    "echo @HEX | wandb login",
    "export WANDB_API_KEY=@HEX",
    'export WANDB_API_KEY="${WANDB_API_KEY:-@HEX}"',
    "PGPASSWORD=@LETTERS psql -h db.invalid",
    "setenv HF_TOKEN @MIXED",
    "huggingface-cli login --token @HF",
    "aws configure set aws_secret_access_key @MIXED",
    "ngrok config add-authtoken @MIXED",
    "curl -u me:@WORD https://data.invalid/x",
    'curl -L \\\n  --user "me:@LETTERS" https://data.invalid/x',
    'curl -H "Authorization: token @HEX" https://data.invalid/x',
    "wget --user me --password @WORD https://data.invalid/x",
    "docker login -u me -p @WORD registry.invalid",
    "echo '@WORD' | docker login -u me --password-stdin",
    "sshpass -p @WORD scp model.pt me@host.invalid:",
    "mysql -u me -p@WORD runs",
    "git clone https://me:@MIXED@git.invalid/me/data.git",
    'echo "machine data.invalid login me password @WORD" > ~/.netrc',
    """echo '{"username":"me","key":"@SHORTHEX"}' > ~/.kaggle/kaggle.json""",
]
_CELLS = [
    'wandb.login(key="@HEX")',
    'os.environ["DB_PASSWORD"] = "@WORD"',
    'requests.get(url, auth=("me", "@WORD"))',
    "!wandb login @HEX",
    "%env WANDB_API_KEY=@HEX",
    "%env WANDB_API_KEY @HEX",
]
_OTHERS = [
    ("yaml", "wandb:\n  key: @HEX"),
    ("yaml", "db:\n  password: @LETTERS"),
    ("yaml", "password: ${oc.env:DB_PASSWORD,@WORD}"),
    ("yaml", "env:\n  - name: WANDB_API_KEY\n    value: @HEX"),
    ("json", '{"env": [{"name": "DB_PASSWORD", "value": "@WORD"}]}'),
    ("toml", 'api_token = "@MIXED"'),
    ("ini", "[default]\naws_secret_access_key = @MIXED"),
    ("xml", "<server><password>@WORD</password></server>"),
    ("mk", "WANDB_API_KEY ?= @HEX"),
    ("Dockerfile", "ENV WANDB_API_KEY @HEX"),
    ("R", 'api_key <- "@MIXED"'),
    ("md", "Log in with the team's API key: @HEX"),
]


class Way(NamedTuple):
    #: The text with a mark for its key.
    template: str
    name: str
    text: str
    key: str


def made_up(kind: str, seed: int = 0) -> str:
    prefix, alphabet, length = _KINDS[kind]
    return prefix + "".join(random.Random(f"{kind}{seed}").choices(alphabet, k=length))


def _way(number: int, suffix: str, template: str) -> Way:
    kind = next(kind for kind in _KINDS if kind in template)
    key = made_up(kind, number)
    text = template.replace(kind, key) + "\n"
    if suffix == "ipynb":
        text = json.dumps({"cells": [{"cell_type": "code", "source": [text]}]}, indent=1)
    return Way(template, f"way{number}.{suffix}", text, key)


WAYS = [
    _way(number, *way)
    for number, way in enumerate(
        [
            *(("py", text) for text in _PYTHON),
            *(("sh", text) for text in _SHELL),
            *(("ipynb", text) for text in _CELLS),
            *_OTHERS,
        ]
    )
]
